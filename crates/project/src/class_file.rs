//! Putting our classes into a project's `plan_class_spec.xml`, and keeping all that others wrote there.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::{Context, Result, ensure};
use boincpack_boinc::xml::{Element, Token, tokens, without_comments};
use boincpack_classes::{plan_class_spec, stricter};
use boincpack_model::PlanClass;
use memchr::memmem;

use crate::class_edits::{ClassBody, ClassEdits};

/// An administrator's edits, by the name of the class that is to have them.
pub type Edits = BTreeMap<String, ClassEdits>;

pub struct ClassFile {
    pub before: Option<Vec<u8>>,
    /// While either version may be the one in service: each class admits only hosts that suit both.
    pub meanwhile: Vec<u8>,
    pub after: Vec<u8>,
}

impl ClassFile {
    pub fn new(
        before: Option<Vec<u8>>,
        old: &[PlanClass],
        new: &[PlanClass],
        edits: &Edits,
    ) -> Result<Self> {
        let for_both = |class: &PlanClass| {
            old.iter()
                .find(|old| old.name == class.name)
                .map_or(class.clone(), |old| stricter(old, class))
        };
        let meanwhile = merge(before.as_deref(), &Vec::from_iter(new.iter().map(for_both)), edits)?;
        Ok(Self { after: merge(before.as_deref(), new, edits)?, meanwhile, before })
    }

    pub fn is_finished(&self) -> bool {
        self.before.as_ref() == Some(&self.after)
    }
}

/// The classes of `new` that `old` lacks or defines otherwise.
pub fn changed(old: &[u8], new: &[u8]) -> BTreeSet<String> {
    let old = classes(old);
    let differing = classes(new).into_iter().filter(|(name, class)| {
        old.get(name).is_none_or(|old| old.body.meaning() != class.body.meaning())
    });
    differing.map(|(name, _)| name).collect()
}

/// A class as it stands in a file.
pub struct FoundClass {
    place: Range<usize>,
    pub body: ClassBody,
}

/// Each class by its name. Of two with one name, the scheduler takes the first.
pub fn classes(xml: &[u8]) -> BTreeMap<String, FoundClass> {
    let mut found = BTreeMap::new();
    let read_by_boinc = &xml[..end_of_classes(xml).unwrap_or(xml.len())];
    for (place, class) in Element(read_by_boinc).located("plan_class") {
        let name = class.text("name").unwrap_or_default();
        found.entry(name).or_insert(FoundClass { place, body: ClassBody::parse(class.0) });
    }
    found
}

fn end_of_classes(xml: &[u8]) -> Option<usize> {
    let end = tokens(xml).find(|(_, token)| *token == Token::Close("plan_classes"));
    end.map(|(place, _)| place.start)
}

/// The tags that we write for `class`.
pub fn body_of(class: &PlanClass) -> ClassBody {
    let alone = plan_class_spec(std::slice::from_ref(class));
    classes(alone.as_bytes()).remove(&class.name).expect("it was just written").body
}

/// Gives the place for new classes. If the scheduler cannot read the file, no class gets work.
fn check_readable(xml: &[u8]) -> Result<usize> {
    let masked = without_comments(xml);
    ensure!(
        masked.trim_ascii_start().starts_with(b"<") && !masked.contains(&0),
        "it is empty, is UTF-16 or starts with a byte order mark, so BOINC cannot read it"
    );
    let end = end_of_classes(&masked).context("it has no </plan_classes>")?;
    let read = || tokens(&masked[..end]).map(|(_, token)| token);
    ensure!(
        read().find(|token| *token != Token::Declaration) == Some(Token::Open("plan_classes")),
        "it does not start with <plan_classes>"
    );
    ensure!(read().all(|token| token != Token::Unfinished), "a tag or comment in it does not end");
    let count = |wanted| read().filter(|token| *token == wanted).count();
    ensure!(
        count(Token::Open("plan_class")) == count(Token::Close("plan_class")),
        "a <plan_class> in it is not closed"
    );
    Ok(end)
}

fn merge(theirs: Option<&[u8]>, ours: &[PlanClass], edits: &Edits) -> Result<Vec<u8>> {
    let Some(theirs) = theirs else {
        return Ok(plan_class_spec(ours).into_bytes());
    };
    let end = check_readable(theirs)?;
    let line_end = if memmem::find(theirs, b"\r\n").is_some() { "\r\n" } else { "\n" };
    let found = classes(theirs);
    let mut replacements = Vec::new();
    for class in ours {
        let plain = body_of(class);
        let body = edits.get(&class.name).map_or(plain.clone(), |edits| edits.put_on(&plain));
        let element = body.to_element(line_end);
        match found.get(&class.name) {
            Some(found) if found.body.meaning() == body.meaning() => {}
            Some(found) => replacements.push((found.place.clone(), element)),
            None => {
                replacements.push((end..end, [b"    ", &element[..], line_end.as_bytes()].concat()))
            }
        }
    }
    // From the end, so that the earlier places hold.
    replacements.sort_by_key(|(place, _)| place.start);
    let mut merged = theirs.to_vec();
    for (place, bytes) in replacements.into_iter().rev() {
        merged.splice(place, bytes);
    }
    Ok(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn others_classes_and_comments_stay_byte_for_byte() {
        let merge = |theirs: Option<&[u8]>, ours: &[PlanClass]| merge(theirs, ours, &Edits::new());
        let class = |cpus| [PlanClass { name: "ours".into(), cpus, ..PlanClass::default() }];
        let start: &[u8] = b"<plan_classes>\r\n<!-- caf\xe9 <plan_class><name>ours</name></plan_class> </plan_classes> -->\r\n\
            <plan_class><name>theirs</name></plan_class>\r\n";
        let once = merge(Some(&[start, b"</plan_classes>\r\n"].concat()), &class(1.0)).unwrap();
        assert!(once.starts_with(start));
        assert_eq!(merge(Some(&once), &class(1.0)).unwrap(), once);
        let changed = merge(Some(&once), &class(3.0)).unwrap();
        assert!(classes(&changed).keys().eq(["ours", "theirs"]));
        assert!(
            changed.starts_with(start)
                && changed.ends_with(b"</plan_class>\r\n</plan_classes>\r\n")
        );
        assert_eq!(Element(&changed).number("avg_ncpus"), Some(3));
        for broken in [
            start,
            b"",
            b"\xef\xbb\xbf<plan_classes></plan_classes>",
            b"<plan_classes><plan_class></plan_classes>",
            b"<plan_clases></plan_classes>",
            b"<plan_classes><!-- never ends </plan_classes>",
        ] {
            assert!(merge(Some(broken), &class(1.0)).is_err());
        }
    }
}
