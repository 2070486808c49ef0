//! Finding damaged downloads, and having the client fetch them again.
//!
//! The client verifies a file once, and from then on only its size. It downloads a file that is
//! missing: any client when it starts, and 8.3 also when it sets up a new task, which then fails.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use boincpack_pack::{Digest, Index};
use boincpack_support::files::{attempt, unless_missing};

use super::log::log;
use super::slot::Slot;
use crate::error::passing_cause;
use crate::{Error, plain};

/// A client that has just started begins its downloads and its tasks at the same time.
const SECONDS_FOR_ARRIVAL: u32 = 15;

/// Reads one of the version's small files, whose name holds its hash.
pub fn read(slot: &Slot, logical_name: &str) -> Result<(PathBuf, Vec<u8>), Error> {
    let path = slot.resolve(logical_name)?;
    let name = name_of(&path);
    let read = attempt("read", &path, || plain::read(&path));
    if !name.starts_with(Digest::SHIPPED_PREFIX) {
        return Ok((path, read?));
    }
    match read {
        Ok(bytes) if name.starts_with(&Digest::of(&bytes).shipped_name("")) => Ok((path, bytes)),
        Ok(bytes) if bytes.is_empty() => Err(await_arrival(slot, &path, 1)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(await_arrival(slot, &path, 1)),
        Err(error) if passing_cause(&error).is_some() => Err(error.into()),
        _ => Err(discard(slot, &path)),
    }
}

/// A pack lies beside the index, unless the slot leads elsewhere.
pub fn locate(slot: &Slot, index_folder: &Path, name: &str) -> PathBuf {
    let beside = index_folder.join(name);
    match beside.exists() || !slot.file(name).exists() {
        true => beside,
        false => slot.resolve(name).unwrap_or(beside),
    }
}

/// Says what is wrong with the packs, if anything. All are hashed, so that one restart mends all.
pub fn audit(slot: &Slot, index: &Index, index_folder: &Path) -> Option<Error> {
    let mut damage = None;
    let mut unfinished = None;
    for pack in index.packs() {
        let path = locate(slot, index_folder, &pack.file_name());
        // A short file may be a download in progress. If not, the client sees its size.
        if size_of(&path) < pack.size {
            unfinished = Some((path, pack.size));
            continue;
        }
        match attempt("read", &path, || Digest::of_reader(plain::open(&path)?)) {
            Ok(found) if found == pack.sha256 => {}
            Err(error) if passing_cause(&error).is_some() => return Some(error.into()),
            _ => damage = Some(discard(slot, &path)),
        }
    }
    damage.or_else(|| unfinished.map(|(path, size)| await_arrival(slot, &path, size)))
}

/// Only what a client has downloaded is removed: any other file may be the only copy.
fn discard(slot: &Slot, path: &Path) -> Error {
    let shown = path.display();
    if !slot.has_downloaded(path) {
        return Error::Failed(format!("{shown} is damaged. Copy or build it again"));
    }
    log(&format!("{shown} is damaged; removing it"));
    match unless_missing(attempt("remove", path, || fs::remove_file(path))) {
        Ok(()) => Error::DownloadLost(name_of(path)),
        Err(error) => error.into(),
    }
}

/// Waits briefly for a file to reach `size`.
fn await_arrival(slot: &Slot, path: &Path, size: u64) -> Error {
    if !slot.has_downloaded(path) {
        return Error::Failed(format!("{} is missing or cut short. Copy it again", path.display()));
    }
    for _ in 0..SECONDS_FOR_ARRIVAL {
        std::thread::sleep(Duration::from_secs(1));
        if size_of(path) >= size {
            return Error::TryAgain(format!("{} has been downloaded again", name_of(path)));
        }
    }
    Error::DownloadLost(name_of(path))
}

fn size_of(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |file| file.len())
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
