//! BOINC's dialect of XML: one element a line, no attributes, and not always well formed.
//!
//! Clients write paths unescaped and in the host's code page, which a strict parser refuses, so
//! elements are found by their tags alone, as BOINC does.

use std::fmt::{Display, Write};
use std::ops::Range;
use std::str::FromStr;

use memchr::memmem;

/// The inside of an element, or a whole document.
#[derive(Clone, Copy)]
pub struct Element<'a>(pub &'a [u8]);

impl<'a> Element<'a> {
    /// Every `<tag>...</tag>` within, at any depth.
    pub fn all(self, tag: &str) -> impl Iterator<Item = Element<'a>> + use<'a> {
        let (open, close) = (format!("<{tag}>"), format!("</{tag}>"));
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let inside = &rest[memmem::find(rest, open.as_bytes())? + open.len()..];
            let (found, after) = inside.split_at(memmem::find(inside, close.as_bytes())?);
            rest = after;
            Some(Element(found.trim_ascii()))
        })
    }

    pub fn child(self, tag: &str) -> Option<Element<'a>> {
        self.all(tag).next()
    }

    pub fn text(self, tag: &str) -> Option<String> {
        self.texts(tag).next()
    }

    pub fn texts(self, tag: &str) -> impl Iterator<Item = String> + use<'a> {
        self.all(tag).map(|child| unescape(&String::from_utf8_lossy(child.0)))
    }

    pub fn number<T: FromStr>(self, tag: &str) -> Option<T> {
        self.text(tag)?.parse().ok()
    }

    /// `<tag/>` or `<tag>1</tag>`.
    pub fn flag(self, tag: &str) -> bool {
        memmem::find(self.0, format!("<{tag}/>").as_bytes()).is_some()
            || self.number::<u32>(tag).is_some_and(|value| value != 0)
    }
}

/// With spaces in the place of comments, so that offsets and lines hold.
pub fn without_comments(xml: &[u8]) -> Vec<u8> {
    let mut masked = xml.to_vec();
    spans(xml, "<!--", "-->")
        .into_iter()
        .flatten()
        .filter(|at| xml[*at] != b'\n')
        .for_each(|at| masked[at] = b' ');
    masked
}

/// Each stretch from a `start` to the `end` after it.
pub fn spans(xml: &[u8], start: &str, end: &str) -> Vec<Range<usize>> {
    let after = |from: usize| {
        let begins = from + memmem::find(&xml[from..], start.as_bytes())?;
        Some(begins..begins + memmem::find(&xml[begins..], end.as_bytes())? + end.len())
    };
    std::iter::successors(after(0), |last| after(last.end)).collect()
}

const ENTITIES: [(&str, &str); 5] =
    [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&apos;")];

fn unescape(text: &str) -> String {
    let entities = ENTITIES.iter().rev();
    entities.fold(text.to_owned(), |text, (plain, entity)| text.replace(entity, plain))
}

/// For the text of an element, in XML or HTML. Not for an attribute.
pub fn escape(text: &str) -> String {
    let entities = ENTITIES[..3].iter();
    entities.fold(text.to_owned(), |text, (plain, entity)| text.replace(plain, entity))
}

#[derive(Default)]
pub struct Writer {
    text: String,
    depth: usize,
}

impl Writer {
    pub fn document(root: &str, fill: impl FnOnce(&mut Self)) -> String {
        let mut writer = Self::default();
        writer.element(root, fill);
        writer.text
    }

    pub fn into_text(self) -> String {
        self.text
    }

    pub fn element(&mut self, tag: &str, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.markup(format_args!("<{tag}>"));
        self.depth += 1;
        fill(self);
        self.depth -= 1;
        self.markup(format_args!("</{tag}>"))
    }

    pub fn value(&mut self, tag: &str, value: impl Display) -> &mut Self {
        self.markup(format_args!("<{tag}>{}</{tag}>", escape(&value.to_string())))
    }

    pub fn optional(&mut self, tag: &str, value: Option<impl Display>) -> &mut Self {
        match value {
            Some(value) => self.value(tag, value),
            None => self,
        }
    }

    pub fn flag(&mut self, tag: &str, is_set: bool) -> &mut Self {
        match is_set {
            true => self.markup(format_args!("<{tag}/>")),
            false => self,
        }
    }

    /// A line that is already XML.
    pub fn markup(&mut self, line: impl Display) -> &mut Self {
        let _ = writeln!(self.text, "{:1$}{line}", "", 4 * self.depth);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn any_text_comes_back_as_text(text in "[!-~]([ -~]{0,20}[!-~])?") {
            let xml = Writer::document("a", |a| {
                a.value("b", &text).flag("c", true);
            });
            let document = Element(xml.as_bytes());
            assert_eq!(document.text("b"), Some(text));
            assert!(document.flag("c") && !document.flag("d"));
        }
    }
}
