//! Deciding whether a cell can be tried, and running its job.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use boincpack_cache::Builder;
use boincpack_checks::python::Scripts;
use boincpack_classes::{Host, hosts};
use boincpack_launcher::install::InstallStore;
use boincpack_model::{Cell, Finding, FindingKind, Manifest, PlanClass};
use boincpack_pack::{Digest, Job, Root};
use boincpack_recipe::RECIPE_FILE;
use boincpack_release::read_manifest;
use boincpack_tools::{Forbidden, Sandbox};

use super::missed::{self, Missed};
use super::outputs::{OutputJudge, is_kept};
use super::run::{JobFailure, JobRun, TrialJob};
use super::unread::Reads;
use super::{evidence, judge, restart, trace};
use crate::bare_host::TrialHost;
use crate::opencl::TrialDevice;
use crate::{Offer, TrialReport, TrialReports, TrialWorkunit, scheduling};

/// Tries each cell of a release, by name, with `given` in the place of some sample inputs.
/// If `platforms` names any, only theirs are tried.
pub fn run_trials(
    builder: Builder,
    release: &Path,
    platforms: &[String],
    given: &[(String, PathBuf)],
) -> Result<TrialReports> {
    let manifest = read_manifest(release)?;
    let mut reports = BTreeMap::new();
    let is_wanted =
        |cells: &&[Cell]| platforms.is_empty() || platforms.contains(&cells[0].platform);
    for cells in manifest.cells_by_platform().filter(is_wanted) {
        // A platform's tiers share one install.
        let mut host = None;
        // Of its groups, only the builder's own could run on the builder's card.
        let likely_host = scheduling::likely_host(cells, scheduling::likely_card(cells));
        let runnable = cells.iter().filter_map(|cell| hosts::best_that_runs([cell], &likely_host));
        for name in runnable.flat_map(Cell::names_by_tier) {
            let trial =
                CellTrial { builder, manifest: &manifest, offer: Offer::open(release, &name)? };
            let mut report =
                trial.judge_cell(given, &mut host).with_context(|| format!("cannot try {name}"))?;
            report.findings = manifest.waivers.apply(report.findings);
            reports.insert(name, report);
            // Its device has one tier's memory.
            host.take_if(|host| host.host.device.is_some());
        }
    }
    if manifest.workunit.limits.real_quorum().is_some() {
        for (cell, finding) in
            OutputJudge::new(builder, &manifest.workunit)?.disagreements(&reports)?
        {
            reports.entry(cell).or_default().findings.extend(manifest.waivers.apply(vec![finding]));
        }
    }
    Ok(reports)
}

struct CellTrial<'a> {
    builder: Builder<'a>,
    manifest: &'a Manifest,
    offer: Offer,
}

impl<'a> CellTrial<'a> {
    /// `host` is set up once a job is to run on it.
    fn judge_cell(
        &self,
        given: &[(String, PathBuf)],
        host: &mut Option<TrialHost<'a>>,
    ) -> Result<TrialReport> {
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
                .filter(|_| !needs_wine && self.offer.card.is_some())
                .is_some_and(|card| !Host::up_to_date(card).fits(self.offer.cell.runs_on())) =>
            {
                findings.push(skipped(
                    "the builder's card is not one for this cell",
                    "build on another machine",
                ));
            }
            Err(no_sample) => findings.push(FindingKind::Trial.error(
                RECIPE_FILE,
                "an input has no sample, so the job cannot be tried",
                no_sample.to_string(),
            )),
            Ok(workunit) => {
                let arguments = self.manifest.trial.arguments.clone();
                let mut report =
                    self.recall_or_run(&TrialWorkunit { arguments, ..workunit }, host)?;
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

    /// A job that has passed is not run again until something that it depends on changes.
    fn recall_or_run(
        &self,
        workunit: &TrialWorkunit,
        host: &mut Option<TrialHost<'a>>,
    ) -> Result<TrialReport> {
        let Manifest { trial, waivers, workunit: limits, .. } = self.manifest;
        let Offer { cell, tier, .. } = &self.offer;
        let samples = workunit.inputs.values().map(|path| Digest::of_file(path));
        let samples = samples.collect::<Result<Vec<_>, _>>()?;
        let class = PlanClass { name: String::new(), ..cell.runs_on().clone() };
        let inputs = (
            "trial",
            (&cell.files, &cell.host, class, tier),
            (samples, trial, limits, waivers),
            (
                scheduling::own_card(),
                TrialDevice::own(&self.offer).map(|own| own.describe(&self.offer)),
                self.offer.cpus,
            ),
        );
        // What the builder or the network lends may change unseen.
        let is_lasting = |report: &TrialReport| {
            let has_passed = !waivers.apply(report.findings.clone()).iter().any(Finding::is_error);
            has_passed
                && report.was_tried
                && report.kept_slot.is_none()
                && !report.lacked_bare_host
                && !cell.needs_network()
                && report
                    .outputs
                    .iter()
                    .flat_map(|run| run.values())
                    .all(|digest| is_kept(self.builder.cache, *digest))
        };
        let mut has_run = false;
        let report = self.builder.cache.remembered_if(is_lasting, &inputs, || {
            has_run = true;
            self.builder.reporter.step(&format!("Trying {}", self.offer.name()), 0);
            let host = match host {
                Some(host) => host,
                None => host.insert(TrialHost::new(
                    self.builder,
                    &self.offer,
                    Sandbox::new(self.builder)?,
                )?),
            };
            self.run_job(host, workunit)
        })?;
        if !has_run {
            self.builder.reporter.note(&format!(
                "The same job has passed its trial on {} before.",
                self.offer.name()
            ));
        }
        Ok(report)
    }

    fn run_job(&self, host: &TrialHost, workunit: &TrialWorkunit) -> Result<TrialReport> {
        let TrialHost { host, forbidden, .. } = host;
        host.download(&self.offer)?;
        let job = TrialJob {
            host,
            offer: &self.offer,
            workunit,
            slot: 0,
            time_limit: self.manifest.trial.time_limit,
            ends_with_failed_task: false,
        };
        let run = job.run()?;
        let needs_gpu = self.offer.cell.needs.accelerator.is_gpu();
        // Wine passes no card on.
        let card =
            scheduling::own_card().filter(|_| self.offer.card.is_some() && host.wine.is_none());
        let lacked_bare_host = forbidden.is_some();
        let mut report = TrialReport {
            was_tried: true,
            lacked_bare_host,
            needs_gpu,
            card,
            device: host.device.as_ref().map(|device| device.describe(&self.offer)),
            ..TrialReport::default()
        };
        let log = run.slot.stderr();
        let gap = log.lines().find(|line| line.contains("unimplemented function"));
        if !run.records.changed_paths.is_empty() {
            report.findings = judge::install_writes(&run.records.changed_paths);
        } else if let Some(gap) = gap.filter(|_| run.failure.is_some() && host.wine.is_some()) {
            let cause = format!("the trial run was cut short by a gap in Wine: {gap}");
            let fix = "use a newer Wine, or try it on Windows";
            report.findings.push(FindingKind::Trial.warning(RECIPE_FILE, cause, fix));
            report.was_tried = false;
        } else if let Some(failure) = &run.failure {
            self.judge_failure(job, &run, failure, &mut report)?;
        } else {
            self.judge_success(job, &run, &mut report)?;
        }
        report.findings.extend(forbidden.iter().map(|Forbidden(why)| {
            FindingKind::Trial.warning(
                RECIPE_FILE,
                format!("the job ran among the builder's own files, as it has no namespaces for a bare host ({why}). `publish` will refuse this cell"),
                Forbidden::HOW_TO_ALLOW,
            )
        }));
        Ok(report)
    }

    fn judge_failure(
        &self,
        job: TrialJob,
        run: &JobRun,
        failure: &JobFailure,
        report: &mut TrialReport,
    ) -> Result<()> {
        /// A job that hangs may be waiting for the network, which shows early on.
        const LONGEST_TRACED_HANG: f64 = 20.0;
        let written = evidence::what_was_written(
            &run.slot.folder,
            &run.files_before,
            &self.manifest.workunit.outputs,
        );
        let end_of_log = run.end_of_log();
        report.kept_slot = Some(evidence::keep(&run.slot.folder, self.builder.cache)?);
        let traced = match failure {
            JobFailure::Exit(_) => trace::missed_by(self.builder, job)?,
            JobFailure::TooLong(limit) => {
                let time_limit = limit.min(LONGEST_TRACED_HANG);
                let mut missed = trace::missed_by(self.builder, TrialJob { time_limit, ..job })?;
                missed.retain(|thing| matches!(thing, Missed::Network(_)));
                missed
            }
            JobFailure::Postponed(_) => Vec::new(),
        };
        let is_offered =
            |thing: &Missed| matches!(thing, Missed::Network(_)) && self.offer.cell.needs_network();
        let traced = Vec::from_iter(traced.into_iter().filter(|thing| !is_offered(thing)));
        let app = InstallStore::new(&job.host.project_dir())
            .root(&InstallStore::names(&self.offer.version.index)[&Root::App]);
        let scripts = evidence::files_in(&app).into_iter().filter(|name| name.ends_with(".py"));
        let scripts: String =
            scripts.filter_map(|name| evidence::small_text(&app.join(name))).collect();
        let (wanted, fix) = missed::explain(&traced, &end_of_log, &scripts).unzip();
        let sentences = [Some(failure.cause() + "."), wanted, written, Some(end_of_log)];
        let cause = Vec::from_iter(sentences.into_iter().flatten()).join(" ");
        report.findings.push(FindingKind::Trial.error(
            RECIPE_FILE,
            cause,
            fix.unwrap_or(failure.fix().into()),
        ));
        Ok(())
    }

    fn judge_success(&self, job: TrialJob, run: &JobRun, report: &mut TrialReport) -> Result<()> {
        const MOST_LOGS: usize = 1000;
        let Offer { cell, tier, version, .. } = &self.offer;
        let slot = &run.slot.folder;
        let written = &evidence::files_in(slot) - &run.files_before;
        let findings = &mut report.findings;
        let rules = OutputJudge::new(self.builder, &self.manifest.workunit)?;
        match judge::outputs(self.manifest, slot) {
            too_large if too_large.is_empty() => findings.extend(rules.rejections(slot)),
            too_large => findings.extend(too_large),
        }
        // A stand-in takes the processor and memory, where a card would use its own.
        let has_stand_in = job.host.device.as_ref().is_some_and(|device| device.real.is_none());
        let of_usage =
            judge::usage(self.manifest, cell, self.offer.cpus, tier.as_ref(), &run.usage)
                .into_iter();
        findings.extend(
            of_usage.filter(|finding| !has_stand_in || finding.kind == FindingKind::SlotDisk),
        );
        // A script may send its errors to a file.
        let own_logs = written
            .iter()
            .take(MOST_LOGS)
            .filter_map(|name| evidence::small_text(&slot.join(name)));
        for log in own_logs.chain([run.slot.stderr()]) {
            findings.extend(Missed::in_log(&log).iter().map(Missed::done_without));
            findings.extend(log.lines().find(|line| line.contains(Job::STUB_WAS_CALLED)).map(
                |line| {
                    FindingKind::Trial.error(
                        RECIPE_FILE,
                        format!("the job went on after this: {line}"),
                        "do as that says",
                    )
                },
            ));
        }
        findings.extend(judge::unwritten_files(self.manifest, &self.offer.tasks()?, slot, written));
        let is_shortened = self.manifest.trial.is_shortened || run.records.has_reached_time_limit;
        if !has_stand_in {
            report.suggestion =
                judge::suggestion(&run.usage, is_shortened, cell.needs.most_cpus.is_some());
        }
        report.tasks = run.usage.clone();

        let environment = &InstallStore::names(&version.index)[&Root::Env];
        let install = InstallStore::new(&job.host.project_dir()).root(environment);
        if let Some(reads) = Reads::of(&install) {
            report.unread = Some(reads.largest_unread());
            // Some packages compile only for a card.
            if !report.needs_gpu || report.card.is_some() {
                findings.extend(reads.unused_compilers(cell.os)?);
            }
        }

        if !self.manifest.waivers.apply(findings.clone()).iter().any(Finding::is_error) {
            self.run_again(job, run, &rules, report)?;
        }
        Ok(())
    }

    /// Once with interruptions, and with a quorum once more as another host would.
    fn run_again(
        &self,
        job: TrialJob,
        first: &JobRun,
        rules: &OutputJudge,
        report: &mut TrialReport,
    ) -> Result<()> {
        let Manifest { waivers, workunit, .. } = self.manifest;
        let keep_slot = |failed: JobRun| evidence::keep(&failed.slot.folder, self.builder.cache);
        let outputs = rules.keep(&first.slot.folder)?;
        if !waivers.covers_all(FindingKind::Resume) {
            let verdict = restart::judge(job, first, &outputs, rules)?;
            report.findings.extend(verdict.findings);
            report.restarts = verdict.restarts;
            report.unsteady_outputs = verdict.unsteady_outputs;
            report.kept_slot = verdict.failed.map(keep_slot).transpose()?;
        }
        if workunit.limits.real_quorum().is_some() && !waivers.covers_all(FindingKind::Validate) {
            // Another slot, as an output that holds its path would differ between hosts.
            // Hosts also differ in their cores, and sums come out differently on more threads.
            let class = &self.offer.cell.needs;
            let cpus = if self.offer.cpus > class.cpus {
                class.cpus
            } else {
                class.cpus_on(class.cpus as usize + 1)
            };
            let offer = &Offer { cpus, ..Offer::open(&self.offer.release, &self.offer.name())? };
            let second = TrialJob { slot: 1, offer, ..job }.run()?;
            match &second.failure {
                None => report.outputs = vec![outputs, rules.keep(&second.slot.folder)?],
                Some(failure) => {
                    let cause =
                        format!("in a second run, {}. {}", failure.cause(), second.end_of_log());
                    report.findings.push(FindingKind::Trial.error(
                        RECIPE_FILE,
                        cause,
                        failure.fix(),
                    ));
                    report.kept_slot = Some(keep_slot(second)?);
                }
            }
        }
        Ok(())
    }
}
