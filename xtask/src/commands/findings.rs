//! What the checks found and measured, and how that is printed.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_checks::Kind;
use boincpack_checks::gpu::{Coverage, Service};
use boincpack_environment::Builder;
use boincpack_release::{Manifest, Rehearsal, Usage, Verdicts};
use boincpack_support::units::bytes;
#[cfg(unix)]
use boincpack_trial::rehearsal::run as rehearse;
use serde::Serialize;

use crate::table::{lines, table};

#[derive(Default, Serialize)]
pub struct Report {
    pub cells: Verdicts,
    pub trials: BTreeMap<String, Rehearsal>,
}

impl Report {
    /// Keeps the measurements, and gives each cell's findings with the trial's added.
    pub fn try_release(
        &mut self,
        builder: Builder,
        folder: &Path,
        inputs: &[(String, PathBuf)],
    ) -> Result<Verdicts> {
        self.trials = rehearse(builder, folder, inputs)?;
        let verdicts = Manifest::read(folder)?.cells.into_iter().map(|mut cell| {
            let name = cell.name();
            self.trials.get(&name).inspect(|trial| trial.add_to(&mut cell.checks));
            (name, cell.checks)
        });
        Ok(verdicts.collect())
    }

    /// Without `in_full`, the table of GPU code is shown only where it explains an error.
    pub fn describe(&self, in_full: bool) -> String {
        let mut text = String::new();
        let platform = |cell: &str| cell.split('/').next().unwrap_or_default().to_owned();
        let tried: Vec<String> = self.trials.keys().map(|cell| platform(cell)).collect();
        // A platform's groups share their static findings, so the one that was tried speaks for all.
        for (cell, verdict) in self
            .cells
            .iter()
            .filter(|(cell, _)| self.trials.contains_key(*cell) || !tried.contains(&platform(cell)))
        {
            let errors = || verdict.findings.iter().filter(|finding| finding.is_error());
            let _ = writeln!(
                text,
                "{cell}: {}",
                if errors().count() == 0 { "checks passed" } else { "checks FAILED" }
            );
            let mut details = String::new();
            if in_full || errors().any(|finding| finding.name == Kind::GpuCode) {
                details += &gpu_table(&verdict.gpu_code);
            }
            if let Some(trial) = self.trials.get(cell).filter(|trial| !trial.tasks.is_empty()) {
                details += &(usage_table(&trial.tasks) + "For the recipe:\n" + &trial.suggestion);
            }
            details.extend(verdict.findings.iter().map(|finding| format!("{finding}\n")));
            text.extend(details.lines().map(|line| format!("  {line}\n")));
            text += "\n";
        }
        text
    }
}

/// What a release reports even with the checks off.
pub fn of_unchecked(release: &Manifest) -> String {
    let mut text = String::new();
    for cell in release.cells.chunk_by(|a, b| a.platform == b.platform).map(|cells| &cells[0]) {
        for finding in &cell.checks.findings {
            let _ = writeln!(text, "{}: {finding}\n", cell.platform);
        }
    }
    text
}

#[cfg(not(unix))]
fn rehearse(
    builder: Builder,
    _: &Path,
    _: &[(String, PathBuf)],
) -> Result<BTreeMap<String, Rehearsal>> {
    builder.reporter.note("warning: the trial run was skipped: it needs x86-64 Linux");
    Ok(BTreeMap::new())
}

fn gpu_table(libraries: &[Coverage]) -> String {
    let Some(first) = libraries.first() else {
        return String::new();
    };
    let cards = first.cards.iter().map(|(card, _)| card.to_string());
    let heading =
        ["GPU code (* main)".to_owned(), "size".to_owned()].into_iter().chain(cards).collect();
    let rows = libraries.iter().map(|Coverage { library, size, is_main, cards }| {
        let name = format!(
            "{}{}",
            library.rsplit('/').next().unwrap_or_default(),
            if *is_main { " *" } else { "" }
        );
        let services = cards.iter().map(|(_, service)| match service {
            Service::Code => "code",
            Service::Ptx => "PTX",
            Service::None => "-",
        });
        [name, bytes(*size)].into_iter().chain(services.map(str::to_owned)).collect()
    });
    lines(1, [heading].into_iter().chain(rows).collect())
}

fn usage_table(tasks: &[Usage]) -> String {
    let rows = tasks.iter().map(|usage| {
        [
            usage.task.clone(),
            format!("{:.1} s", usage.seconds),
            format!("{:.1}", usage.cpus),
            bytes(usage.peak_memory),
            usage.peak_gpu_memory.map_or("-".to_owned(), bytes),
            bytes(usage.peak_slot_size),
        ]
    });
    table(["task", "time", "CPUs", "memory", "GPU memory", "slot"], 1, rows)
}
