//! How things stood when the job began and when its current task did, so that either can start over.

use std::{fs, io};

use boincpack_pack::{Job, TaskCommand};
use boincpack_support::files::{attempt, unless_missing, write_atomic};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::log::log;
use super::slot::Slot;
use super::slot_listing::{SlotEntry, SlotListing};
use crate::install::remove;
use crate::{Error, plain, sys};

const FORMAT: u32 = 1;
const JOB_FILE: &str = "job-beginning.json";
const TASK_FILE: &str = "task-beginning.json";

#[derive(Serialize, Deserialize)]
pub struct JobBeginning {
    format: u32,
    /// How often damage to the installs had been repaired.
    pub damages: u64,
    /// The tier of GPU memory that the job keeps to, on whichever card it goes on.
    pub tier: Option<String>,
    /// What is not the job's own work.
    pub found: SlotListing,
}

impl JobBeginning {
    pub fn load(slot: &Slot) -> Option<Self> {
        load(slot, JOB_FILE)
    }

    /// An output that is there already is left from something else and goes.
    pub fn note(slot: &Slot, job: &Job, damages: u64, tier: Option<String>) -> io::Result<Self> {
        let streams = job.tasks.iter().filter_map(|task| task.stdout.as_ref());
        for name in job.outputs.iter().chain(streams) {
            let path = name.under(&slot.folder());
            attempt("remove", &path, || remove(&path))?;
        }
        let beginning = Self { format: FORMAT, damages, tier, found: SlotListing::take(slot)? };
        save(slot, JOB_FILE, &beginning).map(|()| beginning)
    }

    /// Removes all that the job has made.
    pub fn restore_slot(&self, slot: &Slot) -> Result<(), Error> {
        if let Some(input) = self.found.first_changed(slot) {
            return Err(Error::Failed(format!(
                "the install was damaged while the job ran, so its work cannot be trusted. \
                 It cannot start over, as it has changed or removed its input {input}"
            )));
        }
        self.found.remove_added(slot)?;
        let compiled = slot.work(Slot::COMPILED_FOLDER);
        Ok(attempt("remove", &compiled, || remove(&compiled))?)
    }

    /// Lets the job begin anew.
    pub fn forget(slot: &Slot) -> io::Result<()> {
        [TASK_FILE, JOB_FILE]
            .map(|name| slot.work(name))
            .iter()
            .try_for_each(|path| unless_missing(attempt("remove", path, || fs::remove_file(path))))
    }
}

#[derive(Serialize, Deserialize)]
pub struct TaskBeginning {
    format: u32,
    task: String,
    found: SlotListing,
}

impl TaskBeginning {
    /// For a task that has no checkpoint to go on from. At its first start this notes what the
    /// slot holds. At a later one it removes what the ended run has made, where that is safe.
    pub fn start_afresh(
        slot: &Slot,
        job: &Job,
        task: &TaskCommand,
        progress_file: Option<&str>,
        names_checkpoint: bool,
    ) -> io::Result<()> {
        let Some(earlier) = load::<Self>(slot, TASK_FILE).filter(|found| found.task == task.name)
        else {
            let found = SlotListing::take(slot)?;
            return save(slot, TASK_FILE, &Self { format: FORMAT, task: task.name.clone(), found });
        };
        // What the run has made may be all that is left of a file that it moved.
        if earlier.found.first_lost(slot).is_some() {
            return Ok(());
        }
        let results = || {
            let outputs = job.outputs.iter().chain(&task.stdout).map(|name| name.as_str());
            outputs.chain(progress_file)
        };
        let is_result =
            |entry: &SlotEntry| entry.kind.is_dir() || results().any(|name| name == entry.name);
        // Any other file may be a checkpoint that the recipe does not name. But a task that went on
        // from one would not write again what is now cut from its stdout.
        let must_start_over = task.stdout.is_some() && !names_checkpoint;
        let added = earlier.found.added(slot)?;
        if !added.is_empty() && (must_start_over || added.iter().all(is_result)) {
            log(&format!(
                "task {} has no checkpoint; removing the files of its last run",
                task.name
            ));
            earlier.found.remove_added(slot)?;
        }
        Ok(())
    }
}

/// Puts both notes on disk. This is done just after a task has started, so that it need not wait.
pub fn flush(slot: &Slot) {
    for path in [slot.work(JOB_FILE), slot.work(TASK_FILE), slot.work_folder()] {
        let _ = sys::flush_one(&path);
    }
}

fn load<T: DeserializeOwned>(slot: &Slot, name: &str) -> Option<T> {
    let path = slot.work(name);
    serde_json::from_slice(&attempt("read", &path, || plain::read(&path)).ok()?).ok()
}

fn save(slot: &Slot, name: &str, note: &impl Serialize) -> io::Result<()> {
    write_atomic(&slot.work(name), &serde_json::to_vec(note)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_notes_of_the_first_format_are_read() {
        let fixtures =
            std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures");
        let read = |name| fs::read(fixtures.join("format-3/slot").join(name)).unwrap();
        let job: JobBeginning = serde_json::from_slice(&read(JOB_FILE)).unwrap();
        let task: TaskBeginning = serde_json::from_slice(&read(TASK_FILE)).unwrap();
        assert_eq!((job.damages, task.task.as_str()), (0, "work"));
    }
}
