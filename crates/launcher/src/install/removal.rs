//! Removing and unlocking files, whatever a task or a volunteer has done to their permissions.

use std::path::Path;
use std::{fs, io};

use boincpack_support::files::unless_missing;

use crate::sys;

/// What the owner needs of a folder: to list it, change it and enter it.
pub const USABLE_FOLDER: u32 = 0o700;
const USABLE_FILE: u32 = 0o600;

/// Removes a file, link or folder. No link is followed.
pub fn remove(path: &Path) -> io::Result<()> {
    let remove = || {
        let is_folder = fs::symlink_metadata(path)?.is_dir();
        // On Windows a link to a folder goes as a folder does.
        match is_folder || fs::remove_file(path).is_err() {
            true => fs::remove_dir_all(path),
            false => Ok(()),
        }
    };
    match unless_missing(remove()) {
        Err(_) if unlock_all(path) => unless_missing(remove()),
        outcome => outcome,
    }
}

/// Lets the owner change everything at or under `path`. Says whether that changed anything.
pub fn unlock_all(path: &Path) -> bool {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => {
            let mut has_changed = grant(path, USABLE_FOLDER);
            for entry in fs::read_dir(path).into_iter().flatten().flatten() {
                has_changed |= unlock_all(&entry.path());
            }
            has_changed
        }
        Ok(found) => found.is_file() && grant(path, USABLE_FILE),
        Err(_) => false,
    }
}

/// Adds permission bits. Says whether they were missing and are now there.
pub fn grant(path: &Path, bits: u32) -> bool {
    let mode_without =
        || sys::file_facts(path).ok().map(|found| found.mode).filter(|mode| mode & bits != bits);
    mode_without()
        .is_some_and(|mode| sys::set_mode(path, mode | bits).is_ok() && mode_without().is_none())
}
