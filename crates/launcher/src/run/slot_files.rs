//! Giving tasks plain input and output files, where the client gave links.

use std::path::{Path, PathBuf};
use std::{fs, io};

use boincpack_boinc::slot::{is_reserved, link_target};
use boincpack_pack::{Digest, Job};
use boincpack_support::files::{attempt, replace_with};

use super::archives;
use super::slot::Slot;
use super::supervisor::Supervisor;
use crate::{Error, sys};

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
pub fn missing_output(slot: &Slot, job: &Job) -> io::Result<Option<String>> {
    for name in job.outputs.iter().filter(|name| !job.optional.contains(name)) {
        let lacking = match job.archives.get(name.as_str()) {
            Some(patterns) if archives::members(slot, job, patterns).is_empty() => {
                format!("{}, for {name}", patterns.join(" or "))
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

/// Checks that the outputs are there, makes the archives, and copies those that were links to
/// where they led.
pub fn deliver_outputs(supervisor: &Supervisor, job: &Job) -> Result<(), Error> {
    let (slot, folder) = (&supervisor.slot, supervisor.slot.folder());
    if let Some(reason) = missing_output(slot, job)? {
        return Err(Error::Failed(reason));
    }
    let links = supervisor.state().progress.milestones.output_links.clone();
    for name in &job.outputs {
        let path = name.under(&folder);
        let members = job.archives.get(name.as_str()).map(|all| archives::members(slot, job, all));
        if let Some(members) = members.filter(|members| !members.is_empty()) {
            archives::write(slot, &path, &members)?;
        }
        if let Some(target) = links.get(name.as_str()).map(|target| folder.join(target))
            && is_written(&path)?
        {
            copy(&path, &target)?;
            let _ = target.parent().map(sys::flush_one);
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
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mut original = attempt("read", from, || fs::File::open(from))?;
    replace_with(to, |copy| io::copy(&mut original, copy).and_then(|_| copy.sync_all()))
}

/// Puts a finished task's files on disk, before the note that says it need not run again.
pub fn flush(slot: &Slot) {
    let mut paths = of_tasks(slot);
    paths.retain(|path| !path.is_symlink());
    if paths.len() > MOST_FLUSHED_ONE_BY_ONE {
        let _ = sys::flush_files(&paths, &|| Ok(()));
    } else {
        paths.iter().for_each(|path| drop(sys::flush_one(path)));
    }
}

/// The files, links and folders in the slot that are neither the client's nor ours.
pub fn of_tasks(slot: &Slot) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(slot.folder()).into_iter().flatten().flatten() {
        // Closing any handle to BOINC's lock file would unlock it.
        let name = entry.file_name().to_string_lossy().into_owned();
        if !is_reserved(&name) && !name.starts_with(Digest::SHIPPED_PREFIX) {
            list_into(&mut paths, &entry);
        }
    }
    paths
}

/// Adds a file or link, or a folder after all that it holds. No link is followed.
fn list_into(paths: &mut Vec<PathBuf>, entry: &fs::DirEntry) {
    let Ok(kind) = entry.file_type() else {
        return;
    };
    if kind.is_dir() {
        fs::read_dir(entry.path())
            .into_iter()
            .flatten()
            .flatten()
            .for_each(|inner| list_into(paths, &inner));
    }
    paths.extend((kind.is_dir() || kind.is_file() || kind.is_symlink()).then(|| entry.path()));
}
