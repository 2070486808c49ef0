//! Making an install that tasks may be running from equal to its listing.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use boincpack_support::files::attempt;
use boincpack_support::units::bytes;

use super::frames::{self, Destination};
use super::plan::{InstallPlan, PlannedFile};
use super::progress::{HASHING_THREADS, InstallProgress, filter_in_parallel};
use super::{Depth, Install, staged_name, survey, swap_in};
use crate::{Error, sys};

impl Install<'_> {
    /// How often any task has found damage here: one byte is appended each time.
    pub(super) fn repairs(&self) -> u64 {
        fs::metadata(self.state.join("repairs")).map_or(0, |file| file.len())
    }

    fn count_repair(&self) -> io::Result<()> {
        let path = self.state.join("repairs");
        attempt("write", &path, || {
            fs::File::options().append(true).create(true).open(&path)?.write_all(b".")
        })
    }

    /// Repairs all but the files' contents. Gives the caches that packages have added.
    pub(super) fn mend_shape(
        &self,
        plan: &InstallPlan,
        staging: &Path,
        progress: &InstallProgress,
    ) -> Result<Vec<PathBuf>, Error> {
        let tidied = survey::tidy(plan, &self.state, staging, progress)?;
        if let Some(first) = tidied.differences.iter().min() {
            let count = tidied.differences.len();
            progress.host.log(&format!(
                "repaired {count} differences from the listing, such as that {first}"
            ));
            self.count_repair()?;
        }
        Ok(tidied.caches)
    }

    /// Restores the files that are missing or changed. `why` is the likely cause, for the log.
    pub(super) fn mend_files(
        &self,
        plan: &InstallPlan,
        depth: Depth,
        why: &str,
        staging: &Path,
        progress: &InstallProgress,
    ) -> Result<(), Error> {
        let damaged = filter_in_parallel(&plan.files, HASHING_THREADS, |file| match depth {
            Depth::Quick => progress.advance(0).map(|()| !file.has_shape_at(&plan.place_of(file))),
            Depth::Full => Ok(!file.is_at(&plan.place_of(file), progress)?),
        })?;
        if let Some(first) = damaged.first() {
            let (count, example) = (damaged.len(), first.path);
            progress.host.log(&format!(
                "restoring {count} missing or changed files, such as {example}. {why}"
            ));
            self.restore(plan, &damaged, staging, progress)?;
        }
        Ok(())
    }

    /// Gives each hard-linked file bytes of its own, so that a write to it changes no other file.
    /// Earlier launchers link equal files. The install works without this, so a failure is only logged.
    pub(super) fn unshare(&self, plan: &InstallPlan, staging: &Path, progress: &InstallProgress) {
        let is_shared = |file: &&PlannedFile| {
            sys::file_facts(&plan.place_of(file)).is_ok_and(|found| found.names > 1)
        };
        let shared: Vec<&PlannedFile> = plan.files.iter().filter(is_shared).collect();
        if shared.is_empty() {
            return;
        }
        let (count, size) = (shared.len(), bytes(size_of_all(&shared)));
        progress.host.log(&format!(
            "giving {count} hard-linked files bytes of their own, which takes {size} of disk"
        ));
        if let Err(error) = self.restore(plan, &shared, staging, progress) {
            progress.host.log(&format!("they stay linked for now: {error}"));
        }
    }

    /// Each file is made whole elsewhere and then renamed, as the old one may be running.
    fn restore(
        &self,
        plan: &InstallPlan,
        files: &[&PlannedFile],
        staging: &Path,
        progress: &InstallProgress,
    ) -> Result<(), Error> {
        self.check_room(size_of_all(files), 0, progress.host)?;
        progress.expect(size_of_all(files));
        let targets: Vec<Destination> =
            files.iter().map(|file| Destination { file, place: staged_name(staging) }).collect();
        let jobs = frames::jobs(plan.contents, &targets);
        frames::write(&targets, &Vec::from_iter(&jobs), progress, &|_, _| Ok(()))?;
        let staged: Vec<PathBuf> = targets.iter().map(|target| target.place.clone()).collect();
        sys::flush_files(&staged, &|| progress.tick())?;
        self.count_repair()?;
        for Destination { file, place } in &targets {
            if !file.is_at(place, progress)? {
                return Err(Error::Failed(format!(
                    "{} is wrong again as soon as it is unpacked. A virus scanner may be removing \
                     it, or the disk may be failing or unable to hold programs",
                    file.path
                )));
            }
            swap_in(place, &plan.place_of(file))?;
        }
        Ok(())
    }
}

fn size_of_all(files: &[&PlannedFile]) -> u64 {
    files.iter().map(|file| file.placed.size()).sum()
}
