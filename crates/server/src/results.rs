//! Collected outputs. They lie where BOINC's own assimilator for batches would put them.

use std::io::{Read, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use crate::batch::{Attempt, Batch, Event, Outcome};
use crate::project::{Project, now};
use crate::protocol::{JobState, copy_and_describe, write_line};
use crate::states::histories;

pub const RESULTS: &str = "results";

pub fn folder(project: &Project, batch: u64) -> PathBuf {
    project.root.join(RESULTS).join(batch.to_string())
}

pub fn file_name(workunit: &str, output: &str) -> String {
    format!("{workunit}__file_{}", output.replace('/', "%2F"))
}

/// A job whose outputs turn out to be missing or damaged has failed, so that `retry` takes it.
pub fn send(project: &Project, batch: &Batch, numbers: &[usize], to: &mut dyn Write) -> Result<()> {
    let histories = histories(project, batch, batch.jobs()?.len())?;
    let folder = folder(project, batch.id);
    // All that is behind a link or a mount may be gone for a while.
    fs_err::metadata(project.root.join(RESULTS))?;
    for &job in numbers {
        let history = histories.get(job).context("the batch has no such job")?;
        let (JobState::Succeeded(success), Some(number)) = (&history.state, history.attempt) else {
            bail!("a job's result has been lost meanwhile; fetch again");
        };
        let attempt = Attempt { job, number };
        for output in &success.outputs {
            let path = folder.join(file_name(&batch.workunit(attempt), &output.name));
            let file = fs_err::exists(&path)?.then(|| fs_err::File::open(&path)).transpose()?;
            let size =
                file.as_ref().map(|file| file.metadata()).transpose()?.map(|found| found.len());
            write_line(to, &size)?;
            let sent = file
                .zip(size)
                .map(|(file, size)| copy_and_describe(&output.name, &mut file.take(size), to))
                .transpose()?;
            ensure!(
                sent.as_ref().map(|sent| sent.size) == size,
                "{} has just changed; fetch again",
                path.display()
            );
            if sent.as_ref() != Some(output) {
                let outcome = Outcome::Lost(format!(
                    "the server's copy of {} is missing or damaged",
                    output.name
                ));
                batch.record(&Event::Ended { attempt, time: now(), outcome })?;
            }
        }
    }
    Ok(())
}
