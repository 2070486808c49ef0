//! Collected outputs. They lie where BOINC's own assimilator for batches would put them.

use std::collections::BTreeSet;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boincpack_pack::Digest;

use crate::batch::{Attempt, Batch, Event, Outcome};
use crate::inputs;
use crate::project::{Project, now};
use crate::protocol::{JobFile, JobState, write_line};
use crate::states::{JobHistory, histories};

pub const RESULTS: &str = "results";

pub fn folder(project: &Project, batch: u64) -> PathBuf {
    project.root.join(RESULTS).join(batch.to_string())
}

pub fn file_name(workunit: &str, output: &str) -> String {
    format!("{workunit}__file_{}", output.replace('/', "%2F"))
}

/// Where a job that has succeeded has each of its outputs.
pub fn outputs<'a>(
    project: &Project,
    batch: &Batch,
    job: usize,
    history: &'a JobHistory,
) -> Option<Vec<(&'a JobFile, PathBuf)>> {
    let JobState::Succeeded(success) = &history.state else { return None };
    let workunit = batch.workunit(Attempt { job, number: history.attempt? });
    let path =
        |output: &JobFile| folder(project, batch.id).join(file_name(&workunit, &output.name));
    Some(success.outputs.iter().map(|output| (output, path(output))).collect())
}

/// A copy that is missing may only be on a disk that is away, so nothing is recorded of it here.
pub fn send(project: &Project, batch: &Batch, numbers: &[usize], to: &mut dyn Write) -> Result<()> {
    let histories = histories(project, batch, &batch.jobs()?)?;
    for &job in numbers {
        let outputs = histories.get(job).and_then(|history| outputs(project, batch, job, history));
        for (_, path) in outputs.context("a job's result has been lost meanwhile; fetch again")? {
            if !fs_err::exists(&path)? {
                write_line(to, &None::<u64>)?;
                continue;
            }
            let file = fs_err::File::open(&path)?;
            let size = file.metadata()?.len();
            write_line(to, &size)?;
            let sent = std::io::copy(&mut file.take(size), to)?;
            ensure!(sent == size, "{} has just changed; fetch again", path.display());
        }
    }
    Ok(())
}

/// Counts a job as failed if it was never fetched, and the project's copy of an output is missing or
/// damaged. But a step that another has started from stays, as a new run of it may give other bytes.
pub fn give_up_damaged(project: &Project, batch: &Batch) -> Result<()> {
    let jobs = batch.jobs()?;
    let histories = histories(project, batch, &jobs)?;
    let begun = jobs.iter().zip(&histories).filter(|(_, history)| history.attempt.is_some());
    let followed = BTreeSet::from_iter(begun.filter_map(|(job, _)| job.after));
    for (job, history) in histories.iter().enumerate().filter(|(_, history)| !history.is_fetched) {
        for (output, path) in outputs(project, batch, job, history).into_iter().flatten() {
            let is_whole =
                |path: &Path| Digest::of_file(path).is_ok_and(|found| found == output.sha256);
            let as_input = inputs::path(project, output.sha256);
            if is_whole(&path) || is_whole(&as_input) && fs_err::copy(as_input, &path).is_ok() {
                continue;
            }
            if !followed.contains(&job) {
                record_loss(batch, job, history, &output.name)?;
            }
        }
    }
    Ok(())
}

pub fn record_loss(batch: &Batch, job: usize, history: &JobHistory, output: &str) -> Result<()> {
    let attempt = Attempt { job, number: history.attempt.unwrap_or(0) };
    let outcome = Outcome::Lost(format!("the server's copy of {output} is missing or damaged"));
    batch.record(&Event::Ended { attempt, time: now(), outcome })
}
