//! Giving tasks plain input and output files, and giving the client only what they wrote.

use std::path::{Path, PathBuf};
use std::{fs, io};

use boincpack_boinc::slot::link_target;
use boincpack_pack::Job;
use boincpack_support::files::{attempt, replace_with};

use super::archives;
use super::slot::Slot;
use super::slot_listing::{self, SlotListing};
use super::supervisor::Supervisor;
use crate::{Error, plain, sys};

/// Beyond this many files, the quick way of flushing many is worth its cost.
const MOST_FLUSHED_ONE_BY_ONE: usize = 1000;

/// Inputs become copies, so that no task can change a file that the client has checked. An
/// output's link is remembered and removed, as the client may not make it again.
pub fn prepare(supervisor: &Supervisor, job: &Job) -> Result<(), Error> {
    let slot = supervisor.slot.folder();
    for name in &job.inputs {
        let path = name.under(&slot);
        if let Some(target) = target_of(&path)? {
            copy(&target, &path)?;
        }
    }
    for name in &job.outputs {
        let path = name.under(&slot);
        if let Some(target) = target_of(&path)? {
            // From the slot, it still leads there once the data directory has moved.
            let target = target.strip_prefix(&slot).unwrap_or(&target).to_owned();
            supervisor.record(|milestones| {
                drop(milestones.output_links.insert(name.to_string(), target))
            })?;
            attempt("remove", &path, || fs::remove_file(&path))?;
        }
    }
    Ok(())
}

/// The words for the first output that no task has written and that the job needs, if there is one.
/// `found` is what the slot held before the job.
pub fn missing_output(slot: &Slot, job: &Job, found: &SlotListing) -> io::Result<Option<String>> {
    // If an input has the same name, `optional` means that.
    let is_optional = |name| job.optional.contains(name) && !job.inputs.contains(name);
    for name in job.outputs.iter().filter(|name| !is_optional(name)) {
        let lacking = match job.archives.get(name.as_str()) {
            Some(patterns) if archives::members(slot, job, found, patterns)?.is_empty() => {
                format!("{}, for {name}", patterns.join(" or "))
            }
            None if job.inputs.contains(name) && found.has_untouched(slot, name.as_str()) => {
                format!("a new {name}")
            }
            None if !is_written(&name.under(&slot.folder()))? => name.to_string(),
            _ => continue,
        };
        return Ok(Some(format!(
            "the tasks ended without writing {lacking}, which the recipe lists as an output"
        )));
    }
    Ok(None)
}

/// Checks that the outputs are there, makes the archives, and leaves each output as a plain file
/// where the client will take it from.
pub fn deliver_outputs(
    supervisor: &Supervisor,
    job: &Job,
    found: &SlotListing,
) -> Result<(), Error> {
    let slot = &supervisor.slot;
    let folder = slot.folder();
    if let Some(reason) = missing_output(slot, job, found)? {
        return Err(Error::Failed(reason));
    }
    for name in &job.outputs {
        let Some(patterns) = job.archives.get(name.as_str()) else { continue };
        let members = archives::members(slot, job, found, patterns)?;
        if !members.is_empty() {
            archives::write(slot, &name.under(&folder), &members)?;
        }
    }
    let links = supervisor.state().progress.milestones.output_links.clone();
    for name in &job.outputs {
        let path = name.under(&folder);
        if !is_written(&path)? {
            continue;
        }
        if let Some(target) = links.get(name.as_str()).map(|target| folder.join(target)) {
            copy(&path, &target)?;
            let _ = target.parent().map(sys::flush_one);
        } else if path.is_symlink() {
            // The client moves the link, and then removes what it led to.
            copy(&path, &path)?;
        }
    }
    Ok(())
}

fn is_written(output: &Path) -> io::Result<bool> {
    Ok(output.is_file() && target_of(output)?.is_none())
}

fn target_of(path: &Path) -> io::Result<Option<PathBuf>> {
    attempt("read", path, || link_target(path))
}

/// The copy is on disk before it has its name.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mut original = attempt("read", from, || plain::open(from))?;
    replace_with(to, move |copy| io::copy(&mut original, copy).and_then(|_| copy.sync_all()))
}

/// Puts a finished task's files on disk, before the note that says it need not run again.
pub fn flush(slot: &Slot) -> io::Result<()> {
    let entries = slot_listing::all_entries(slot)?.into_iter().rev();
    let plain_entries = entries.filter(|entry| entry.kind.is_file() || entry.kind.is_dir());
    let paths = Vec::from_iter(plain_entries.map(|entry| entry.path));
    if paths.len() > MOST_FLUSHED_ONE_BY_ONE {
        let _ = sys::flush_files(&paths, &|| Ok(()));
    } else {
        paths.iter().for_each(|path| drop(sys::flush_one(path)));
    }
    Ok(())
}
