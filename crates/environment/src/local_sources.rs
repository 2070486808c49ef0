//! Holding a lock against the packages in the builder's own folders.
//!
//! A server's files never change, but a local wheel or channel is rebuilt under the same name. The
//! cache would go on supplying the bytes that were locked.

use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_pack::Digest;

use crate::assemble::Target;
use crate::lock::{CondaPin, Section, WheelPin};
use crate::normalise_name;
use crate::wheel::Indexes;

/// The locked files whose bytes differ from those of the local file of that name.
pub fn rebuilt(target: &Target, section: &Section) -> Result<Vec<PathBuf>> {
    let conda = section.conda.iter().filter_map(|pin| Some((conda_file(target, pin)?, pin.sha256)));
    let wheels = section.pypi.iter().map(|pin| {
        let named_alike =
            wheels_of(target, pin).into_iter().filter(|path| path.ends_with(&pin.file));
        (Vec::from_iter(named_alike), pin.sha256)
    });
    let mut rebuilt = Vec::new();
    for (files, locked) in conda
        .filter(|(file, _)| file.is_file())
        .map(|(file, locked)| (vec![file], locked))
        .chain(wheels)
    {
        let hashes: Vec<Digest> =
            files.iter().map(|file| hash(target, file)).collect::<Result<_>>()?;
        rebuilt.extend(files.into_iter().next().filter(|_| !hashes.contains(&locked)));
    }
    Ok(rebuilt)
}

/// A locked file that a local folder lacks, though it is where such files come from.
pub fn replaced(target: &Target, section: &Section) -> Option<String> {
    let is_gone = |pin: &&CondaPin| conda_file(target, pin).is_some_and(|file| !file.is_file());
    let has_successor = |pin: &&WheelPin| {
        let wheels = wheels_of(target, pin);
        !wheels.is_empty() && !wheels.iter().any(|path| path.ends_with(&pin.file))
    };
    let conda = section.conda.iter().find(is_gone).map(|pin| pin.file.clone());
    conda.or_else(|| section.pypi.iter().find(has_successor).map(|pin| pin.file.clone()))
}

/// Local wheels that are not locked, and were made after the locked one beside them.
pub fn passed_over(target: &Target, section: &Section) -> Vec<PathBuf> {
    let made = |path: &PathBuf| path.metadata().and_then(|file| file.modified()).ok();
    let version = |path: &Path| path.file_name()?.to_str()?.split('-').nth(1).map(str::to_owned);
    let later = section.pypi.iter().filter_map(|pin| {
        let wheels = wheels_of(target, pin);
        let locked = wheels.iter().find(|path| path.ends_with(&pin.file))?;
        wheels
            .iter()
            .find(|other| version(other) != version(locked) && made(other) > made(locked))
            .cloned()
    });
    later.collect()
}

fn hash(target: &Target, file: &Path) -> Result<Digest> {
    Ok(target.builder.cache.known_files.content(file, &fs_err::metadata(file)?)?.sha256)
}

/// `None` unless the pin's channel is a folder that this machine has.
fn conda_file(target: &Target, pin: &CondaPin) -> Option<PathBuf> {
    let url = target.channels.url_of(pin).ok().filter(|url| url.scheme() == "file")?;
    url.to_file_path().ok().filter(|file| file.parent().is_some_and(Path::is_dir))
}

/// Every local wheel of the pin's package.
fn wheels_of(target: &Target, pin: &WheelPin) -> Vec<PathBuf> {
    // With a warm cache, a release needs no index, nor the variables that name one.
    let indexes = Indexes::new(&target.env.indexes, &target.recipe.folder).unwrap_or_default();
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
