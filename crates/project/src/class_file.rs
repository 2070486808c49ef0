//! Putting our classes into a project's `plan_class_spec.xml`, and leaving every other byte as it is.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use boincpack_boinc::server::{GpuNeeds, PlanClass, plan_class_spec};
use boincpack_boinc::xml::{Element, Token, tokens, without_comments};
use memchr::memmem;

pub struct ClassFile {
    pub before: Option<Vec<u8>>,
    /// While either version may be the one in service: each class admits only hosts that suit both.
    pub meanwhile: Vec<u8>,
    pub after: Vec<u8>,
}

impl ClassFile {
    pub fn new(before: Option<Vec<u8>>, old: &[PlanClass], new: &[PlanClass]) -> Result<Self> {
        let for_both = |class: &PlanClass| {
            old.iter()
                .find(|old| old.name == class.name)
                .map_or(class.clone(), |old| stricter(old, class))
        };
        let meanwhile = merge(before.as_deref(), &Vec::from_iter(new.iter().map(for_both)))?;
        Ok(Self { after: merge(before.as_deref(), new)?, meanwhile, before })
    }

    pub fn is_finished(&self) -> bool {
        self.before.as_ref() == Some(&self.after)
    }
}

/// An upper bound on the driver or C library only leaves hosts to another class, which may have no
/// version yet, so of those the looser holds.
fn stricter(old: &PlanClass, new: &PlanClass) -> PlanClass {
    let looser = |old: Option<u32>, new: Option<u32>| Some(old?.max(new?));
    let gpu = old.gpu.as_ref().zip(new.gpu.as_ref()).map(|(old, new)| GpuNeeds {
        cards: old.cards.overlap(new.cards),
        min_cuda_version: old.min_cuda_version.max(new.min_cuda_version),
        max_cuda_version: looser(old.max_cuda_version, new.max_cuda_version),
        min_driver_version: old.min_driver_version.max(new.min_driver_version),
        max_driver_version: looser(old.max_driver_version, new.max_driver_version),
        ram_mib: old.ram_mib.max(new.ram_mib),
        reported_ram_mib: old.least_ram_mib().max(new.least_ram_mib()),
    });
    PlanClass {
        cpus: old.cpus.max(new.cpus),
        gpu: gpu.or(new.gpu.clone()),
        min_libc_version: old.min_libc_version.max(new.min_libc_version),
        max_libc_version: looser(old.max_libc_version, new.max_libc_version),
        ..new.clone()
    }
}

/// The classes of `new` that `old` lacks or defines otherwise.
pub fn changed(old: &[u8], new: &[u8]) -> Vec<String> {
    let names = classes(new).into_iter().map(|(name, _)| name);
    names.filter(|name| definition(old, name) != definition(new, name)).collect()
}

/// Each class's name and place.
fn classes(xml: &[u8]) -> Vec<(String, Range<usize>)> {
    let located = Element(xml).located("plan_class");
    located.map(|(place, class)| (class.text("name").unwrap_or_default(), place)).collect()
}

/// A class as it reads, whatever its layout and comments.
pub fn definition(xml: &[u8], name: &str) -> Option<Vec<u8>> {
    let (_, span) = classes(xml).into_iter().find(|(found, _)| found == name)?;
    Some(
        without_comments(&xml[span])
            .into_iter()
            .filter(|byte| !byte.is_ascii_whitespace())
            .collect(),
    )
}

fn merge(theirs: Option<&[u8]>, ours: &[PlanClass]) -> Result<Vec<u8>> {
    let Some(mut merged) = theirs.map(<[u8]>::to_vec) else {
        return Ok(plan_class_spec(ours).into_bytes());
    };
    let masked = without_comments(&merged);
    ensure!(
        masked.trim_ascii_start().starts_with(b"<") && !masked.contains(&0),
        "it is empty, is UTF-16 or starts with a byte order mark, so BOINC cannot read it"
    );
    let count = |wanted| tokens(&masked).filter(|(_, token)| *token == wanted).count();
    ensure!(
        count(Token::Open("plan_class")) == count(Token::Close("plan_class")),
        "a <plan_class> in it is not closed"
    );
    let line_end = if memmem::find(&masked, b"\r\n").is_some() { "\r\n" } else { "\n" };
    for class in ours {
        let alone = plan_class_spec(std::slice::from_ref(class)).replace('\n', line_end);
        let text = &alone[classes(alone.as_bytes())[0].1.clone()];
        if definition(&merged, &class.name) == definition(alone.as_bytes(), &class.name) {
            continue;
        }
        match classes(&merged).into_iter().find(|(name, _)| *name == class.name) {
            Some((_, span)) => drop(merged.splice(span, text.bytes())),
            None => {
                let end = tokens(&merged).find(|(_, token)| *token == Token::Close("plan_classes"));
                let end = end.context("it has no </plan_classes>")?.0.start;
                merged.splice(end..end, format!("    {text}{line_end}").bytes());
            }
        }
    }
    Ok(merged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn others_classes_and_comments_stay_byte_for_byte() {
        let class = |cpus| [PlanClass { name: "ours".into(), cpus, ..PlanClass::default() }];
        let start: &[u8] = b"<plan_classes>\r\n<!-- caf\xe9 <plan_class><name>ours</name></plan_class> </plan_classes> -->\r\n\
            <plan_class><name>theirs</name></plan_class>\r\n";
        let once = merge(Some(&[start, b"</plan_classes>\r\n"].concat()), &class(1.0)).unwrap();
        assert!(once.starts_with(start));
        assert_eq!(merge(Some(&once), &class(1.0)).unwrap(), once);
        let changed = merge(Some(&once), &class(3.0)).unwrap();
        assert_eq!(
            Vec::from_iter(classes(&changed).into_iter().map(|(name, _)| name)),
            ["theirs", "ours"]
        );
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
        ] {
            assert!(merge(Some(broken), &class(1.0)).is_err());
        }
    }
}
