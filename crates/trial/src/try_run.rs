//! One task of one cell, from download to result.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use boincpack_cache::Builder;
use boincpack_release::{check_cells, read_manifest};
use boincpack_support::text::last_lines;
use boincpack_target::Os;
use serde::Serialize;

use crate::client::RealClient;
use crate::opencl::TrialDevice;
use crate::project::LoopbackProject;
use crate::stand_in::StandInHost;
use crate::wine::Wine;
use crate::{Offer, TrialWorkunit};

const POLL: Duration = Duration::from_millis(200);

/// One task of one cell, to be run as a volunteer's machine would.
pub struct TryRun<'a> {
    /// The machine to run it on.
    pub builder: Builder<'a>,
    /// The cell.
    pub offer: &'a Offer,
    /// The task's inputs and command line.
    pub workunit: &'a TrialWorkunit,
    /// An empty folder for the host's files.
    pub host: &'a Path,
    /// Where the task's outputs are saved.
    pub outputs: &'a Path,
    /// How long it may take.
    pub time_limit: Duration,
}

/// How a task has gone.
#[derive(Default, Serialize)]
pub struct TryOutcome {
    /// The cell's name.
    #[serde(rename = "platform")]
    pub cell: String,
    /// `boinc` for the real client, or `wine`.
    pub ran_under: &'static str,
    /// The OpenCL device that it was given, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// Whether it finished and gave every output that it must.
    pub succeeded: bool,
    /// Its exit status.
    pub exit_status: i32,
    /// What the host downloaded.
    pub downloaded_bytes: u64,
    /// The time from the download's start to the result.
    pub seconds: f64,
    /// The CPU time that the task reported.
    pub cpu_seconds: f64,
    /// Each figure that differed from the one before.
    pub progress: Vec<f64>,
    /// Where each output was saved.
    pub outputs: BTreeMap<String, PathBuf>,
    /// Its log.
    pub stderr: String,
}

impl TryRun<'_> {
    /// Runs a Linux cell under the real client, or a Windows one in Wine.
    pub fn run(&self) -> Result<TryOutcome> {
        let Offer { release, cell, .. } = self.offer;
        check_cells(
            release,
            &read_manifest(release)?,
            std::slice::from_ref(cell),
            self.builder.reporter,
        )?;
        let started = Instant::now();
        let mut outcome = TryOutcome { cell: self.offer.name(), ..TryOutcome::default() };
        let device = TrialDevice::best(self.builder, self.offer, &self.host.join("opencl"))?;
        outcome.device = device.as_ref().map(|device| device.describe(self.offer));
        let outputs = match self.offer.cell.os {
            Os::Linux => self.under_client(device, started, &mut outcome)?,
            Os::Windows => self.in_wine(device, started, &mut outcome)?,
        };
        for (name, bytes) in self.offer.templates.outputs.iter().zip(outputs) {
            outcome.succeeded &= bytes.is_some() || self.offer.templates.is_optional_output(name);
            if let Some(bytes) = bytes {
                let path = self.outputs.join(name.replace('/', "_"));
                fs_err::create_dir_all(self.outputs)?;
                fs_err::write(&path, bytes)?;
                outcome.outputs.insert(name.clone(), path);
            }
        }
        outcome.seconds = started.elapsed().as_secs_f64();
        Ok(outcome)
    }

    /// Gives the outputs that were uploaded.
    fn under_client(
        &self,
        device: Option<TrialDevice>,
        started: Instant,
        outcome: &mut TryOutcome,
    ) -> Result<Vec<Option<Vec<u8>>>> {
        outcome.ran_under = "boinc";
        self.builder.reporter.step(&format!("Running {} under the BOINC client", outcome.cell), 0);
        let project = LoopbackProject::start(self.offer.public_key()?)?;
        let name = project.queue(self.offer, self.workunit)?;
        let variables = device.map_or(Vec::new(), |device| device.variables);
        let mut client =
            RealClient::start_for_port(self.host, project.port, self.offer.card, &variables)?;
        client.update()?;
        let report = loop {
            if let Some(report) = project.ledger().reports.get(&name) {
                break report.clone();
            }
            client.ensure_running()?;
            match client.task(&name)? {
                Some(task) if task.postponed.is_some() => {
                    bail!("the task was postponed: {}", task.postponed.unwrap_or_default())
                }
                Some(task) if task.is_ready_to_report => client.update()?,
                Some(task) => self.note_progress(outcome, task.fraction_done),
                None => {}
            }
            self.wait(started, || client.log())?;
        };
        let mut ledger = project.ledger();
        ensure!(
            ledger.refused.is_empty(),
            "the client tried to reach {}, which was refused",
            ledger.refused.join(", ")
        );
        outcome.succeeded = report.is_complete && report.exit_status == 0;
        outcome.downloaded_bytes = ledger.downloaded.values().sum();
        outcome.exit_status = report.exit_status;
        outcome.cpu_seconds = report.cpu_seconds;
        outcome.stderr = report.stderr;
        Ok((0..self.offer.templates.outputs.len())
            .map(|number| ledger.uploads.remove(&format!("{name}_{number}")))
            .collect())
    }

    fn in_wine(
        &self,
        device: Option<TrialDevice>,
        started: Instant,
        outcome: &mut TryOutcome,
    ) -> Result<Vec<Option<Vec<u8>>>> {
        outcome.ran_under = "wine";
        // A client takes only signed files.
        self.offer.public_key()?;
        let host = StandInHost {
            device,
            ..StandInHost::new(self.host.to_owned(), Some(Wine::prepare(self.builder)?))
        };
        self.builder.reporter.step(&format!("Running {} under Wine", outcome.cell), 0);
        outcome.downloaded_bytes = host.download(self.offer)?;
        let slot = host.slot(0, self.offer, self.workunit)?;
        let mut task = slot.start()?;
        outcome.exit_status = loop {
            let exit = task.poll()?;
            for report in task.reports.drain(..) {
                self.note_progress(outcome, report.fraction_done);
                outcome.cpu_seconds = report.cpu_time;
            }
            match exit {
                Some(status) => break status,
                None => self.wait(started, || slot.stderr())?,
            }
        };
        if let Some(reason) = slot.postponement() {
            bail!("the task was postponed: {reason}");
        }
        outcome.succeeded = slot.has_succeeded(outcome.exit_status);
        outcome.stderr = slot.stderr();
        Ok(self
            .offer
            .templates
            .outputs
            .iter()
            .map(|name| std::fs::read(slot.folder.join(name)).ok())
            .collect())
    }

    fn note_progress(&self, outcome: &mut TryOutcome, fraction: f64) {
        let last = outcome.progress.last().copied().unwrap_or(0.0);
        // The client ignores a 0, and shows one for a task that is not running.
        if fraction > 0.0 && fraction != last {
            outcome.progress.push(fraction);
            if (fraction * 20.0) as u32 != (last * 20.0) as u32 {
                self.builder.reporter.note(&format!("  {:.1}%", 100.0 * fraction));
            }
        }
    }

    fn wait(&self, started: Instant, log: impl FnOnce() -> String) -> Result<()> {
        ensure!(
            started.elapsed() < self.time_limit,
            "the task has not finished in {} s; give a longer --timeout if it needs one. The log ends:\n{}",
            self.time_limit.as_secs(),
            last_lines(log().as_bytes(), 20)
        );
        std::thread::sleep(POLL);
        Ok(())
    }
}
