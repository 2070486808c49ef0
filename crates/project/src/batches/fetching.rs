//! `batch fetch`.

use std::collections::HashMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use boincpack_jobs::{ResultFolder, ResultRow};
use boincpack_pack::Digest;
use boincpack_server::protocol::{
    BatchStatus, JobFile, JobState, JobStatus, Request, SERVE, copy_and_describe, read_line,
    read_lines, write_line,
};
use boincpack_support::decoding::is_taken;
use boincpack_support::text::printable;
use rayon::prelude::*;
use serde::Serialize;

use super::RUN;
use crate::Project;

/// What `fetch` has done.
#[derive(Serialize)]
pub struct Fetch {
    /// How many jobs' outputs it has copied.
    pub fetched: usize,
    /// How many it has found in the folder already.
    pub fetched_before: usize,
    /// Why any others are not there.
    pub faults: Vec<String>,
    /// The batch as it is now.
    pub batch: BatchStatus,
}

/// A job that has succeeded, and where each of its outputs belongs.
struct Wanted<'a> {
    number: usize,
    job: &'a JobStatus,
    outputs: Vec<(&'a JobFile, PathBuf)>,
}

impl Wanted<'_> {
    /// Whether the folder has it all. A file with other bytes may be the user's work, so it stays.
    fn is_there(&self) -> Result<bool> {
        let mut is_whole = true;
        for (output, path) in &self.outputs {
            is_whole &= is_taken(path);
            anyhow::ensure!(
                !is_taken(path) || path.is_file() && Digest::of_file(path)? == output.sha256,
                "{} is not what the project has, and stays; move it away to fetch that",
                path.display()
            );
        }
        Ok(is_whole)
    }

    /// The project may delete its own copy once it hears of ours.
    fn flush(&self) -> io::Result<()> {
        for (_, path) in self.outputs.iter().filter(|_| cfg!(unix)) {
            path.ancestors()
                .take(4)
                .filter(|path| path.exists())
                .try_for_each(|path| fs_err::File::open(path)?.sync_all())?;
        }
        Ok(())
    }
}

impl Project<'_> {
    /// Brings the folder `out` up to date with a batch's results.
    pub fn fetch_batch(&self, name: &str, out: &Path) -> Result<Fetch> {
        // A name is free again once its batch is removed.
        let folder = ResultFolder::open(out, &format!("{name} ({})", self.batch_status(name)?.id))?;
        let mut jobs = self.list_jobs(name)?;
        let subfolders = subfolders(&folder, &jobs);

        self.reporter.step("Checking the results that are here", 0);
        let looks = jobs.par_iter().enumerate().filter_map(|(number, job)| {
            let JobState::Succeeded(success) = &job.state else { return None };
            let outputs = success
                .outputs
                .iter()
                .map(|output| Ok((output, folder.place(&subfolders[number], &output.name)?)));
            let wanted =
                outputs.collect::<Result<_>>().map(|outputs| Wanted { number, job, outputs });
            Some(wanted.and_then(|wanted| Ok((wanted.is_there()?, wanted))))
        });
        let (mut here, mut new, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        for look in looks.collect::<Vec<_>>() {
            match look {
                Ok((true, wanted)) => here.push(wanted),
                Ok((false, wanted)) => new.push(wanted),
                Err(error) => faults.push(printable(&format!("{error:#}"))),
            }
        }
        let fetched_before = here.len();
        let damaged = self.download(name, &new, &folder)?;
        let (spoilt, new): (Vec<_>, Vec<_>) =
            new.into_iter().partition(|wanted| damaged.binary_search(&wanted.number).is_ok());
        faults.extend(spoilt.iter().map(|wanted| {
            format!(
                "the outputs of `{}` are missing or damaged on the server. Put them back; if they were never fetched, `batch retry` computes them anew",
                printable(&wanted.job.name)
            )
        }));
        let fetched = new.len();

        here.retain(|wanted| !wanted.job.is_fetched);
        here.extend(new);
        if !here.is_empty() {
            here.par_iter().try_for_each(Wanted::flush)?;
            self.ask::<()>(
                None,
                &Request::Fetched(
                    name.to_owned(),
                    here.iter().map(|wanted| wanted.number).collect(),
                ),
            )?;
        }
        for number in damaged {
            jobs[number].state = JobState::Failed("its outputs have arrived damaged".to_owned());
        }
        folder.write_table(jobs.into_iter().zip(subfolders).map(row))?;
        Ok(Fetch { fetched, fetched_before, faults, batch: self.batch_status(name)? })
    }

    fn list_jobs(&self, name: &str) -> Result<Vec<JobStatus>> {
        let request = Request::List(name.to_owned());
        self.shell.stream(
            RUN,
            &[SERVE],
            |stdin| write_line(stdin, &request),
            |lines| Ok(read_lines(lines)?),
        )
    }

    /// Gives the numbers of the jobs of which an output has not arrived whole.
    fn download(&self, name: &str, jobs: &[Wanted], folder: &ResultFolder) -> Result<Vec<usize>> {
        if jobs.is_empty() {
            return Ok(Vec::new());
        }
        let sizes = jobs.iter().flat_map(|job| &job.outputs).map(|(output, _)| output.size);
        self.reporter.step("Copying results from the project", sizes.sum());
        let request = Request::Send(name.to_owned(), jobs.iter().map(|job| job.number).collect());
        self.shell.stream(
            RUN,
            &[SERVE],
            |stdin| write_line(stdin, &request),
            |from| {
                let mut damaged = Vec::new();
                for job in jobs {
                    let mut is_whole = true;
                    for (number, (output, _)) in job.outputs.iter().enumerate() {
                        let size: Option<u64> = read_line(from)?
                            .context("the connection has ended early; fetch again")?;
                        let mut bytes = Read::take(&mut *from, size.unwrap_or(0));
                        let arrived = copy_and_describe(
                            &output.name,
                            &mut bytes,
                            &mut folder.begin_file(number)?,
                        )?;
                        self.reporter.advance(output.size);
                        is_whole &= size.is_some() && arrived == **output;
                    }
                    // All or none, or the outputs of a retry would stand beside some of these.
                    match is_whole {
                        true => {
                            job.outputs.iter().enumerate().try_for_each(|(number, (_, path))| {
                                folder.finish_file(number, path)
                            })?
                        }
                        false => damaged.push(job.number),
                    }
                }
                Ok(damaged)
            },
        )
    }
}

/// Each step of a chain has a folder within its chain's.
fn subfolders(folder: &ResultFolder, jobs: &[JobStatus]) -> Vec<String> {
    let names = || jobs.iter().filter(|job| job.step <= 1).map(|job| job.name.as_str());
    let by_name: HashMap<&str, String> = names().zip(folder.subfolders(names())).collect();
    let subfolder = |job: &JobStatus| match (
        by_name.get(job.name.as_str()).cloned().unwrap_or_default(),
        job.step,
    ) {
        (own, 0) => own,
        (chain, step) => format!("{chain}/step-{step:03}"),
    };
    jobs.iter().map(subfolder).collect()
}

fn row((job, folder): (JobStatus, String)) -> ResultRow {
    let row = ResultRow { job: job.name, step: job.step, ..ResultRow::default() };
    match job.state {
        JobState::Unsubmitted => ResultRow { state: "unsubmitted", ..row },
        JobState::Waiting => ResultRow { state: "waiting", ..row },
        JobState::Running => ResultRow { state: "running", ..row },
        JobState::Cancelled => ResultRow { state: "cancelled", ..row },
        JobState::Failed(cause) => ResultRow { state: "failed", cause, ..row },
        JobState::Succeeded(success) => {
            let seconds = format!("{:.1}", success.seconds);
            let origin = [
                success.version.to_string(),
                success.platform,
                success.plan_class,
                success.host.to_string(),
                seconds,
            ];
            ResultRow { state: "succeeded", origin, folder, ..row }
        }
    }
}
