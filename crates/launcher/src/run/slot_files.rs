//! Giving tasks plain input and output files, where the client gave links.

use std::fs;
use std::io;
use std::path::Path;

use boincpack_boinc::slot::link_target;
use boincpack_pack::Job;
use boincpack_support::files::{attempt, replace_with, unless_missing};

use super::slot::Slot;
use super::supervisor::Supervisor;
use crate::Error;

/// Inputs become copies, so that no task can change a file that the client has checked. An
/// output's link is remembered and removed. The client makes its links anew at each start.
pub fn prepare(supervisor: &Supervisor, job: &Job) -> Result<(), Error> {
    let slot = &supervisor.slot.folder;
    for name in &job.inputs {
        let path = name.under(slot);
        if let Some(target) = link_target(&path) {
            copy(&target, &path)?;
        }
    }
    for name in &job.outputs {
        let path = name.under(slot);
        if let Some(target) = link_target(&path) {
            supervisor.record(|milestones| {
                drop(milestones.output_links.insert(name.to_string(), target))
            })?;
            attempt("remove", &path, || fs::remove_file(&path))?;
        }
    }
    Ok(())
}

/// Checks that every output is there, and copies those that were links to where they led.
pub fn deliver_outputs(supervisor: &Supervisor, job: &Job) -> Result<(), Error> {
    let links = supervisor.state().progress.milestones.output_links.clone();
    for name in &job.outputs {
        let path = name.under(&supervisor.slot.folder);
        if !path.is_file() || link_target(&path).is_some() {
            return Err(Error::Failed(format!(
                "the tasks ended without writing {name}, which the recipe lists as an output"
            )));
        }
        if let Some(target) = links.get(name.as_str()) {
            copy(&path, target)?;
        }
    }
    Ok(())
}

fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let mut original = attempt("read", from, || fs::File::open(from))?;
    replace_with(to, |copy| io::copy(&mut original, copy.file_mut()).map(drop))
}

/// Puts a finished task's files on disk, before the note that says it need not run again.
pub fn flush(slot: &Slot) {
    let entries = fs::read_dir(&slot.folder).into_iter().flatten().flatten();
    for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file())) {
        // Closing any handle to BOINC's lock file would give up the lock.
        if !boincpack_boinc::slot::is_reserved(&entry.file_name().to_string_lossy()) {
            let _ = fs::File::options()
                .append(true)
                .open(entry.path())
                .and_then(|file| file.sync_data());
        }
    }
}

/// A progress file left by an earlier task or start would be taken for this one's.
pub fn forget(path: &Path) -> io::Result<()> {
    unless_missing(attempt("remove", path, || fs::remove_file(path)))
}
