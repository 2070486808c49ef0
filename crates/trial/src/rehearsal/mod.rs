//! A release's trial run: the real job, through the real launcher, measured.

mod judge;
mod usage;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use boincpack_checks::python::Scripts;
use boincpack_checks::{Finding, Kind};
use boincpack_environment::Builder;
use boincpack_environment::recipe::FILE_NAME as RECIPE;
use boincpack_pack::Os;
use boincpack_release::{Manifest, Rehearsal};
use boincpack_support::files::unless_missing;
use boincpack_support::text::last_lines;

use crate::stand_in::{Host, Slot};
use crate::wine::Wine;
use crate::{Offer, Workunit, scheduling};
use usage::Meter;

const POLL: Duration = Duration::from_millis(250);

/// Tries each cell of a release, by name, with `given` in the place of some sample inputs.
pub fn run(
    builder: Builder,
    release: &Path,
    given: &[(String, PathBuf)],
) -> Result<BTreeMap<String, Rehearsal>> {
    let manifest = Manifest::read(release)?;
    let mut rehearsals = BTreeMap::new();
    for cells in manifest.cells.chunk_by(|a, b| a.platform == b.platform) {
        // A platform's tiers share one install.
        let host = builder.cache.scratch()?;
        // Of its groups, only the builder's own could run on the builder's card.
        let card = scheduling::likely_card(cells);
        for name in cells
            .iter()
            .filter(|cell| scheduling::best([*cell], card).is_some())
            .map(|cell| cell.name())
        {
            let stage = Stage {
                builder,
                manifest: &manifest,
                offer: Offer::open(release, &name)?,
                host: host.path(),
            };
            let mut rehearsal =
                stage.rehearse(given).with_context(|| format!("cannot try {name}"))?;
            rehearsal.findings = manifest.waivers.apply(rehearsal.findings);
            rehearsals.insert(name, rehearsal);
        }
    }
    Ok(rehearsals)
}

struct Stage<'a> {
    builder: Builder<'a>,
    manifest: &'a Manifest,
    offer: Offer,
    host: &'a Path,
}

impl Stage<'_> {
    fn rehearse(&self, given: &[(String, PathBuf)]) -> Result<Rehearsal> {
        let workunit = self.offer.workunit(given);
        let workunit = if given.is_empty() { workunit } else { Ok(workunit?) };
        let mut findings = match &workunit {
            Ok(workunit) if !given.is_empty() => self.read_scripts(workunit)?,
            _ => Vec::new(),
        };
        let skipped = |why: &str, fix: &str| {
            Kind::Trial.warning(RECIPE, format!("the trial run was skipped: {why}"), fix)
        };
        let is_for_windows = self.offer.cell.os == Os::Windows;
        match workunit {
            _ if findings.iter().any(Finding::is_error) => {}
            _ if given.is_empty() && self.manifest.waivers.covers_all(Kind::Trial) => {
                findings.push(skipped("it is waived", "remove the waiver"));
            }
            _ if !cfg!(all(target_os = "linux", target_arch = "x86_64")) => {
                findings.push(skipped("it needs x86-64 Linux", "build there"));
            }
            _ if is_for_windows && !crate::is_installed("wine") => {
                findings.push(skipped("Wine is not installed", "install wine and wine64"));
            }
            _ if scheduling::own_card()
                .is_some_and(|card| scheduling::best([&self.offer.cell], card).is_none()) =>
            {
                findings.push(skipped(
                    "the builder's card is not one for this cell",
                    "build on another machine",
                ));
            }
            Err(_) => findings
                .push(skipped("an input has no sample", "put one in the recipe's sample folder")),
            Ok(workunit) => {
                let wine = is_for_windows.then(|| Wine::prepare(self.builder)).transpose()?;
                let mut rehearsal =
                    self.perform(Host { data_dir: self.host.to_owned(), wine }, workunit)?;
                rehearsal.findings.extend(findings);
                return Ok(rehearsal);
            }
        }
        Ok(Rehearsal { findings, ..Rehearsal::default() })
    }

    /// A batch's own scripts, which the release's checks have not seen.
    fn read_scripts(&self, workunit: &Workunit) -> Result<Vec<Finding>> {
        let (version, Some(path)) = (&self.offer.version, &self.offer.cell.python) else {
            return Ok(Vec::new());
        };
        let scripts = workunit.inputs.iter().filter(|(name, _)| name.ends_with(".py"));
        let sources =
            scripts.map(|(name, file)| Ok((format!("$SLOT/{name}"), fs_err::read(file)?)));
        let (sources, shipped) = (sources.collect::<Result<_>>()?, version.paths()?);
        let (os, job) = (version.index.os, &version.index.job);
        Scripts { path, os, job, shipped, sources, listed: &[] }.check(self.builder, None)
    }

    fn perform(&self, host: Host, workunit: Workunit) -> Result<Rehearsal> {
        self.builder.reporter.step(&format!("Trying {}", self.offer.cell.name()), 0);
        host.download(&self.offer)?;
        let workunit = Workunit { arguments: self.manifest.trial.arguments.clone(), ..workunit };
        let slot = host.slot(0, &self.offer, &workunit)?;
        let mut meter = Meter::new(&slot.folder)?;
        let failure = self.watch(&slot, &mut meter)?;
        let (log, tasks) = (slot.stderr(), meter.finish());
        let mut rehearsal = Rehearsal { was_tried: true, ..Rehearsal::default() };
        let gap = log.lines().find(|line| line.contains("unimplemented function"));
        if let (Some(gap), Some(_), Os::Windows) = (gap, &failure, self.offer.cell.os) {
            let cause = format!("the trial run was cut short by a gap in Wine: {gap}");
            rehearsal.findings.push(Kind::Trial.warning(
                RECIPE,
                cause,
                "use a newer Wine, or try it on Windows",
            ));
            rehearsal.was_tried = false;
        } else if let Some((cause, fix)) = failure {
            let cause = format!("{cause}. Its log ends:\n{}", last_lines(log.as_bytes(), 25));
            rehearsal.findings.push(Kind::Trial.error(RECIPE, cause, fix));
        } else {
            let is_shortened =
                self.manifest.trial.is_shortened || log.contains("has reached its time limit");
            rehearsal.findings = judge::outputs(self.manifest, &slot.folder);
            rehearsal.findings.extend(judge::usage(self.manifest, &self.offer.cell, &tasks));
            rehearsal.suggestion = judge::suggestion(&tasks, is_shortened);
            rehearsal.tasks = tasks;
        }
        unless_missing(fs_err::remove_dir_all(&slot.folder))?;
        Ok(rehearsal)
    }

    /// Runs the job to its end. Gives the cause and the fix if it fails.
    fn watch(&self, slot: &Slot, meter: &mut Meter) -> Result<Option<(String, &'static str)>> {
        /// Installing is not the job's doing, and has a limit of its own.
        const LONGEST_INSTALL: f64 = 3600.0;
        let (limit, started) = (self.manifest.trial.time_limit, Instant::now());
        let mut task = slot.start()?;
        let status = loop {
            let exit = task.poll()?;
            meter.sample(&slot.stderr(), task.reports.last().map(|report| report.fraction_done));
            if let Some(status) = exit {
                break status;
            }
            if meter.task_seconds() > limit
                || started.elapsed().as_secs_f64() > limit + LONGEST_INSTALL
            {
                let fix = "shorten it with [check] arguments or smaller samples, or raise [check] time_limit";
                return Ok(Some((format!("the job had not finished after {limit} s"), fix)));
            }
            std::thread::sleep(POLL);
        };
        Ok(match slot.postponement() {
            Some(reason) => {
                Some((format!("the job was postponed: {reason}"), "mend that on the builder"))
            }
            None if slot.has_succeeded(status) => None,
            None => Some((
                format!("the job failed with exit status {status}"),
                "mend what the log shows",
            )),
        })
    }
}
