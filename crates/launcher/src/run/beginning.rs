//! How things stood when the job began and when its current task did, so that either can start over.

use std::{fs, io};

use boincpack_boinc::job::JobTask;
use boincpack_pack::Job;
use boincpack_support::files::{attempt, unless_missing, write_atomic};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::carried;
use super::slot::Slot;
use super::slot_listing::SlotListing;
use crate::install::remove;
use crate::{plain, sys};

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

    /// An output or checkpoint that is there already, and is no input, is left from something else and goes.
    pub fn note<'a>(
        slot: &Slot,
        job: &'a Job,
        steps: impl Iterator<Item = &'a JobTask>,
        damages: u64,
        tier: Option<String>,
    ) -> io::Result<Self> {
        let streams = job.tasks.iter().filter_map(|task| task.stdout.as_ref());
        let outputs = job.outputs.iter().chain(streams).map(|name| name.as_str());
        let checkpoints = steps.filter_map(|step| step.checkpoint_filename.as_deref());
        let is_input =
            |name: &str| job.inputs.iter().any(|input| input.as_str().eq_ignore_ascii_case(name));
        for name in outputs.chain(checkpoints).filter(|name| !is_input(name)) {
            let path = slot.file(name);
            // A checkpoint may be a folder that holds inputs.
            if !path.is_dir() {
                attempt("remove", &path, || remove(&path))?;
            }
        }
        carried::keep_or_restore(slot, job)?;
        let beginning = Self { format: FORMAT, damages, tier, found: SlotListing::take(slot)? };
        save(slot, JOB_FILE, &beginning).map(|()| beginning)
    }

    /// Removes all that the job has made.
    pub fn restore_slot(&self, slot: &Slot) -> io::Result<()> {
        self.found.remove_added(slot)?;
        let compiled = slot.work(Slot::COMPILED_FOLDER);
        attempt("remove", &compiled, || remove(&compiled))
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
    pub found: SlotListing,
}

impl TaskBeginning {
    /// `None` if `task` has not begun.
    pub fn load(slot: &Slot, task: &str) -> Option<Self> {
        load::<Self>(slot, TASK_FILE).filter(|beginning| beginning.task == task)
    }

    pub fn note(slot: &Slot, task: &str) -> io::Result<()> {
        let found = SlotListing::take(slot)?;
        save(slot, TASK_FILE, &Self { format: FORMAT, task: task.to_owned(), found })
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
