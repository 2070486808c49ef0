//! Taking unchanged files from another install instead of unpacking them.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use boincpack_pack::Digest;

use super::journal::Journal;
use super::manifest::Markers;
use super::meter::Meter;
use super::plan::PlannedFile;
use super::{staged_name, swap_in};
use crate::Error;

/// The unrelocated files of other installs, by hash and execute bit.
pub struct Donors(HashMap<(Digest, bool), PathBuf>);

impl Donors {
    pub fn read(installs: &[(PathBuf, PathBuf)]) -> Self {
        let mut files = HashMap::new();
        for (root, state) in installs {
            for record in
                Markers::new(state).on_disk().ok().flatten().iter().flat_map(|m| m.records())
            {
                if let Ok(sha256) = record.sha256.parse() {
                    files.insert((sha256, record.is_executable()), root.join(record.path));
                }
            }
        }
        Self(files)
    }

    fn find(&self, file: &PlannedFile) -> Option<&PathBuf> {
        let listed = file.placed.file;
        let is_worth_linking = listed.relocations.is_none() && !listed.extents.is_empty();
        self.0.get(&(listed.sha256, file.is_executable())).filter(|_| is_worth_linking)
    }

    pub fn offers(&self, file: &PlannedFile) -> bool {
        self.find(file).is_some()
    }

    /// Puts `file` at `place` if a donor has it whole, and says whether it is now there.
    pub fn supply(
        &self,
        file: &PlannedFile,
        place: &Path,
        staging: &Path,
        journal: &Journal,
        meter: &Meter,
    ) -> Result<bool, Error> {
        let is_there = match self.find(file) {
            _ if journal.has_link(file.path) && file.has_shape_at(place) => true,
            None => return Ok(false),
            Some(_) if file.is_at(place, meter)? => true,
            Some(donor) => {
                // The staged name is what gets verified, so a donor that changes cannot mislead.
                let staged = staged_name(staging);
                let is_linked = fs::hard_link(donor, &staged).is_ok();
                if !is_linked && let Ok(original) = fs::File::open(donor) {
                    file.copy(original, &staged, meter)?;
                }
                let is_whole = file.is_at(&staged, meter)?;
                if is_whole {
                    swap_in(&staged, place)?;
                }
                if is_whole && is_linked {
                    journal.note_link(file.path)?;
                }
                is_whole
            }
        };
        meter.advance(if is_there { file.placed.size() } else { 0 })?;
        Ok(is_there)
    }
}
