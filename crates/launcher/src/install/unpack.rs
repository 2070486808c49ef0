//! A first install, at the final path, taking up wherever an earlier try stopped.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use boincpack_pack::allocated_size;
use boincpack_support::text::counted;
use boincpack_support::units::bytes;

use super::frames::{self, Destination, FrameJob};
use super::journal::Journal;
use super::plan::InstallPlan;
use super::progress::{HASHING_THREADS, InstallProgress, filter_in_parallel};
use super::request::Install;
use super::reuse::Donors;
use super::staging::{staged_name, swap_in};
use super::survey::Survey;
use crate::{Error, sys};

/// What a folder takes of the disk. A client does not count it.
const FOLDER_SIZE: u64 = 4096;

impl Install<'_> {
    pub(super) fn unpack(
        &self,
        plan: &InstallPlan,
        staging: &Path,
        progress: &InstallProgress,
    ) -> Result<(), Error> {
        let donors = Donors::read(&self.donors);
        let sizes = plan.files.iter().map(|file| allocated_size(&file.placed.extents, self.os));
        let left = sizes.sum::<u64>().saturating_sub(sys::disk_use(plan.root));
        self.check_room(left + plan.folders.len() as u64 * FOLDER_SIZE, left, progress.host)?;

        progress.host.log(&format!(
            "installing {} into {}",
            bytes(plan.size()),
            plan.root.display()
        ));
        progress.expect(plan.size());
        let journal = Journal::open(&self.state, plan.root.is_dir())?;
        // An earlier try may have left anything in the way.
        Survey::of(plan, &self.state, staging, progress)?.tidy(plan, progress)?;
        let to_write = filter_in_parallel(&plan.files, HASHING_THREADS, |file| {
            Ok(!donors.supply(file, &plan.place_of(file), staging, progress)?)
        })?;
        let targets: Vec<Destination> = to_write
            .into_iter()
            .map(|file| Destination { file, place: plan.place_of(file) })
            .collect();
        let jobs = frames::jobs(plan.contents, &targets);
        let unfinished = filter_in_parallel(&jobs, HASHING_THREADS, |job| {
            let is_done = journal.has_frame(job.frame, || job.checksum_on_disk(progress));
            progress.advance(if is_done { job.size() } else { 0 }).map(|()| !is_done)
        })?;
        if progress.lock.has_frozen_predecessor() {
            detach(&targets, &unfinished, staging, progress)?;
        }
        frames::write(&targets, &unfinished, progress, &|job, checksum| {
            Ok(journal.note_frame(job.frame, checksum)?)
        })?;

        let unpacked: u64 = unfinished.iter().map(|job| job.size()).sum();
        progress.host.log(&format!(
            "unpacked {} from {}; {} done before, and {} came from other installs",
            bytes(unpacked),
            counted(unfinished.len(), "frame"),
            counted(jobs.len() - unfinished.len(), "frame"),
            counted(plan.files.len() - targets.len(), "file")
        ));
        Ok(())
    }
}

/// A program cannot start while any process has it open for writing. So each file that a frozen
/// worker may hold is replaced by a copy, and the worker keeps only the nameless original.
fn detach(
    targets: &[Destination],
    unfinished: &[&FrameJob],
    staging: &Path,
    progress: &InstallProgress,
) -> Result<(), Error> {
    let in_frames: HashSet<&Path> =
        unfinished.iter().flat_map(|job| job.targets()).map(|t| &*t.place).collect();
    let held =
        targets.iter().filter(|t| t.needs_more_than_blobs() || in_frames.contains(&*t.place));
    for Destination { file, place } in held {
        let Ok(original) = fs::File::open(place) else {
            continue;
        };
        let copy = staged_name(staging);
        file.copy(original, &copy, progress)?;
        swap_in(&copy, place)?;
    }
    Ok(())
}
