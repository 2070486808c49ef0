//! Naming a cell's classes. The first keeps the name that it had alone, as a client drops an old
//! version's files only when a new one comes in the same class.

use boincpack_boinc::LONGEST_PLAN_CLASS;
use boincpack_model::{Cell, NamedClass, PlanClass};
use boincpack_pack::Digest;
use boincpack_target::{ComputeCapability, Os};

/// For each of a cell's classes but the first, a word that tells it from the others.
pub fn twins(classes: &[PlanClass]) -> Vec<Option<String>> {
    let word = |class: &PlanClass| match class.accelerator.nvidia() {
        Some(gpu) if class.max_libc_version.is_none() => match gpu.max_driver_version {
            Some(_) => "olddriver".to_owned(),
            None if gpu.cards.lowest == ComputeCapability::OLDEST => "oldcards".to_owned(),
            None => format!("cards{}", gpu.cards.lowest.architecture()),
        },
        _ => "oldlibc".to_owned(),
    };
    let words = Vec::from_iter(classes.iter().skip(1).map(word));
    let numbered = words.iter().enumerate().map(|(place, word)| {
        match words[..place].iter().filter(|earlier| *earlier == word).count() {
            0 => Some(word.clone()),
            repeats => Some(format!("{word}_{}", repeats + 1)),
        }
    });
    [None].into_iter().chain(numbered).collect()
}

/// `class` under names that no `earlier` cell has for other hosts.
pub fn unique(
    class: PlanClass,
    undivided: &NamedClass,
    twin: Option<&str>,
    os: Os,
    earlier: &[Cell],
) -> NamedClass {
    let hardware = class.accelerator.words().join("_");
    let named = |words: &[&str]| NamedClass {
        class: PlanClass {
            name: with_words(&undivided.class.name, &hardware, words),
            ..class.clone()
        },
        other_name: with_words(&undivided.other_name, &hardware, words),
    };
    let mut words = Vec::from_iter(twin);
    let system = os.to_string().to_lowercase();
    let usual = named(&words);
    // Two systems can share a class only if it is divided alike on both.
    if earlier.iter().any(|cell| cell.plan_class == usual.class.name && cell.needs != usual.class) {
        words.push(&system);
    }
    named(&words)
}

/// A name that would be too long loses the end of `start`, for a hash of it. The cut may take the
/// words by which BOINC knows the `hardware`, so those are put back.
fn with_words(start: &str, hardware: &str, words: &[&str]) -> String {
    let end: String = words.iter().map(|word| format!("_{word}")).collect();
    if end.is_empty() {
        return start.to_owned();
    }
    // BOINC cuts a class's name short at `__`.
    let whole = format!("{}{end}", start.trim_end_matches('_'));
    if whole.len() <= LONGEST_PLAN_CLASS {
        return whole;
    }
    let end = format!("{hardware}{}{end}", Digest::of(start.as_bytes()).short(6));
    format!("{}{end}", &start[..LONGEST_PLAN_CLASS - end.len()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_twins_name_is_one_that_boinc_takes_however_long_the_cells_is() {
        assert_eq!(with_words("a_cuda12", "cuda", &["oldlibc"]), "a_cuda12_oldlibc");
        let names = ["cuda12", "cuda13"]
            .map(|end| with_words(&format!("{}_{end}", "a".repeat(56)), "cuda", &["oldlibc"]));
        assert_ne!(names[0], names[1]);
        for name in names {
            assert_eq!(boincpack_boinc::check_plan_class(&name, &["cuda"]), Ok(()));
        }
    }
}
