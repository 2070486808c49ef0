//! `batch submit`, `batch retry` and `batch resume`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::{self, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::slot::ARGUMENTS_FILE;
use boincpack_jobs::{Job, MOST_JOBS, read_jobs};
use boincpack_model::Manifest;
use boincpack_pack::Digest;
use boincpack_server::protocol::{
    self, App, JobFile, Request, Selection, Started, TestedCell, copy_and_describe, write_line,
};
use boincpack_support::spelling::suggest;
use boincpack_support::text::printable;
use rayon::prelude::*;
use serde::Serialize;

use super::BatchReport;
use crate::daemons::{ASSIMILATOR, VALIDATOR};
use crate::offered::sent;
use crate::set_up::ONE_RESULT_PER_USER;
use crate::{Project, Risk};

/// What `submit`, `retry` or `resume` has done.
#[derive(Serialize)]
pub struct Submission {
    /// How many jobs it has sent.
    pub submitted: usize,
    /// How many of the jobs that it was given had been sent before.
    pub submitted_before: usize,
    /// How many files it has copied to the project.
    pub uploaded_files: usize,
    /// Their bytes.
    pub uploaded_bytes: u64,
    /// For how many jobs it has raised each limit, by the recipe's key.
    pub raised: BTreeMap<String, usize>,
    /// The batch as it is now.
    pub batch: BatchReport,
}

/// How jobs are sent.
#[derive(Clone, Copy, Default)]
pub struct SubmitOptions<'a> {
    /// What each job gets before its own arguments.
    pub arguments: &'a [String],
    /// How many steps each job has, or 0 if they are no chains.
    pub steps: u32,
    /// Whether the batch need not prove itself first.
    pub is_all_at_once: bool,
    /// The risks to run.
    pub allowed: &'a [Risk],
}

impl Project<'_> {
    /// Adds the jobs in the folder or table `place` to the batch `name`.
    pub fn submit(
        &self,
        place: &Path,
        app: &str,
        name: &str,
        options: SubmitOptions,
    ) -> Result<Submission> {
        ensure!(
            !name.trim().is_empty() && name.len() <= 200,
            "give the batch a name of at most 200 bytes"
        );
        let app = self.app_for_jobs(app, options.allowed)?;
        ensure!(
            options.steps == 0 || !app.templates.chain.is_empty(),
            "{} does not say which output becomes which input; add [workunit] chain and publish. \
             If --steps is an argument for the jobs, put it after `--`",
            app.name
        );
        let written = read_jobs(place, &app.templates, options.arguments, self.reporter)?;
        ensure!(
            written.len().saturating_mul(options.steps as usize) <= MOST_JOBS,
            "these chains have more than {MOST_JOBS} steps in all; divide them into batches"
        );
        self.send(&written, app, name, options, Vec::new())
    }

    /// With `tested` cells, the batch is a test.
    pub(super) fn send(
        &self,
        written: &[Job],
        app: App,
        name: &str,
        options: SubmitOptions,
        tested: Vec<TestedCell>,
    ) -> Result<Submission> {
        let SubmitOptions { steps, is_all_at_once, .. } = options;
        ensure!(
            app.takes_arguments || written.iter().all(|job| job.arguments.is_empty()),
            "{} has a version from an earlier boincpack, which would ignore these jobs' arguments; release it again, and publish with --retire",
            app.name
        );
        self.reporter.step("Reading the inputs", 0);
        let jobs: Vec<protocol::Job> = written.par_iter().map(described).collect::<Result<_>>()?;

        self.reporter.step("Listing the jobs in the project", 0);
        let batch = || name.to_owned();
        let open =
            Request::Open { batch: batch(), app: app.clone(), count: jobs.len(), steps, tested };
        let numbers: Vec<usize> =
            self.ask_with(Some(&self.shell.lock(self.reporter)?), &open, |stdin| {
                jobs.iter().try_for_each(|job| write_line(stdin, job))
            })?;

        // This may take hours, so the project is not locked meanwhile.
        let mut lacking: HashSet<Digest> =
            self.ask(None, &Request::Lacking(batch(), numbers.clone()))?;
        let inputs = written
            .iter()
            .zip(&jobs)
            .flat_map(|(source, job)| job.inputs.iter().map(move |input| (source, input)));
        let uploads = Vec::from_iter(inputs.filter(|(_, input)| lacking.remove(&input.sha256)));
        let uploaded_bytes = uploads.iter().map(|(_, input)| input.size).sum();
        self.reporter.step("Copying inputs to the project", uploaded_bytes);
        self.ask_with::<()>(None, &Request::Upload(batch()), |stdin| {
            uploads.iter().try_for_each(|(source, input)| self.upload(source, input, stdin))
        })?;

        self.reporter.step("Making workunits", 0);
        let lock = self.shell.lock(self.reporter)?;
        // A release may have come meanwhile.
        let app = self.offered_app(&app.name)?.0;
        let start =
            Request::Start { batch: batch(), app, jobs: Selection::New(numbers), is_all_at_once };
        let Started { jobs: submitted, raised } = self.ask(Some(&lock), &start)?;
        drop(lock);
        Ok(Submission {
            submitted,
            submitted_before: jobs.len().saturating_sub(submitted),
            uploaded_files: uploads.len(),
            uploaded_bytes,
            raised,
            batch: self.batches(Some(name))?.remove(0),
        })
    }

    /// Sends jobs again, with the newest release's limits and rules.
    pub fn resend(
        &self,
        name: &str,
        jobs: Selection,
        options: SubmitOptions,
    ) -> Result<Submission> {
        let lock = self.shell.lock(self.reporter)?;
        let app = self.app_for_jobs(&self.batch_status(name)?.app, options.allowed)?;
        let start = Request::Start {
            batch: name.to_owned(),
            app,
            jobs,
            is_all_at_once: options.is_all_at_once,
        };
        let Started { jobs: submitted, raised } = self.ask(Some(&lock), &start)?;
        drop(lock);
        let batch = self.batches(Some(name))?.remove(0);
        Ok(Submission {
            submitted,
            submitted_before: 0,
            uploaded_files: 0,
            uploaded_bytes: 0,
            raised,
            batch,
        })
    }

    fn upload(&self, job: &Job, input: &JobFile, to: &mut dyn Write) -> io::Result<()> {
        write_line(to, input)?;
        let sent = copy_and_describe(
            &input.name,
            &mut open_input(job, &input.name)?.take(input.size),
            to,
        )?;
        self.reporter.advance(input.size);
        let changed = || {
            let job = printable(&job.name);
            format!(
                "the {} of `{job}` has changed while it was sent; put it back, or run `batch remove` and submit again",
                input.name
            )
        };
        if sent == *input { Ok(()) } else { Err(io::Error::other(changed())) }
    }

    /// The releases of `app` that hosts get now, the newest last.
    pub(crate) fn offered_releases(&self, app: &str) -> Result<Vec<Manifest>> {
        let versions = self.versions_in_database()?;
        let numbers = BTreeSet::from_iter(
            sent(&versions).filter(|offered| offered.app == app).map(|offered| offered.version),
        );
        let releases = numbers.into_iter().map(|version| {
            let mut release = self.record(app, version)?.with_context(|| {
                format!(
                    "{app} {version} is not from `publish`, so its files are not known; retire it"
                )
            })?;
            let is_sent = |cell: &_| {
                sent(&versions)
                    .any(|offered| offered.is_same(&crate::AppVersion::of(&release, cell)))
            };
            release.cells =
                Vec::from_iter(release.cells.iter().filter(|cell| is_sent(cell)).cloned());
            Ok(release)
        });
        releases.collect()
    }

    /// Also gives its newest release.
    fn offered_app(&self, name: &str) -> Result<(App, Manifest)> {
        let mut older = self.offered_releases(name)?;
        let Some(newest) = older.pop() else {
            let records = self.records()?;
            let others = BTreeSet::from_iter(
                records.iter().map(|(app, _)| app.as_str()).filter(|app| *app != name),
            );
            let hint = if others.is_empty() {
                String::new()
            } else {
                format!(". {}", suggest(name, others))
            };
            bail!("the project offers no version of {}; publish one{hint}", printable(name));
        };
        let files = |release: &Manifest| {
            let workunit = &release.workunit;
            [&workunit.inputs, &workunit.outputs, &workunit.optional]
                .map(|names| BTreeSet::from_iter(names.clone()))
        };
        if let Some(stale) = older.iter().find(|release| files(release) != files(&newest)) {
            bail!(
                "{name} {} is still sent, and has other inputs or outputs than {}; run `retire`",
                stale.version,
                newest.version
            );
        }
        let takes_arguments = older.iter().chain([&newest]).all(Manifest::reads_arguments_file);
        Ok((
            App { name: name.to_owned(), templates: newest.workunit.clone(), takes_arguments },
            newest,
        ))
    }

    /// Refuses an app whose results could be wrong, or could not be fetched.
    pub(super) fn app_for_jobs(&self, name: &str, allowed: &[Risk]) -> Result<App> {
        let (app, release) = self.offered_app(name)?;
        if let Some(role) = self.daemons.missing(name).first() {
            bail!("config.xml starts no {} for {name}; run `publish --set-up`", role.name);
        }
        ensure!(
            self.daemons.has_pacer(),
            "config.xml starts no pacer, which lets a batch's jobs go; run `publish --set-up`"
        );
        let foreign = |role| self.daemons.with_role(role, name).find(|daemon| !daemon.is_ours());
        if let Some(assimilator) = foreign(&ASSIMILATOR) {
            bail!(
                "`{}` would take the results where `batch fetch` cannot find them; stop it, take it out of config.xml, and run `publish --set-up`",
                assimilator.command
            );
        }
        ensure!(
            app.templates.limits.real_quorum().is_none() || self.keeps_replicas_apart,
            "the project lets one volunteer compute every replica of a job, so the quorum would prove nothing; \
             run `publish --set-up`, which turns on {ONE_RESULT_PER_USER}"
        );
        let unaware = foreign(&VALIDATOR)
            .filter(|validator| validator.is_sample() || !app.templates.validation.is_empty());
        let unaware = unaware.map(|validator| {
            let cause = format!(
                "`{}` does not apply the recipe's rules, nor reject a NaN; stop it, take it out of config.xml, and run `publish --set-up`",
                validator.command
            );
            (Risk::BlindValidator, cause)
        });
        self.refuse(Vec::from_iter(self.daemons.blind_validator(&release).or(unaware)), allowed)?;
        Ok(app)
    }
}

fn open_input(job: &Job, name: &str) -> io::Result<Box<dyn Read>> {
    Ok(match job.inputs.iter().find(|(own, _)| own == name) {
        Some((_, path)) => Box::new(fs_err::File::open(path)?),
        None => Box::new(io::Cursor::new(job.arguments_file().unwrap_or_default())),
    })
}

fn described(job: &Job) -> Result<protocol::Job> {
    let names = job.inputs.iter().map(|(name, _)| name.as_str());
    let mut names =
        Vec::from_iter(names.chain((!job.arguments.is_empty()).then_some(ARGUMENTS_FILE)));
    names.sort();
    let mut inputs = Vec::with_capacity(names.len());
    for name in names {
        inputs.push(copy_and_describe(name, &mut open_input(job, name)?, &mut io::sink())?);
    }
    Ok(protocol::Job { name: job.name.clone(), inputs, size: job.size, step: 0, after: None })
}
