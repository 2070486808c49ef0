//! Finding elements by their tags.

use std::ops::Range;
use std::str::FromStr;

use super::scan::{Token, tokens};
use super::writer::unescape;

/// The inside of an element, or a whole document.
#[derive(Clone, Copy)]
pub struct Element<'a>(pub &'a [u8]);

impl<'a> Element<'a> {
    /// Every `<tag>...</tag>` within, at any depth, and the bytes that each takes with its tags.
    pub fn located(self, tag: &str) -> impl Iterator<Item = (Range<usize>, Element<'a>)> + use<'a> {
        let tag = tag.to_owned();
        let mut tokens = tokens(self.0);
        std::iter::from_fn(move || {
            let (open, _) = tokens.find(|(_, token)| *token == Token::Open(&tag))?;
            let (close, _) = tokens.find(|(_, token)| *token == Token::Close(&tag))?;
            Some((open.start..close.end, Element(self.0[open.end..close.start].trim_ascii())))
        })
    }

    /// Every `<tag>...</tag>` within, at any depth.
    pub fn children(self, tag: &str) -> impl Iterator<Item = Element<'a>> + use<'a> {
        self.located(tag).map(|(_, child)| child)
    }

    /// The first such element.
    pub fn child(self, tag: &str) -> Option<Element<'a>> {
        self.children(tag).next()
    }

    /// The text of the first such element.
    pub fn text(self, tag: &str) -> Option<String> {
        self.texts(tag).next()
    }

    /// The text of each such element.
    pub fn texts(self, tag: &str) -> impl Iterator<Item = String> + use<'a> {
        self.children(tag).map(|child| unescape(&String::from_utf8_lossy(child.0)))
    }

    /// The number in the first such element, if it holds one.
    pub fn number<T: FromStr>(self, tag: &str) -> Option<T> {
        self.text(tag)?.parse().ok()
    }

    /// Whether it holds `<tag/>` or `<tag>1</tag>`.
    pub fn flag(self, tag: &str) -> bool {
        tokens(self.0).any(|(_, token)| token == Token::Empty(tag))
            || self.number::<u32>(tag).is_some_and(|value| value != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unescaped_path_stays_whole_and_a_comment_hides_its_tags() {
        let document = Element(b"<!-- <dir>old</dir> --><dir>/a<b/c>d<?e<!--\xe9</dir><n>2</n>");
        assert_eq!(document.child("dir").unwrap().0, b"/a<b/c>d<?e<!--\xe9");
        assert_eq!(document.number("n"), Some(2));
    }

    #[test]
    fn a_space_within_a_tag_changes_nothing() {
        let document = Element(b"<task ><daemon /></task>");
        assert!(document.child("task").unwrap().flag("daemon"));
    }
}
