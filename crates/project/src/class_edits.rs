//! Telling what an administrator has changed in one of our plan classes from what we wrote there.

use std::collections::{BTreeMap, BTreeSet};

use boincpack_boinc::server::REPEATABLE_TAG;
use boincpack_boinc::xml::{Token, tokens};

/// What stands within a `<plan_class>`, in order.
#[derive(Clone, Default)]
pub struct ClassBody(Vec<Line>);

/// One element or comment.
#[derive(Clone)]
struct Line {
    /// Empty for a comment.
    tag: String,
    /// Equal for all the ways to write one value.
    value: String,
    bytes: Vec<u8>,
}

impl ClassBody {
    pub fn parse(xml: &[u8]) -> Self {
        let mut lines = Vec::new();
        let mut tokens = tokens(xml);
        while let Some((start, token)) = tokens.next() {
            let (tag, value, end) = match token {
                Token::Empty(tag) => (tag, &b"1"[..], start.end),
                Token::Open(tag) => {
                    let close = tokens.find(|(_, token)| *token == Token::Close(tag));
                    let close = close.map_or(xml.len()..xml.len(), |(place, _)| place);
                    (tag, &xml[start.end..close.start], close.end)
                }
                _ => ("", &b""[..], start.end),
            };
            let text = String::from_utf8_lossy(value.trim_ascii());
            let number = text.parse::<f64>().map(|number| number.to_string());
            let value = number.unwrap_or(text.into_owned());
            lines.push(Line { tag: tag.to_owned(), value, bytes: xml[start.start..end].to_vec() });
        }
        Self(lines)
    }

    /// Each tag's values, whatever their order and layout.
    pub fn meaning(&self) -> BTreeMap<&str, BTreeSet<&str>> {
        let mut meaning: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
        for Line { tag, value, .. } in self.0.iter().filter(|line| !line.tag.is_empty()) {
            meaning.entry(tag).or_default().insert(value);
        }
        meaning
    }

    /// The whole `<plan_class>` element.
    pub fn to_element(&self, line_end: &str) -> Vec<u8> {
        let mut xml = b"<plan_class>".to_vec();
        for line in &self.0 {
            xml.extend(format!("{line_end}        ").bytes().chain(line.bytes.iter().copied()));
        }
        xml.extend(format!("{line_end}    </plan_class>").bytes());
        xml
    }
}

/// What an administrator has made of one class.
#[derive(Default)]
pub struct ClassEdits {
    /// The elements and comments that they wrote.
    added: Vec<Line>,
    /// The tags in which they have changed or removed our value, or set one where we had none.
    overruled: BTreeSet<String>,
    /// Those of them for which we now have another value than before.
    pub contested: BTreeSet<String>,
}

impl ClassEdits {
    /// `written` holds each form of the class that we may have left in the file, the newest first.
    /// It is empty for a class that was made by hand. `new` is the form that we want now.
    pub fn of(found: &ClassBody, written: &[ClassBody], new: &ClassBody) -> Self {
        let in_file = found.meaning();
        let wanted = new.meaning();
        let forms = Vec::from_iter(written.iter().map(ClassBody::meaning));
        let last = forms.first().cloned().unwrap_or_default();
        let is_overruled = |tag: &&str| {
            let value = in_file.get(tag);
            let is_ours = value == last.get(tag) || forms.iter().any(|form| form.get(tag) == value);
            !is_ours && value != wanted.get(tag) && !["name", REPEATABLE_TAG].contains(tag)
        };
        let tags = in_file.keys().chain(last.keys()).copied();
        let overruled = BTreeSet::from_iter(tags.filter(is_overruled).map(str::to_owned));
        let is_our_feature = |value: &str| {
            let mut features =
                forms.iter().chain([&wanted]).filter_map(|form| form.get(REPEATABLE_TAG));
            features.any(|features| features.contains(value))
        };
        let added = found.0.iter().filter(|line| match line.tag.as_str() {
            "" => true,
            REPEATABLE_TAG => !is_our_feature(&line.value),
            tag => overruled.contains(tag),
        });
        let contested =
            overruled.iter().filter(|tag| last.get(tag.as_str()) != wanted.get(tag.as_str()));
        Self { added: added.cloned().collect(), contested: contested.cloned().collect(), overruled }
    }

    /// The same, with our values in the contested tags.
    pub fn yielding(mut self) -> Self {
        self.added.retain(|line| !self.contested.contains(&line.tag));
        self.overruled.retain(|tag| !self.contested.contains(tag));
        self
    }

    /// The tags in which the class will differ from ours.
    pub fn kept_tags(&self) -> BTreeSet<String> {
        let added = self.added.iter().map(|line| &line.tag).filter(|tag| !tag.is_empty());
        added.chain(&self.overruled).cloned().collect()
    }

    pub fn put_on(&self, ours: &ClassBody) -> ClassBody {
        let standing = ours.0.iter().filter(|line| !self.overruled.contains(&line.tag));
        ClassBody(standing.chain(&self.added).cloned().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `a=1 b=2` stands for `<a>1</a><b>2</b>`.
    fn body(settings: &str) -> ClassBody {
        let pairs = settings.split(' ').filter_map(|setting| setting.split_once('='));
        let xml: String = pairs.map(|(tag, value)| format!("<{tag}>{value}</{tag}>")).collect();
        ClassBody::parse(xml.as_bytes())
    }

    #[test]
    fn an_edit_stays_unless_we_change_the_same_tag() {
        for (found, written, new, result, contested) in [
            ("a=1 b=7", &["a=1"][..], "a=2", "a=2 b=7", ""),
            ("a=9 b=1", &["a=1 b=1"], "a=1 b=2", "a=9 b=2", ""),
            ("b=1", &["a=1 b=1"], "a=1 b=2", "b=2", ""),
            ("a=1 b=1", &["a=1 b=1"], "a=1", "a=1", ""),
            ("a=1.0", &["a=1"], "a=2", "a=2", ""),
            ("a=2", &["a=1"], "a=2", "a=2", ""),
            ("a=0", &["a=1", "a=0"], "a=2", "a=2", ""),
            ("a=9", &["a=1"], "a=2", "a=2", "a"),
            ("a=9 b=7", &[], "a=2 c=3", "a=2 b=7 c=3", "a"),
            (
                "cpu_feature=avx cpu_feature=fma",
                &["cpu_feature=avx"],
                "cpu_feature=avx2",
                "cpu_feature=avx2 cpu_feature=fma",
                "",
            ),
        ] {
            let written = Vec::from_iter(written.iter().map(|form| body(form)));
            let edits = ClassEdits::of(&body(found), &written, &body(new)).yielding();
            assert_eq!(edits.put_on(&body(new)).meaning(), body(result).meaning(), "{found}");
            assert_eq!(String::from_iter(edits.contested), contested, "{found}");
        }
    }
}
