//! `batch try`: a batch's jobs on this machine's bare host, from one install.

use std::io::Write;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use boincpack_boinc::slot::ARGUMENTS_FILE;
use boincpack_cache::Builder;
use boincpack_jobs::{Job, ResultFolder, ResultRow, read_jobs};
use boincpack_model::Cell;
use boincpack_release::{check_cells, read_manifest};
use boincpack_support::spelling::suggest;
use boincpack_support::text::{counted, printable};
use boincpack_tools::{Forbidden, Sandbox};
use serde::Serialize;

use super::outputs::OutputJudge;
use super::run::TrialJob;
use crate::bare_host::TrialHost;
use crate::opencl::OWN_DEVICES;
use crate::{Offer, TrialWorkunit, scheduling};

/// Which jobs to run, and how.
pub struct BatchRequest<'a> {
    /// The release's folder.
    pub release: &'a Path,
    /// The name of a platform or cell. With none, the Linux one that suits this machine best.
    pub platform: Option<&'a str>,
    /// The folder or table of the jobs.
    pub jobs: &'a Path,
    /// What each job gets before its own arguments.
    pub arguments: &'a [String],
    /// The names of the jobs to run. With none, all.
    pub only: &'a [String],
    /// How many of those to run at most.
    pub first: Option<usize>,
    /// A new or empty folder for the outputs, if they are to be kept.
    pub out: Option<&'a Path>,
    /// In seconds, for each job.
    pub time_limit: f64,
    /// How many CPUs the jobs may use together.
    pub cpus: usize,
}

/// How one job has gone.
#[derive(Serialize)]
pub struct LocalResult {
    /// The user's own name for it.
    pub job: String,
    /// How long its tasks took.
    pub seconds: f64,
    /// Why it has failed, or why the server would reject its result.
    pub failure: Option<String>,
}

/// Runs the jobs side by side, and judges each result by the release's rules.
pub fn try_batch(builder: Builder, request: &BatchRequest) -> Result<Vec<LocalResult>> {
    let manifest = read_manifest(request.release)?;
    let jobs = chosen(
        read_jobs(request.jobs, &manifest.workunit, request.arguments, builder.reporter)?,
        request,
    )?;
    ensure!(
        manifest.reads_arguments_file() || jobs.iter().all(|job| job.arguments.is_empty()),
        "{} is from an earlier boincpack, and would ignore these jobs' arguments; release it again",
        request.release.display()
    );
    let has_card = scheduling::own_card().is_some();
    let order = |cell: &&Cell| {
        let accelerator = &cell.needs.accelerator;
        let has_device = OWN_DEVICES
            .iter()
            .any(|device| device.vendor.is_some() && device.vendor == accelerator.vendor());
        let has_its_card = if accelerator.cuda().is_some() { has_card } else { has_device };
        // With no card, OpenCL at least has a stand-in.
        (
            !cell.os.needs_wine(),
            has_its_card,
            !accelerator.is_gpu(),
            accelerator.cuda().is_some() == has_card,
            cell.needs.rank,
        )
    };
    let best = manifest
        .cells
        .iter()
        .reduce(|best, cell| if order(&cell) > order(&best) { cell } else { best });
    let offer = Offer::open(
        request.release,
        request.platform.or(best.map(|cell| cell.platform.as_str())).unwrap_or_default(),
    )?;
    check_cells(request.release, &manifest, std::slice::from_ref(&offer.cell), builder.reporter)?;
    if let Some(out) = request.out {
        let is_empty = std::fs::read_dir(out).map_or(true, |mut entries| entries.next().is_none());
        ensure!(is_empty, "{} is not empty; name a new folder for these results", out.display());
    }
    let results = request.out.map(|out| ResultFolder::open(out, "tried here")).transpose()?;
    let subfolders = results
        .as_ref()
        .map(|results| results.subfolders(jobs.iter().map(|job| job.name.as_str())));

    let host = TrialHost::new(builder, &offer, Sandbox::new(builder)?)?;
    if let Some(Forbidden(why)) = &host.forbidden {
        builder.reporter.note(&format!(
            "warning: the jobs run among the builder's own files, and not on a bare host ({why}); {}",
            Forbidden::HOW_TO_ALLOW
        ));
    }
    host.name_device(builder, &offer);
    // A task has a card to itself, and Wine's folder serves one sandbox at a time.
    let at_once = match offer.cell.os.needs_wine()
        || has_card && offer.card.is_some()
        || offer.device.is_some()
    {
        true => 1,
        false => (request.cpus / offer.cpus.ceil() as usize).clamp(1, jobs.len()),
    };
    builder.reporter.step(
        &format!("Running {} on {}, {at_once} at a time", counted(jobs.len(), "job"), offer.name()),
        0,
    );
    let queue = Mutex::new(jobs.iter().enumerate());
    let results = Mutex::new(results);
    let work = |slot: usize| {
        let runner =
            Runner { builder, host: &host, offer: &offer, slot, time_limit: request.time_limit };
        let next = || queue.lock().expect("no thread panics").next();
        let outcomes = std::iter::from_fn(next).map(|(number, job)| {
            let keep = |name: &str, path: &Path| match (
                &*results.lock().expect("no thread panics"),
                &subfolders,
            ) {
                (Some(results), Some(subfolders)) => {
                    std::io::copy(&mut fs_err::File::open(path)?, &mut results.begin_file(0)?)?;
                    Ok(results.finish_file(0, &results.place(&subfolders[number], name)?)?)
                }
                _ => Ok(()),
            };
            Ok((
                number,
                runner
                    .run(job, keep)
                    .with_context(|| format!("cannot run `{}`", printable(&job.name)))?,
            ))
        });
        outcomes.collect::<Result<Vec<_>>>()
    };
    let mut outcomes = std::thread::scope(|threads| {
        let workers = Vec::from_iter((0..at_once).map(|slot| threads.spawn(move || work(slot))));
        workers
            .into_iter()
            .map(|worker| worker.join().expect("no thread panics"))
            .collect::<Result<Vec<_>>>()
    })?
    .into_iter()
    .flatten()
    .collect::<Vec<_>>();
    outcomes.sort_by_key(|(number, _)| *number);
    let outcomes = Vec::from_iter(outcomes.into_iter().map(|(_, outcome)| outcome));
    if let Some((results, subfolders)) =
        results.into_inner().expect("no thread panics").zip(subfolders)
    {
        results.write_table(
            outcomes.iter().zip(subfolders).map(|(outcome, folder)| row(outcome, folder, &offer)),
        )?;
    }
    Ok(outcomes)
}

fn chosen(mut jobs: Vec<Job>, request: &BatchRequest) -> Result<Vec<Job>> {
    for name in request.only {
        let names = || jobs.iter().map(|job| job.name.as_str());
        ensure!(
            names().any(|own| own == name),
            "{} has no job `{name}`. {}",
            request.jobs.display(),
            suggest(name, names().take(50))
        );
    }
    jobs.retain(|job| request.only.is_empty() || request.only.contains(&job.name));
    jobs.truncate(request.first.unwrap_or(usize::MAX));
    Ok(jobs)
}

/// Runs one job after another in one slot.
struct Runner<'a> {
    builder: Builder<'a>,
    host: &'a TrialHost<'a>,
    offer: &'a Offer,
    slot: usize,
    time_limit: f64,
}

impl Runner<'_> {
    /// `keep` gets the name and path of each output of a valid result.
    fn run(&self, job: &Job, keep: impl Fn(&str, &Path) -> Result<()>) -> Result<LocalResult> {
        let Self { builder, host, offer, slot, time_limit } = *self;
        let mut workunit =
            TrialWorkunit { inputs: job.inputs.iter().cloned().collect(), arguments: Vec::new() };
        let scratch = builder.cache.scratch()?;
        if let Some(bytes) = job.arguments_file() {
            let path = scratch.path().join(ARGUMENTS_FILE);
            fs_err::File::create(&path)?.write_all(&bytes)?;
            workunit.inputs.insert(ARGUMENTS_FILE.to_owned(), path);
        }
        let run = TrialJob {
            host: &host.host,
            offer,
            workunit: &workunit,
            slot,
            time_limit,
            ends_with_failed_task: false,
        }
        .run()?;
        let folder = &run.slot.folder;
        let failure = match &run.failure {
            Some(failure) => Some(format!("{}. {}", failure.cause(), run.end_of_log())),
            None => OutputJudge::new(builder, &offer.templates)?
                .rejections(folder)
                .pop()
                .map(|finding| finding.cause),
        };
        for name in offer
            .templates
            .outputs
            .iter()
            .filter(|name| failure.is_none() && folder.join(name).is_file())
        {
            keep(name, &folder.join(name))?;
        }
        let seconds = run.courses.values().fold(0.0, |sum, course| sum + course.seconds);
        let verdict = if failure.is_some() { "FAILED" } else { "succeeded" };
        builder.reporter.note(&format!("{} {verdict} after {seconds:.1} s", printable(&job.name)));
        Ok(LocalResult { job: job.name.clone(), seconds, failure })
    }
}

fn row(outcome: &LocalResult, folder: String, offer: &Offer) -> ResultRow {
    let version = boincpack_boinc::Version::from_number(offer.version_number).to_string();
    let Cell { boinc_platform, plan_class, .. } = offer.cell.clone();
    let origin =
        [version, boinc_platform, plan_class, String::new(), format!("{:.1}", outcome.seconds)];
    let row = ResultRow { job: outcome.job.clone(), origin, ..ResultRow::default() };
    match outcome.failure.clone() {
        None => ResultRow { state: "succeeded", folder, ..row },
        Some(cause) => ResultRow { state: "failed", cause, ..row },
    }
}
