//! Lists of exact conda packages: `@EXPLICIT` files and `conda-lock.yml`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Result, anyhow};
use boincpack_model::normalise_name;
use boincpack_support::decoding::{before_hash_signs, read_commented_text};
use boincpack_target::Os;
use rattler_conda_lock::{LockFile, Manager};
use rattler_conda_types::package::CondaArchiveIdentifier;
use rattler_conda_types::{ChannelConfig, ExplicitEnvironmentSpec};
use url::Url;

use crate::draft::{Draft, SourceLine};
use crate::provenance::LockedFiles;
use crate::requirements;

/// One conda package's file.
pub struct LockedConda {
    /// As a recipe names it.
    pub channel: String,
    pub subdir: String,
    pub name: String,
    pub version: String,
    /// The specification of this very build.
    pub spec: String,
}

impl LockedConda {
    pub fn at(place: SourceLine, address: &str, draft: &mut Draft) -> Option<Self> {
        let address = draft.address(place, address.split('#').next().unwrap_or_default())?;
        let parts = address.rsplit_once('/').and_then(|(folder, file)| {
            let file = file.replace("%2B", "+").replace("%21", "!");
            Some((
                folder.rsplit_once('/')?,
                CondaArchiveIdentifier::try_from_filename(&file)?.identifier,
            ))
        });
        let Some(((channel, subdir), file)) = parts else {
            draft.refuse(
                place,
                format!("{address} is no package in a conda channel; put it in one"),
            );
            return None;
        };
        let spec = format!("{} =={} {}", file.name, file.version, file.build_string);
        Some(Self {
            channel: channel_name(channel),
            subdir: subdir.to_owned(),
            name: file.name,
            version: file.version,
            spec,
        })
    }
}

/// A channel on conda's usual server is known by its name alone, so that a mirror can serve it.
pub fn channel_name(address: &str) -> String {
    let usual = ChannelConfig::default_with_root_dir(".".into()).channel_alias;
    address.strip_prefix(usual.as_str()).unwrap_or(address).trim_end_matches('/').to_owned()
}

/// `None` for a system that we do not build for.
pub fn system_of(subdir: &str) -> Option<Os> {
    match subdir {
        "linux-64" => Some(Os::Linux),
        "win-64" => Some(Os::Windows),
        _ => None,
    }
}

/// Adds all that a lock lists for one system.
pub fn add_all(place: SourceLine, system: Os, packages: Vec<LockedConda>, draft: &mut Draft) {
    draft.hints.systems.insert(system);
    let mut counts = BTreeMap::<&str, usize>::new();
    for package in &packages {
        *counts.entry(&package.channel).or_default() += 1;
        draft.channels.insert(package.channel.clone());
    }
    for LockedConda { channel, name, version, spec, .. } in &packages {
        // The order of channels could otherwise hide a package of a later one.
        let is_named = counts.len() > 1;
        let spec = if is_named { format!("{channel}::{spec}") } else { spec.clone() };
        draft.packages_for(Some(system)).conda.add(place, spec);
        if ["cuda-version", "cudatoolkit", "pytorch-cuda", "cuda-cudart"].contains(&name.as_str()) {
            draft.call_for(place, version);
        }
    }
    draft.note(place, "the recipe has its exact packages; loosen a line to let that package move");
}

pub fn read_explicit(path: &Path, draft: &mut Draft) -> Result<()> {
    let text = read_commented_text(path, before_hash_signs)?;
    let place = SourceLine(path, 0);
    let lines = Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty()));
    let list: ExplicitEnvironmentSpec = (lines.join("\n").parse()).map_err(|error| {
        anyhow!("{place}: {}; write it again with `conda list --explicit`", error)
    })?;
    let packages = Vec::from_iter(
        list.packages.iter().filter_map(|entry| LockedConda::at(place, entry.url.as_str(), draft)),
    );
    let compiled =
        packages.iter().map(|package| package.subdir.as_str()).find(|subdir| *subdir != "noarch");
    let subdir =
        list.platform.map(|subdir| subdir.as_str()).or(compiled).unwrap_or("linux-64").to_owned();
    let system = system_of(&subdir)
        .ok_or_else(|| anyhow!("{place} is for {subdir}; give a list for linux-64 or win-64"))?;
    add_all(place, system, packages, draft);
    // conda-lock writes a list's Python packages so.
    for line in lines.iter().filter_map(|line| line.strip_prefix("# pip ")) {
        requirements::add_requirement(place, line, Some(system), draft);
    }
    Ok(())
}

pub fn read_conda_lock(path: &Path, draft: &mut Draft) -> Result<()> {
    let text = read_commented_text(path, before_hash_signs)?;
    let place = SourceLine(path, 0);
    let lock: LockFile =
        text.parse().map_err(|error| anyhow!("{place}: {error}; run conda-lock again"))?;
    for subdir in &lock.metadata.platforms {
        let Some(system) = system_of(subdir) else {
            draft.note(place, format!("{subdir} is left out"));
            continue;
        };
        let mut conda = Vec::new();
        for package in lock.package.iter().filter(|package| package.platform == *subdir) {
            match (package.manager, &package.source) {
                _ if package.category != "main" => {
                    draft.note(place, format!("the category {} is left out", package.category))
                }
                (Manager::Conda, _) => conda.extend(LockedConda::at(place, &package.url, draft)),
                (Manager::Pip, Some(source)) => {
                    requirements::add_requirement(
                        place,
                        &format!("{} @ {}", package.name, source.url),
                        Some(system),
                        draft,
                    );
                }
                (Manager::Pip, None) => add_indexed(
                    place,
                    system,
                    (&package.name, &package.version),
                    &package.url,
                    draft,
                ),
            }
        }
        add_all(place, system, conda, draft);
    }
    ensure_any_system(place, draft);
    Ok(())
}

/// Adds a Python package that a lock takes from an index, as the file at `address`.
pub fn add_indexed(
    place: SourceLine,
    system: Os,
    (name, version): (&str, &str),
    address: &str,
    draft: &mut Draft,
) {
    let line = format!("{name}=={version}");
    requirements::add_requirement(place, &line, Some(system), draft);
    draft.locked_files.push(LockedFiles {
        name: normalise_name(name),
        line,
        system: Some(system),
        marker: pep508_rs::MarkerTree::TRUE,
        files: vec![address.to_owned()],
        lock: place.0.to_owned(),
    });
    if Url::parse(address).is_ok_and(|url| !url.path().ends_with(".whl")) {
        requirements::add_built(place, name, Some(system), draft);
    }
}

pub fn ensure_any_system(place: SourceLine, draft: &mut Draft) {
    if draft.hints.systems.is_empty() {
        draft.refuse(place, "this is for neither linux-64 nor win-64; add one to the project's platforms, and lock it again");
    }
}
