//! Holding a lock against the packages in the builder's own folders.
//!
//! A server's files never change, but a local wheel or channel is rebuilt under the same name. The
//! cache would go on supplying the bytes that were locked.

use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_pack::Digest;
use boincpack_recipe::{CondaPin, Section, WheelPin};
use boincpack_tree::normalise_name;

use crate::sources::Sources;
use crate::wheel::Indexes;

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
        // Several folders may have a wheel of this name, and any one of them will do.
        let mut files = wheels_of(sources, pin);
        files.retain(|path| path.ends_with(&pin.file));
        let hashes: Vec<Digest> =
            files.iter().map(|file| hash(sources, file)).collect::<Result<_>>()?;
        if !hashes.contains(&pin.sha256) {
            rebuilt.extend(files.into_iter().next());
        }
    }
    Ok(rebuilt)
}

/// A locked file that a local folder lacks, though it is where such files come from.
pub fn replaced(sources: &Sources, section: &Section) -> Option<String> {
    let is_gone = |pin: &&CondaPin| conda_file(sources, pin).is_some_and(|file| !file.is_file());
    let has_successor = |pin: &&WheelPin| {
        let wheels = wheels_of(sources, pin);
        !wheels.is_empty() && !wheels.iter().any(|path| path.ends_with(&pin.file))
    };
    let conda = section.conda.iter().find(is_gone).map(|pin| pin.file.clone());
    conda.or_else(|| section.pypi.iter().find(has_successor).map(|pin| pin.file.clone()))
}

/// Local wheels that are not locked, and were made after the locked one beside them.
pub fn passed_over(sources: &Sources, section: &Section) -> Vec<PathBuf> {
    let made = |path: &PathBuf| path.metadata().and_then(|file| file.modified()).ok();
    let version = |path: &Path| path.file_name()?.to_str()?.split('-').nth(1).map(str::to_owned);
    let later = section.pypi.iter().filter_map(|pin| {
        let wheels = wheels_of(sources, pin);
        let locked = wheels.iter().find(|path| path.ends_with(&pin.file))?;
        wheels
            .iter()
            .find(|other| version(other) != version(locked) && made(other) > made(locked))
            .cloned()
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

/// Every local wheel of the pin's package.
fn wheels_of(sources: &Sources, pin: &WheelPin) -> Vec<PathBuf> {
    // With a warm cache, a release needs no index, nor the variables that name one.
    let indexes = Indexes::new(&sources.env.indexes, &sources.recipe.folder).unwrap_or_default();
    let folders = indexes.local_folders(&pin.name);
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
