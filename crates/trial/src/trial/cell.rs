//! Deciding whether a cell can be tried, and running its job.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use boincpack_boinc::job;
use boincpack_cache::Builder;
use boincpack_checks::python::Scripts;
use boincpack_classes::{Host, hosts};
use boincpack_launcher::events::EVENTS_FILE;
use boincpack_launcher::install::InstallStore;
use boincpack_model::{Cell, Finding, FindingKind, Manifest};
use boincpack_pack::{Job, Root};
use boincpack_recipe::RECIPE_FILE;
use boincpack_release::read_manifest;
use boincpack_support::files::unless_missing;
use boincpack_support::text::{last_lines, listed};

use super::borrowed::BorrowedPrograms;
use super::{evidence, judge, unread};
use crate::stand_in::{StandInHost, StandInSlot};
use crate::trial::records::LauncherRecords;
use crate::trial::usage::UsageSampler;
use crate::wine::Wine;
use crate::{Offer, TrialReport, TrialReports, TrialWorkunit, scheduling};

const POLL: Duration = Duration::from_millis(250);

/// Tries each cell of a release, by name, with `given` in the place of some sample inputs.
pub fn run_trials(
    builder: Builder,
    release: &Path,
    given: &[(String, PathBuf)],
) -> Result<TrialReports> {
    let manifest = read_manifest(release)?;
    let mut reports = BTreeMap::new();
    for cells in manifest.cells_by_platform() {
        // A platform's tiers share one install.
        let host = builder.cache.scratch()?;
        // Of its groups, only the builder's own could run on the builder's card.
        let likely_host = Host::up_to_date(scheduling::likely_card(cells));
        let runnable = cells.iter().filter_map(|cell| hosts::best_that_runs([cell], &likely_host));
        for name in runnable.flat_map(Cell::names_by_tier) {
            let trial = CellTrial {
                builder,
                manifest: &manifest,
                offer: Offer::open(release, &name)?,
                host: host.path(),
            };
            let mut report =
                trial.judge_cell(given).with_context(|| format!("cannot try {name}"))?;
            report.findings = manifest.waivers.apply(report.findings);
            reports.insert(name, report);
        }
    }
    Ok(reports)
}

struct JobFailure {
    cause: String,
    fix: &'static str,
}

struct CellTrial<'a> {
    builder: Builder<'a>,
    manifest: &'a Manifest,
    offer: Offer,
    host: &'a Path,
}

impl CellTrial<'_> {
    fn judge_cell(&self, given: &[(String, PathBuf)]) -> Result<TrialReport> {
        let workunit = self.offer.workunit(given);
        let workunit = if given.is_empty() { workunit } else { Ok(workunit?) };
        let mut findings = match &workunit {
            Ok(workunit) if !given.is_empty() => self.read_scripts(workunit)?,
            _ => Vec::new(),
        };
        let skipped = |why: &str, fix: &str| {
            FindingKind::Trial.warning(
                RECIPE_FILE,
                format!("the trial run was skipped: {why}"),
                fix,
            )
        };
        let needs_wine = self.offer.cell.os.needs_wine();
        match workunit {
            _ if findings.iter().any(Finding::is_error) => {}
            _ if given.is_empty() && self.manifest.waivers.covers_all(FindingKind::Trial) => {
                findings.push(skipped("it is waived", "remove the waiver"));
            }
            _ if !cfg!(all(target_os = "linux", target_arch = "x86_64")) => {
                findings.push(skipped("it needs x86-64 Linux", "build there"));
            }
            _ if needs_wine && !crate::is_installed("wine") => {
                findings.push(skipped("Wine is not installed", "install wine and wine64"));
            }
            // Wine passes no card on.
            _ if scheduling::own_card()
                .filter(|_| !needs_wine)
                .is_some_and(|card| !Host::up_to_date(card).fits(self.offer.cell.runs_on())) =>
            {
                findings.push(skipped(
                    "the builder's card is not one for this cell",
                    "build on another machine",
                ));
            }
            Err(_) => {
                let lacking = listed(self.offer.partial_workunit(given)?.1);
                findings.push(skipped(
                    &format!("[workunit] inputs names {lacking}, which the sample folder lacks"),
                    "put a small one there, or correct the name under [workunit] inputs",
                ))
            }
            Ok(workunit) => {
                let wine = needs_wine.then(|| Wine::prepare(self.builder)).transpose()?;
                let mut report =
                    self.run_job(StandInHost { data_dir: self.host.to_owned(), wine }, workunit)?;
                report.findings.extend(findings);
                return Ok(report);
            }
        }
        Ok(TrialReport { findings, ..TrialReport::default() })
    }

    /// A batch's own scripts, which the release's checks have not seen.
    fn read_scripts(&self, workunit: &TrialWorkunit) -> Result<Vec<Finding>> {
        let (version, Some(path)) = (&self.offer.version, &self.offer.cell.python) else {
            return Ok(Vec::new());
        };
        let scripts = workunit.inputs.iter().filter(|(name, _)| name.ends_with(".py"));
        let sources = scripts.map(|(name, file)| Ok((Root::Slot.join(name), fs_err::read(file)?)));
        let sources = sources.collect::<Result<_>>()?;
        let shipped = version.paths()?;
        let job = &version.index.job;
        Scripts { path, os: self.offer.cell.os, job, shipped, sources, listed: &[] }
            .check(self.builder, None)
    }

    fn run_job(&self, host: StandInHost, workunit: TrialWorkunit) -> Result<TrialReport> {
        self.builder.reporter.step(&format!("Trying {}", self.offer.name()), 0);
        host.download(&self.offer)?;
        let workunit =
            TrialWorkunit { arguments: self.manifest.trial.arguments.clone(), ..workunit };
        let mut slot = host.slot(0, &self.offer, &workunit)?;
        let stand_ins = self.builder.cache.scratch()?;
        // Under Wine, a job cannot reach the builder's programs.
        let borrowed =
            host.wine.is_none().then(|| BorrowedPrograms::watch(stand_ins.path())).transpose()?;
        if let Some(borrowed) = &borrowed {
            slot.variables.push(borrowed.variable());
        }
        fs_err::write(slot.folder.join(EVENTS_FILE), "")?;
        let files_before = evidence::files_in(&slot.folder);
        let mut sampler = UsageSampler::new(&slot.folder)?;
        let failure = self.watch(&slot, &mut sampler)?;
        let borrowed = borrowed.and_then(|borrowed| borrowed.finding(&sampler.outside_programs));
        let log = slot.stderr();
        let tasks = sampler.finish();
        let needs_gpu = self.offer.cell.needs.accelerator.is_gpu();
        // Wine passes no card on.
        let card = scheduling::own_card().filter(|_| needs_gpu && host.wine.is_none());
        let mut report = TrialReport { was_tried: true, needs_gpu, card, ..TrialReport::default() };
        let gap = log.lines().find(|line| line.contains("unimplemented function"));
        let records = LauncherRecords::of(&slot);
        if !records.changed_paths.is_empty() {
            report.findings = judge::install_writes(&records.changed_paths);
        } else if let Some(gap) = gap.filter(|_| failure.is_some() && host.wine.is_some()) {
            let cause = format!("the trial run was cut short by a gap in Wine: {gap}");
            report.findings.push(FindingKind::Trial.warning(
                RECIPE_FILE,
                cause,
                "use a newer Wine, or try it on Windows",
            ));
            report.was_tried = false;
        } else if let Some(JobFailure { cause, fix }) = failure {
            let written = evidence::what_was_written(
                &slot.folder,
                &files_before,
                &self.manifest.workunit.outputs,
            );
            let written = written.map_or(String::new(), |sentence| sentence + " ");
            let cause =
                format!("{cause}. {written}Its log ends:\n{}", last_lines(log.as_bytes(), 25));
            report.kept_slot = Some(evidence::keep(&slot.folder, self.builder.cache)?);
            report.findings.push(FindingKind::Trial.error(RECIPE_FILE, cause, fix));
        } else {
            let is_shortened = self.manifest.trial.is_shortened || records.has_reached_time_limit;
            report.findings = judge::outputs(self.manifest, &slot.folder);
            report.findings.extend(judge::usage(
                self.manifest,
                &self.offer.cell,
                self.offer.tier.as_ref(),
                &tasks,
            ));
            report.findings.extend(borrowed);
            report.findings.extend(self.unwritten_files(&slot.folder, &files_before)?);
            report.suggestion = judge::suggestion(&tasks, is_shortened);
            report.tasks = tasks;
            let environment = &InstallStore::names(&self.offer.version.index)[&Root::Env];
            report.unread =
                unread::largest(&InstallStore::new(&host.project_dir()).root(environment));
        }
        unless_missing(fs_err::remove_dir_all(&slot.folder))?;
        Ok(report)
    }

    /// A checkpoint or progress file that is misnamed in the recipe would otherwise go unnoticed.
    fn unwritten_files(&self, slot: &Path, before: &BTreeSet<String>) -> Result<Vec<Finding>> {
        let version = &self.offer.version;
        let Some(file) = version.files.iter().find(|file| file.logical_name == job::LOGICAL_NAME)
        else {
            return Ok(Vec::new());
        };
        let tasks = job::parse(&fs_err::read(version.folder.join(&file.physical_name))?);
        let mut named = BTreeSet::new();
        for task in tasks.map_err(anyhow::Error::msg)? {
            named.extend(task.checkpoint_filename.map(|name| ("checkpoint", name)));
            named.extend(task.fraction_done_filename.map(|name| ("fraction_done", name)));
        }
        named.retain(|(_, name)| name != Job::PROGRESS_FILE);
        let mut others = &evidence::files_in(slot) - before;
        others.retain(|name| {
            let is_named = named.iter().any(|(_, own)| own == name);
            !is_named && !name.starts_with('$') && !self.manifest.workunit.outputs.contains(name)
        });
        // A job that wrote nothing else may just have been too short for a checkpoint.
        named.retain(|(_, name)| !others.is_empty() && !slot.join(name).exists());
        let others = listed(others.iter().take(5));
        let warnings = named.into_iter().map(|(key, name)| {
            FindingKind::Progress.warning(
                RECIPE_FILE,
                format!("the job left no {name}, which is a task's `{key}`; it did write {others}"),
                format!("set `{key}` to the file that the task writes, unless the sample is too short for that"),
            )
        });
        Ok(warnings.collect())
    }

    /// Runs the job to its end.
    fn watch(&self, slot: &StandInSlot, sampler: &mut UsageSampler) -> Result<Option<JobFailure>> {
        /// Installing is not the job's doing, and has a limit of its own.
        const LONGEST_INSTALL: f64 = 3600.0;
        let limit = self.manifest.trial.time_limit;
        let started = Instant::now();
        let mut task = slot.start()?;
        let status = loop {
            let exit = task.poll()?;
            sampler.sample(
                &LauncherRecords::of(slot).started_tasks,
                task.reports.last().map(|report| report.fraction_done),
            );
            if let Some(status) = exit {
                break status;
            }
            if sampler.task_seconds() > limit
                || started.elapsed().as_secs_f64() > limit + LONGEST_INSTALL
            {
                let fix = "shorten it with [check] arguments or smaller samples, or raise [check] time_limit";
                return Ok(Some(JobFailure {
                    cause: format!("the job had not finished after {limit} s"),
                    fix,
                }));
            }
            std::thread::sleep(POLL);
        };
        Ok(match slot.postponement() {
            Some(reason) => Some(JobFailure {
                cause: format!("the job was postponed: {reason}"),
                fix: match reason.contains("slot directory lock") {
                    true => {
                        "if the task's program is linked with BOINC's API, give it boinc_api = true"
                    }
                    false => "mend that on the builder",
                },
            }),
            None if slot.has_succeeded(status) => None,
            None => Some(JobFailure {
                cause: format!("the job failed with exit status {status}"),
                fix: "mend what the log shows",
            }),
        })
    }
}
