//! Holding the recipe's Python against the versions that a project allows.

use std::collections::BTreeSet;

use anyhow::Result;
use boincpack_packages::host_markers;
use boincpack_recipe::{Platform, WheelPlatform};
use boincpack_support::text::listed;
use boincpack_target::Os;
use pep508_rs::MarkerEnvironment;

use crate::draft::{Draft, OUR_CHOICE, parsed_conda_spec};
use crate::python_choice::{CHOICES, LAST_PATCH};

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
        let (name, spec) = parsed_conda_spec(text)?;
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
        let all =
            listed(named.into_iter().filter(|line| !line.contains(OUR_CHOICE)).chain(allowed));
        draft.faults.insert(format!("no Python suits all of {all}; change one of them"));
        return *newest;
    };
    // conda would take the newest.
    if !ranges.is_empty() && draft.python.patches(newest[1]).is_empty() {
        let spec = format!("python=3.{}", best[1]);
        draft
            .notes
            .insert(format!("the recipe also has {spec}, as the project allows no newer one"));
        draft.packages_for(None).conda.add(OUR_CHOICE, spec);
    }
    *best
}
