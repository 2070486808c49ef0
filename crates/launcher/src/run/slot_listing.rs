//! What a slot holds, and what it held at an earlier moment.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use boincpack_boinc::slot::{ARGUMENTS_FILE, CLIENTS_FILES};
use boincpack_pack::{Digest, Index, Job};
use boincpack_support::files::attempt;
use serde::{Deserialize, Serialize};

use super::slot::{Slot, WORK_FOLDER};
use crate::events::EVENTS_FILE;
use crate::install::remove;
use crate::sys::{self, Stamp};

/// A file, link or folder in the slot.
pub struct SlotEntry {
    /// Its path from the slot, with forward slashes.
    pub name: String,
    pub path: PathBuf,
    pub kind: fs::FileType,
}

/// The entries at the top of the slot that are neither the client's nor ours.
pub fn top_entries(slot: &Slot) -> io::Result<Vec<SlotEntry>> {
    let mut entries = entries_in(&slot.folder(), "")?;
    entries.retain(|entry| !is_clients_or_ours(&entry.name));
    Ok(entries)
}

/// `start` is the folder's name with a slash after it.
pub fn entries_in(folder: &Path, start: &str) -> io::Result<Vec<SlotEntry>> {
    let describe = |entry: fs::DirEntry| {
        let name = format!("{start}{}", entry.file_name().to_string_lossy());
        Ok(SlotEntry { name, path: entry.path(), kind: entry.file_type()? })
    };
    attempt("read", folder, || fs::read_dir(folder)?.map(|entry| describe(entry?)).collect())
}

/// Whether this name in a slot is the client's or ours. Only exact names count, as a task may well
/// write `bp-100.csv` or `boinc_stats.txt`.
pub fn is_clients_or_ours(name: &str) -> bool {
    let ours = [WORK_FOLDER, ARGUMENTS_FILE, EVENTS_FILE, Index::LOGICAL_NAME, Job::PROGRESS_FILE];
    let programs = ["boincpack", "boincpack-wrapper"];
    CLIENTS_FILES.contains(&name)
        || ours.contains(&name)
        || programs.contains(&name.trim_end_matches(std::env::consts::EXE_SUFFIX))
        || Digest::is_shipped_name(name)
}

/// All that is neither the client's nor ours, with the task's home and temporary files. Each folder
/// comes before what it holds. No link is followed.
pub fn all_entries(slot: &Slot) -> io::Result<Vec<SlotEntry>> {
    let mut entries = top_entries(slot)?;
    for name in Slot::TASK_FOLDERS {
        let start = format!("{WORK_FOLDER}/{name}/");
        entries.extend(entries_in(&slot.work(name), &start).unwrap_or_default());
    }
    let mut next = 0;
    while let Some(entry) = entries.get(next) {
        if entry.kind.is_dir() {
            // A folder that a task has closed to itself holds nothing that a later one could read.
            entries
                .extend(entries_in(&entry.path, &format!("{}/", entry.name)).unwrap_or_default());
        }
        next += 1;
    }
    Ok(entries)
}

/// Each name in the slot at one moment, with its stamp if it was a file.
#[derive(Clone, Serialize, Deserialize)]
pub struct SlotListing(BTreeMap<String, Option<Stamp>>);

impl SlotListing {
    /// Returns once any further write would give another stamp.
    pub fn take(slot: &Slot) -> io::Result<Self> {
        let stamped = all_entries(slot)?.into_iter().map(|entry| {
            (entry.name, entry.kind.is_file().then(|| sys::stamp(&entry.path)).flatten())
        });
        let listing = Self(stamped.collect());
        if !listing.0.is_empty() {
            sys::await_next_file_time(&slot.work("clock"));
        }
        Ok(listing)
    }

    /// Whether the file `name` was there, and has not been written since.
    pub fn has_untouched(&self, slot: &Slot, name: &str) -> bool {
        let listed = self.0.get(name).copied().flatten();
        listed.is_some() && listed == sys::stamp(&slot.file(name))
    }

    /// The names that have been removed since, and the files that have been written.
    pub fn changed(&self, slot: &Slot) -> impl Iterator<Item = &str> {
        let changed = self.0.iter().filter(|(name, stamp)| match stamp {
            Some(_) => !self.has_untouched(slot, name),
            None => fs::symlink_metadata(slot.file(name)).is_err(),
        });
        changed.map(|(name, _)| name.as_str())
    }

    pub fn added(&self, slot: &Slot) -> io::Result<Vec<SlotEntry>> {
        let mut entries = all_entries(slot)?;
        entries.retain(|entry| !self.0.contains_key(&entry.name));
        Ok(entries)
    }

    pub fn remove_added(&self, slot: &Slot) -> io::Result<()> {
        let added = self.added(slot)?;
        added.iter().try_for_each(|entry| attempt("remove", &entry.path, || remove(&entry.path)))
    }
}

/// Removes the files whose paths are too long for the client, which never again uses a slot that
/// it could not empty.
pub fn remove_too_long(slot: &Slot) {
    let Some(room) = sys::room_for_removal(&slot.folder()) else {
        return;
    };
    let _ = remove(&slot.work(Slot::COMPILED_FOLDER));
    for entry in all_entries(slot).unwrap_or_default() {
        if entry.name.encode_utf16().count() > room {
            let _ = remove(&entry.path);
        }
    }
}
