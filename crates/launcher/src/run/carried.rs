//! Inputs that are also outputs, as a chain's state may be. The job writes over them, so their
//! first bytes are kept for a run that must start over.

use std::{fs, io};

use boincpack_pack::Job;
use boincpack_support::files::{attempt, write_durable};

use super::slot::Slot;
use super::slot_files::copy;
use crate::install::remove;

const FOLDER: &str = "carried";

pub fn is_carried(job: &Job, name: &str) -> bool {
    [&job.inputs, &job.outputs].iter().all(|names| names.iter().any(|own| own.as_str() == name))
}

/// Keeps them as the job first begins, and puts them back whenever it begins again.
pub fn keep_or_restore(slot: &Slot, job: &Job) -> io::Result<()> {
    let names = Vec::from_iter(job.inputs.iter().filter(|name| is_carried(job, name.as_str())));
    if names.is_empty() {
        return Ok(());
    }
    let folder = slot.work(FOLDER);
    let all_kept = folder.join("complete");
    let has_begun = all_kept.exists();
    fs::create_dir_all(&folder)?;
    for (number, name) in names.into_iter().enumerate() {
        let (input, original) = (slot.file(name.as_str()), folder.join(number.to_string()));
        match has_begun {
            false if input.exists() => copy(&input, &original)?,
            false => {}
            true if original.exists() => copy(&original, &input)?,
            true => attempt("remove", &input, || remove(&input))?,
        }
    }
    write_durable(&all_kept, b"")
}
