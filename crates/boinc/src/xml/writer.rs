//! Writing XML, and the entities that stand for special characters.

use std::fmt::{Display, Write};

const ENTITIES: [(&str, &str); 5] =
    [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\"", "&quot;"), ("'", "&apos;")];

pub(super) fn unescape(text: &str) -> String {
    let entities = ENTITIES.iter().rev();
    entities.fold(text.to_owned(), |text, (plain, entity)| text.replace(entity, plain))
}

/// For the text of an element, in XML or HTML. Not for an attribute.
pub fn escape(text: &str) -> String {
    let entities = ENTITIES[..3].iter();
    entities.fold(text.to_owned(), |text, (plain, entity)| text.replace(plain, entity))
}

/// Builds indented XML, one element a line.
#[derive(Default)]
pub struct Writer {
    text: String,
    depth: usize,
}

impl Writer {
    /// A whole document, whose `root` element `fill` fills.
    pub fn document(root: &str, fill: impl FnOnce(&mut Self)) -> String {
        let mut writer = Self::default();
        writer.element(root, fill);
        writer.text
    }

    /// All that has been written.
    pub fn into_text(self) -> String {
        self.text
    }

    /// Writes an element that holds others.
    pub fn element(&mut self, tag: &str, fill: impl FnOnce(&mut Self)) -> &mut Self {
        self.markup(format_args!("<{tag}>"));
        self.depth += 1;
        fill(self);
        self.depth -= 1;
        self.markup(format_args!("</{tag}>"))
    }

    /// Writes an element that holds text, which is escaped.
    pub fn value(&mut self, tag: &str, value: impl Display) -> &mut Self {
        self.markup(format_args!("<{tag}>{}</{tag}>", escape(&value.to_string())))
    }

    /// Like [`Self::value`], if there is a value.
    pub fn optional(&mut self, tag: &str, value: Option<impl Display>) -> &mut Self {
        match value {
            Some(value) => self.value(tag, value),
            None => self,
        }
    }

    /// Writes `<tag/>` if the flag is set.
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
    use crate::xml::Element;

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
