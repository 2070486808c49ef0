//! Copying unchanged files from another install instead of unpacking them.
//!
//! A hard link would save disk, but a task's write to one of its names would change them all.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use boincpack_pack::Digest;

use super::plan::PlannedFile;
use super::progress::InstallProgress;
use super::record::Markers;
use super::staging::{staged_name, swap_in};
use crate::Error;

/// The unrelocated files of other installs, by hash and execute bit.
pub struct Donors(HashMap<(Digest, bool), PathBuf>);

impl Donors {
    pub fn read(installs: &[(PathBuf, PathBuf)]) -> Self {
        let mut files = HashMap::new();
        for (root, state) in installs {
            for entry in Markers::new(state).on_disk().ok().flatten().iter().flat_map(|m| m.files())
            {
                if let Ok(sha256) = entry.sha256.parse() {
                    files.insert((sha256, entry.is_executable()), root.join(entry.path));
                }
            }
        }
        Self(files)
    }

    fn find(&self, file: &PlannedFile) -> Option<&PathBuf> {
        let listed = file.placed.file;
        let is_worth_copying = listed.relocations.is_none() && !listed.extents.is_empty();
        self.0.get(&(listed.sha256, file.is_executable())).filter(|_| is_worth_copying)
    }

    /// Puts `file` at `place` if a donor has it whole, and says whether it is now there.
    pub fn supply(
        &self,
        file: &PlannedFile,
        place: &Path,
        staging: &Path,
        progress: &InstallProgress,
    ) -> Result<bool, Error> {
        let Some(donor) = self.find(file).filter(|donor| file.has_shape_at(donor)) else {
            return Ok(false);
        };
        if !file.is_at(place, progress)? {
            // The copy is what gets verified, so a donor that changes cannot mislead.
            let staged = staged_name(staging);
            let is_copied = fs::File::open(donor)
                .is_ok_and(|original| file.copy(original, &staged, progress).is_ok());
            if !(is_copied && file.is_at(&staged, progress)?) {
                let _ = fs::remove_file(staged);
                return Ok(false);
            }
            swap_in(&staged, place)?;
        }
        progress.advance(file.placed.size()).map(|()| true)
    }
}
