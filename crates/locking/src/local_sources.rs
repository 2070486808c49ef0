//! Holding a lock against the packages in the builder's own folders.
//!
//! A server's files never change, but a local wheel or channel is rebuilt under the same name. The
//! cache would go on supplying the bytes that were locked.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use boincpack_model::normalise_name;
use boincpack_pack::Digest;
use boincpack_packages::Sources;
use boincpack_recipe::{CondaPin, Lock, Requirement, Section, WheelOrigin, WheelPin, build_tag};
use boincpack_wheels::{DirectSource, Indexes, WheelResolver};

/// The locked files whose bytes differ from those of the local file of that name.
pub fn rebuilt(sources: &Sources, section: &Section) -> Result<Vec<PathBuf>> {
    let mut rebuilt = Vec::new();
    for pin in &section.conda {
        if let Some(file) = conda_file(sources, pin).filter(|file| file.is_file())
            && hash(sources, &file)? != pin.sha256
        {
            rebuilt.push(file);
        }
    }
    for pin in &section.pypi {
        let (mut files, locked) = match &pin.origin {
            None => (in_folders(sources, pin, &pin.file), pin.sha256),
            Some(WheelOrigin::Index { file, sha256 }) => (in_folders(sources, pin, file), *sha256),
            Some(WheelOrigin::Archive { sha256, .. }) => (named_path(sources, pin), *sha256),
            Some(WheelOrigin::Wheel { .. }) => (named_path(sources, pin), pin.sha256),
            Some(WheelOrigin::Git { .. } | WheelOrigin::Folder { .. }) => continue,
        };
        // Several folders may have a file of this name, and any one of them will do.
        files.retain(|file| file.is_file());
        let hashes: Vec<Digest> =
            files.iter().map(|file| hash(sources, file)).collect::<Result<_>>()?;
        if !hashes.contains(&locked) {
            rebuilt.extend(files.into_iter().next());
        }
    }
    Ok(rebuilt)
}

/// A folder of source that would now give another wheel than the locked one.
pub fn changed_folder(sources: &Sources, section: &Section, lock: &Lock) -> Result<Option<String>> {
    for pin in &section.pypi {
        let (Some(WheelOrigin::Folder { place, files }), Some(source)) =
            (&pin.origin, source_of(sources, pin))
        else {
            continue;
        };
        let now = source
            .read_folder(sources.builder.cache)
            .with_context(|| format!("cannot read {place}"))?
            .fingerprint;
        if now == *files {
            continue;
        }
        // The folder may hold much that the wheel does not, such as the recipe itself.
        let python = sources.python(&section.conda)?;
        let origin = Some(WheelOrigin::Folder { place: place.clone(), files: now });
        let built = source.pin(
            &WheelResolver::of(sources, python.as_ref(), section, lock)?,
            &[WheelPin { origin, ..pin.clone() }],
        );
        if !built.is_ok_and(|built| built.sha256 == pin.sha256) {
            return Ok(Some(place.clone()));
        }
    }
    Ok(None)
}

fn source_of(sources: &Sources, pin: &WheelPin) -> Option<DirectSource> {
    let direct = sources.env.pypi.iter().filter_map(Requirement::as_direct);
    direct
        .map(|direct| DirectSource::new(direct, &sources.recipe.folder))
        .find(|source| source.is_origin_of(pin))
}

/// The file on the builder by which the recipe names the pin's package, if it does.
fn named_path(sources: &Sources, pin: &WheelPin) -> Vec<PathBuf> {
    Vec::from_iter(source_of(sources, pin).and_then(|source| source.local_path()))
}

/// A locked file that a local folder lacks, though it is where such files come from.
pub fn replaced(sources: &Sources, section: &Section) -> Option<String> {
    let is_gone = |pin: &&CondaPin| conda_file(sources, pin).is_some_and(|file| !file.is_file());
    let has_successor = |pin: &&WheelPin| {
        let wheels = wheels_of(sources, pin);
        let is_indexed = pin.origin.as_ref().is_none_or(|origin| origin.place().is_none());
        is_indexed && !wheels.is_empty() && !wheels.iter().any(|path| path.ends_with(&pin.file))
    };
    let conda = section.conda.iter().find(is_gone).map(|pin| pin.file.clone());
    conda.or_else(|| section.pypi.iter().find(has_successor).map(|pin| pin.file.clone()))
}

/// Local wheels that are not locked, and are later than the locked one beside them.
pub fn passed_over(sources: &Sources, section: &Section) -> Vec<PathBuf> {
    let made = |path: &PathBuf| path.metadata().and_then(|file| file.modified()).ok();
    let version = |path: &Path| path.file_name()?.to_str()?.split('-').nth(1).map(str::to_owned);
    let build = |path: &Path| build_tag(path.file_name()?.to_str()?);
    let supersedes = |other: &PathBuf, locked: &PathBuf| match version(other) == version(locked) {
        true => build(other) > build(locked),
        false => made(other) > made(locked),
    };
    let later = section.pypi.iter().filter_map(|pin| {
        let wheels = wheels_of(sources, pin);
        let locked = wheels.iter().find(|path| path.ends_with(&pin.file))?;
        wheels.iter().find(|other| supersedes(other, locked)).cloned()
    });
    later.collect()
}

fn hash(sources: &Sources, file: &Path) -> Result<Digest> {
    Ok(sources.builder.cache.content_of(file, &fs_err::metadata(file)?)?.sha256)
}

/// `None` unless the pin's channel is a folder that this machine has.
fn conda_file(sources: &Sources, pin: &CondaPin) -> Option<PathBuf> {
    let url = sources.channels.url_of(pin).ok().filter(|url| url.scheme() == "file")?;
    url.to_file_path().ok().filter(|file| file.parent().is_some_and(Path::is_dir))
}

fn local_folders(sources: &Sources, pin: &WheelPin) -> Vec<PathBuf> {
    // With a warm cache, a release needs no index, nor the variables that name one.
    Indexes::new(&sources.env, &sources.recipe.folder).unwrap_or_default().local_folders(&pin.name)
}

/// Where a file of the pin's package would lie, in each local folder.
fn in_folders(sources: &Sources, pin: &WheelPin, file: &str) -> Vec<PathBuf> {
    local_folders(sources, pin).iter().map(|folder| folder.join(file)).collect()
}

/// Every local wheel of the pin's package.
fn wheels_of(sources: &Sources, pin: &WheelPin) -> Vec<PathBuf> {
    let folders = local_folders(sources, pin);
    let entries = folders.iter().flat_map(std::fs::read_dir).flatten().flatten();
    let is_its_wheel = |name: &str| {
        let package = name.split('-').next().unwrap_or_default();
        name.ends_with(".whl") && normalise_name(package) == normalise_name(&pin.name)
    };
    entries
        .filter(|entry| is_its_wheel(&entry.file_name().to_string_lossy()))
        .map(|entry| entry.path())
        .collect()
}
