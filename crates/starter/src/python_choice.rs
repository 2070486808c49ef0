//! Choosing the recipe's Python.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use pep508_rs::pep440_rs::{Version, VersionSpecifiers};

/// Minor versions, the most wanted first. The very newest still lacks some wheels.
pub const CHOICES: [u64; 10] = [13, 12, 14, 11, 10, 9, 8, 15, 7, 6];
pub const LAST_PATCH: u64 = 99;
/// The last that the packages for CUDA 10.2 and 11.3 were built for.
const LAST_FOR_OLD_CUDA: u64 = 10;

#[derive(Default)]
pub struct PythonChoice {
    /// The version that a project names outright, and where.
    pub stated: Option<(String, String)>,
    /// The versions that it allows, with the place that says so. Of each list, one range must hold.
    pub allowed: Vec<(Vec<VersionSpecifiers>, String)>,
    /// For each locked package with compiled wheels, the minor versions that they are for.
    compiled_for: BTreeMap<String, BTreeSet<u64>>,
}

impl PythonChoice {
    pub fn note_wheel(&mut self, package: &str, address: &str) {
        let abi = address.rsplit('-').nth(1).and_then(|abi| abi.strip_prefix("cp3"));
        if let Some(minor) = abi.and_then(|minor| minor.trim_end_matches('m').parse().ok()) {
            self.compiled_for.entry(package.to_owned()).or_default().insert(minor);
        }
    }

    /// The patch releases of a minor version that the project allows.
    pub fn patches(&self, minor: u64) -> Vec<u64> {
        (0..=LAST_PATCH).filter(|patch| self.allows([3, minor, *patch])).collect()
    }

    pub fn allows(&self, version: [u64; 3]) -> bool {
        let version = Version::new(version);
        self.allowed.iter().all(|(ranges, _)| ranges.iter().any(|range| range.contains(&version)))
    }

    /// A conda specification, such as `python=3.13`.
    pub fn choose(&self, is_for_old_cuda: bool) -> String {
        let merit = |minor: &u64| {
            let with_wheels =
                self.compiled_for.values().filter(|minors| minors.contains(minor)).count();
            Reverse((
                !self.patches(*minor).is_empty(),
                with_wheels,
                !is_for_old_cuda || *minor <= LAST_FOR_OLD_CUDA,
            ))
        };
        let minor = CHOICES.into_iter().min_by_key(merit).unwrap_or(CHOICES[0]);
        match (&self.stated, &self.patches(minor)[..]) {
            (Some((version, _)), _) => format!("python={version}"),
            // conda takes the latest patch release.
            (None, [] | [.., LAST_PATCH]) => format!("python=3.{minor}"),
            (None, [only]) => format!("python=3.{minor}.{only}"),
            (None, [first, .., last]) => format!("python >=3.{minor}.{first},<=3.{minor}.{last}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_choice_keeps_to_what_a_project_allows_and_has_locked_wheels_for() {
        let mut choice = PythonChoice::default();
        assert_eq!([choice.choose(false), choice.choose(true)], ["python=3.13", "python=3.10"]);
        choice.allowed.push((vec![">=3.9,<3.13".parse().unwrap()], String::new()));
        assert_eq!(choice.choose(false), "python=3.12");
        choice.note_wheel("a", "a-1-cp311-cp311-win_amd64.whl");
        choice.note_wheel("b", "b-1-cp39-abi3-win_amd64.whl");
        assert_eq!(choice.choose(false), "python=3.11");
        choice.allowed.push((vec![">=3.10.4,<3.10.10".parse().unwrap()], String::new()));
        assert_eq!(choice.choose(false), "python >=3.10.4,<=3.10.9");
    }
}
