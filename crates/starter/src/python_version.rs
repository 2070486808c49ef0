//! Choosing the recipe's Python, and holding it against the versions that a project allows.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use boincpack_environment::host_markers;
use boincpack_recipe::{Platform, WheelPlatform};
use boincpack_support::text::listed;
use boincpack_target::Os;
use pep508_rs::MarkerEnvironment;
use pep508_rs::pep440_rs::{Version, VersionSpecifiers};

use crate::conda_file;
use crate::draft::Draft;

/// Minor versions, the most wanted first. The very newest still lacks some wheels.
const CHOICES: [u64; 10] = [13, 12, 14, 11, 10, 9, 8, 15, 7, 6];
const LAST_PATCH: u64 = 99;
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
    fn patches(&self, minor: u64) -> Vec<u64> {
        (0..=LAST_PATCH).filter(|patch| self.allows([3, minor, *patch])).collect()
    }

    fn allows(&self, version: [u64; 3]) -> bool {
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

/// The hosts of one of the recipe's systems.
pub struct Hosts {
    pub system: Os,
    pub python_minor: u32,
    pub markers: MarkerEnvironment,
    /// One for each platform.
    pub wheel_tags: Vec<WheelPlatform>,
}

/// Each system with the Python that it is likely to get. That must be one which the project allows.
pub fn hosts_of(draft: &mut Draft, platforms: &[&Platform]) -> Result<Vec<Hosts>> {
    let mut all = Vec::new();
    for system in BTreeSet::from_iter(platforms.iter().map(|platform| platform.os)) {
        let [_, minor, patch] = python_on(system, draft);
        let own = platforms.iter().filter(|platform| platform.os == system);
        all.push(Hosts {
            system,
            python_minor: minor as u32,
            markers: host_markers(system, &format!("3.{minor}.{patch}"))?,
            wheel_tags: own.map(|platform| platform.wheel_tag).collect(),
        });
    }
    Ok(all)
}

fn python_on(system: Os, draft: &mut Draft) -> [u64; 3] {
    let lines = draft.lines_on(system, |packages| &packages.conda).filter_map(|(text, place)| {
        let (name, spec) = conda_file::parsed(text)?;
        (name == "python").then(|| (format!("`{text}` ({place})"), spec.version))
    });
    let (named, ranges): (Vec<_>, Vec<_>) = lines.unzip();
    let suits_conda = |[_, minor, patch]: &[u64; 3]| {
        let version = format!("3.{minor}.{patch}").parse().expect("it has only numbers");
        ranges.iter().flatten().all(|range| range.matches(&version))
    };
    let versions = CHOICES
        .into_iter()
        .flat_map(|minor| (0..=LAST_PATCH).rev().map(move |patch| [3, minor, patch]));
    let offered = Vec::from_iter(versions.filter(suits_conda));
    let Some(newest) = offered.iter().max() else {
        return [3, CHOICES[0], 0];
    };
    let Some(best) = offered.iter().find(|version| draft.python.allows(**version)) else {
        let allowed = draft.python.allowed.iter().map(|(ranges, place)| {
            format!(
                "`{}` ({place})",
                Vec::from_iter(ranges.iter().map(ToString::to_string)).join(" or ")
            )
        });
        let all = listed(
            named.into_iter().filter(|line| !line.contains(crate::OUR_CHOICE)).chain(allowed),
        );
        draft.faults.insert(format!("no Python suits all of {all}; change one of them"));
        return *newest;
    };
    // conda would take the newest.
    if !ranges.is_empty() && draft.python.patches(newest[1]).is_empty() {
        let spec = format!("python=3.{}", best[1]);
        draft
            .notes
            .insert(format!("the recipe also has {spec}, as the project allows no newer one"));
        draft.packages_for(None).conda.add(crate::OUR_CHOICE, spec);
    }
    *best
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
