//! Finding the lines that cannot all hold, while their places are still known.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use boincpack_recipe::{DirectRequirement, parse_requirement, split_channel};
use boincpack_support::text::listed;
use pep508_rs::VersionOrUrl;
use pep508_rs::pep440_rs::VersionSpecifiers;
use rattler_conda_types::VersionSpec;

use crate::draft::{Draft, parsed_conda_spec};
use crate::python_version::Hosts;

/// More lines or versions for one package than this are left to the solver.
const MOST_COMPARED: usize = 100;

/// Under these names conda has a program or a C library, and the index its bindings for Python.
const NAMESAKES: &str = "blosc brotli cmake curl docker eccodes espeak ffmpeg flatbuffers gmsh graphviz igraph \
    libclang lmdb lz4 mysql neo4j ninja pandoc redis snappy sox sqlite tzdata wget xxhash yaml zstd";

#[derive(Clone)]
struct Demand {
    text: String,
    place: String,
    versions: Versions,
    /// The channel, URL or path that it names.
    origin: Option<String>,
}

#[derive(Clone)]
enum Versions {
    Any,
    Conda(VersionSpec),
    Python(VersionSpecifiers),
}

type ByPackage = BTreeMap<String, Vec<Demand>>;

impl Demand {
    fn admits(&self, version: &str) -> bool {
        match &self.versions {
            Versions::Any => true,
            Versions::Conda(range) => version.parse().is_ok_and(|version| range.matches(&version)),
            Versions::Python(range) => {
                version.parse().is_ok_and(|version| range.contains(&version))
            }
        }
    }

    /// Each version that it names, and the nearest ones above. Where ranges overlap, one of them is there.
    fn telling_versions(&self) -> Vec<String> {
        let written = match &self.versions {
            Versions::Any => String::new(),
            Versions::Conda(range) => range.to_string(),
            Versions::Python(range) => range.to_string(),
        };
        let named = written.split([',', '|', '(', ')', ' ']).map(|bound| {
            bound.trim_start_matches(['<', '>', '=', '!', '~']).trim_end_matches(['*', '.'])
        });
        let with_neighbours = |version: &str| {
            let stem = version.trim_end_matches(|c: char| c.is_ascii_digit());
            let next =
                version[stem.len()..].parse::<u64>().map_or(0, |last| last.saturating_add(1));
            [version.to_owned(), format!("{version}.0.0.0.1"), format!("{stem}{next}")]
        };
        named.filter(|version| !version.is_empty()).flat_map(with_neighbours).collect()
    }
}

fn have_a_version(demands: &[Demand]) -> bool {
    let versions = demands.iter().flat_map(Demand::telling_versions).chain(["0".to_owned()]);
    let versions = BTreeSet::from_iter(versions);
    demands.len().max(versions.len()) > MOST_COMPARED
        || versions.iter().any(|version| demands.iter().all(|demand| demand.admits(version)))
}

fn quoted(demands: &[Demand]) -> String {
    listed(demands.iter().map(|Demand { text, place, .. }| format!("`{text}` ({place})")))
}

fn conda_demands(draft: &Draft, hosts: &Hosts) -> ByPackage {
    let mut packages = ByPackage::new();
    for (text, place) in draft.lines_on(hosts.system, |packages| &packages.conda) {
        let Some((name, spec)) = parsed_conda_spec(text) else { continue };
        packages.entry(name).or_default().push(Demand {
            text: text.clone(),
            place: place.clone(),
            versions: spec.version.map_or(Versions::Any, Versions::Conda),
            origin: split_channel(text).0.map(str::to_owned),
        });
    }
    packages
}

fn python_demands<'a>(
    lines: impl Iterator<Item = (&'a String, &'a String)>,
    hosts: &Hosts,
) -> ByPackage {
    let mut packages = ByPackage::new();
    for (text, place) in lines {
        let (name, marker, versions, origin) = match DirectRequirement::parse(text) {
            Ok(Some(DirectRequirement {
                name: Some(name),
                place,
                kind,
                subdirectory,
                marker,
                ..
            })) => {
                (name, marker, Versions::Any, Some(format!("{place} {kind:?} {subdirectory:?}")))
            }
            Ok(None) if let Ok(wanted) = parse_requirement(text) => {
                let versions = match wanted.version_or_url {
                    Some(VersionOrUrl::VersionSpecifier(range)) => Versions::Python(range),
                    _ => Versions::Any,
                };
                (wanted.name.to_string(), wanted.marker, versions, None)
            }
            _ => continue,
        };
        if marker.evaluate(&hosts.markers, &[]) {
            let demand = Demand { text: text.clone(), place: place.clone(), versions, origin };
            packages.entry(name).or_default().push(demand);
        }
    }
    packages
}

/// Makes a fault of each conflict that no override settles.
pub fn find(draft: &mut Draft, hosts: &[Hosts]) {
    for hosts in hosts {
        let conda = conda_demands(draft, hosts);
        let mut python =
            python_demands(draft.lines_on(hosts.system, |packages| &packages.pypi), hosts);
        for (name, ranges) in python_demands(draft.project_ranges.0.iter(), hosts) {
            python.entry(name).and_modify(|demands| demands.extend(ranges));
        }
        for (name, overrides) in python_demands(draft.overrides.0.iter(), hosts) {
            python.entry(name).and_modify(|demands| *demands = overrides);
        }
        for (name, limits) in python_demands(draft.constraints.0.iter(), hosts) {
            python.entry(name).and_modify(|demands| demands.extend(limits));
        }
        for (name, demands) in conda.iter().chain(&python) {
            let origins =
                HashSet::<&String>::from_iter(demands.iter().filter_map(|one| one.origin.as_ref()));
            if origins.len() > 1 {
                draft.faults.insert(format!(
                    "{name} is taken from several places: {}; keep one",
                    quoted(demands)
                ));
            } else if !have_a_version(demands) {
                draft.faults.insert(format!(
                    "no version of {name} suits all of {}; change one of them",
                    quoted(demands)
                ));
            }
        }
        for (name, of_pip) in &python {
            // A lock gives each package's build, and has both of a name only if they can stand together.
            let is_locked = |one: &Demand| {
                parsed_conda_spec(&one.text).is_some_and(|(_, spec)| spec.build.is_some())
            };
            let Some(of_conda) = conda.get(name).filter(|all| !all.iter().any(is_locked)) else {
                continue;
            };
            let both = [&of_conda[..], of_pip].concat();
            if !NAMESAKES.split_whitespace().any(|known| known == name) && !have_a_version(&both) {
                draft.faults.insert(format!(
                    "conda and pip would each install their own {name}: {}; keep one",
                    quoted(&both)
                ));
            }
        }
    }
}
