//! Printing what the checks found and measured.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use anyhow::Result;
use boincpack_classes::hosts;
use boincpack_model::{CardSupport, Coverage, Finding, FindingKind, Manifest, Severity, Verdict};
use boincpack_pipeline::CheckReport;
use boincpack_recipe::literal_pattern;
use boincpack_support::text::listed;
use boincpack_support::units::bytes;
use boincpack_trial::{Restart, TrialReport, Usage};

use crate::table::{lines, table};
use crate::terminal::Terminal;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    /// The table of GPU code is shown only where it explains an error.
    Brief,
    Full,
}

/// Prints the report as a command's result, which is a failure if any finding is an error.
pub fn print(report: &CheckReport, detail: Detail, terminal: &Terminal) -> Result<()> {
    terminal.print(report, || describe(report, detail))?;
    report.ensure_passed()
}

/// Each cell's verdict and measurements, and then the findings.
pub fn describe(report: &CheckReport, detail: Detail) -> String {
    let mut text = String::new();
    for (cell, verdict) in speaking_cells(report) {
        let outcome = if verdict.has_errors() { "checks FAILED" } else { "checks passed" };
        let _ = writeln!(text, "{cell}: {outcome}");
        let mut details =
            String::from_iter(verdict.raised_floors.iter().map(|floor| format!("{floor}\n")));
        let mut errors = verdict.findings.iter().filter(|finding| finding.is_error());
        if detail == Detail::Full || errors.any(|finding| finding.kind == FindingKind::GpuCode) {
            details += &gpu_table(&verdict.gpu_code);
        }
        let device = report.trials.get(cell).and_then(|trial| trial.device.as_ref());
        details.extend(device.map(|device| format!("The job was given {device}.\n")));
        if let Some(trial) = report.trials.get(cell).filter(|trial| !trial.tasks.is_empty()) {
            details.extend(
                trial.card.map(|card| format!("The job was given this machine's {card} card.\n")),
            );
            details += &(usage_table(&trial.tasks) + &restarts(trial));
            if !trial.suggestion.is_empty() {
                details += "For the recipe, in the place of its own values. A real job may need more than the sample did.\n";
                details += &trial.suggestion;
            }
            details += &unread_files(trial);
        }
        if let Some(slot) = report.trials.get(cell).and_then(|trial| trial.kept_slot.as_ref()) {
            let _ = writeln!(details, "The job's slot is kept in {}", slot.display());
        }
        text.extend(details.lines().map(|line| format!("  {line}\n")));
        text.extend((!details.is_empty()).then_some("\n"));
    }
    if !report.unused_gpu_code.is_empty() {
        text += "On this card, the job never called these libraries. Other inputs and other cards may.\n";
        let _ = writeln!(text, "[pack]\nunused_gpu_code = {:?}\n", report.unused_gpu_code);
    }
    let findings = DistinctFindings::of_report(report);
    format!("{}\n\n{}", text.trim_end(), findings.describe(usize::MAX))
}

/// A platform's groups share their static findings, so the one that was tried speaks for all.
fn speaking_cells(report: &CheckReport) -> impl Iterator<Item = (&String, &Verdict)> {
    let platform = |cell: &str| cell.split('/').next().unwrap_or_default().to_owned();
    let tried: Vec<String> = report.trials.keys().map(|cell| platform(cell)).collect();
    let cells = report.cells.iter();
    cells.filter(move |(cell, _)| {
        report.trials.contains_key(*cell) || !tried.contains(&platform(cell))
    })
}

/// Each finding once, with where it was found, the errors first.
pub struct DistinctFindings {
    places: BTreeMap<Finding, Vec<String>>,
    cell_count: usize,
}

impl DistinctFindings {
    pub fn of_report(report: &CheckReport) -> Self {
        Self::new(speaking_cells(report), &report.hosts)
    }

    /// What a release reports even with the checks off.
    pub fn of_unchecked(release: &Manifest) -> Self {
        let cells = release.cells_by_platform().map(|cells| (&cells[0].platform, &cells[0].checks));
        Self::new(cells, &hosts::findings(release))
    }

    fn new<'a>(
        cells: impl Iterator<Item = (&'a String, &'a Verdict)>,
        of_hosts: &[Finding],
    ) -> Self {
        let mut places = BTreeMap::<_, Vec<_>>::new();
        let mut cell_count = 0;
        for (cell, verdict) in cells {
            cell_count += 1;
            for finding in &verdict.findings {
                places.entry(finding.clone()).or_default().push(cell.clone());
            }
        }
        places.extend(of_hosts.iter().map(|finding| (finding.clone(), Vec::new())));
        Self { places, cell_count }
    }

    /// Takes out those that the recipe waives, and gives their names.
    pub fn take_waived(&mut self) -> BTreeSet<&'static str> {
        let waived = self.places.extract_if(.., |finding, _| finding.severity == Severity::Waived);
        waived.map(|(finding, _)| finding.kind.name()).collect()
    }

    /// The first `most` of them. One that not every cell has says which do.
    pub fn describe(&self, most: usize) -> String {
        let mut text = String::new();
        for (finding, cells) in self.places.iter().take(most) {
            let _ = writeln!(text, "{finding}");
            if (1..self.cell_count).contains(&cells.len()) {
                let _ = writeln!(text, "    in: {}", listed(cells));
            }
        }
        let others = BTreeSet::from_iter(self.places.keys().skip(most).map(|one| one.kind.name()));
        if !others.is_empty() {
            let count = self.places.len() - most;
            let names = listed(others.iter().map(|name| format!("[{name}]")));
            let _ = writeln!(text, "and {count} more, which --verbose shows: {names}");
        }
        text
    }
}

/// The findings about a release's cells together.
pub fn of_hosts(findings: &[Finding]) -> String {
    findings.iter().map(|finding| format!("hosts: {finding}\n\n")).collect()
}

fn gpu_table(libraries: &[Coverage]) -> String {
    let Some(first) = libraries.first() else {
        return String::new();
    };
    let cards = first.cards.iter().map(|(card, _)| card.to_string());
    let heading =
        ["GPU code (* main)".to_owned(), "size".to_owned()].into_iter().chain(cards).collect();
    let rows = libraries.iter().map(|Coverage { library, size, is_main, cards, .. }| {
        let name = format!(
            "{}{}",
            library.rsplit('/').next().unwrap_or_default(),
            if *is_main { " *" } else { "" }
        );
        let supports = cards.iter().map(|(_, support)| match support {
            CardSupport::Code => "code",
            CardSupport::Ptx => "PTX",
            CardSupport::None => "-",
        });
        [name, bytes(*size)].into_iter().chain(supports.map(str::to_owned)).collect()
    });
    lines(1, [heading].into_iter().chain(rows).collect())
}

fn usage_table(tasks: &[Usage]) -> String {
    let rows = tasks.iter().map(|usage| {
        [
            usage.task.clone(),
            format!("{:.1} s", usage.seconds),
            format!("{:.1}", usage.cpus),
            usage.peak_memory.map_or("not measured".to_owned(), bytes),
            usage.peak_gpu_memory.map_or("-".to_owned(), bytes),
            bytes(usage.peak_slot_size),
        ]
    });
    table(["task", "time", "CPUs", "memory", "GPU memory", "slot"], 1, rows)
}

fn restarts(trial: &TrialReport) -> String {
    let mut text = String::new();
    for Restart { task, followed_checkpoint, lost_seconds } in &trial.restarts {
        let when = if *followed_checkpoint { "after a checkpoint" } else { "midway" };
        let _ = writeln!(
            text,
            "Killed {when} and started again, task {task} lost {lost_seconds:.1} s of work."
        );
    }
    if !trial.unsteady_outputs.is_empty() {
        let names = listed(&trial.unsteady_outputs);
        let _ =
            writeln!(text, "No two runs agree on {names}, so the restart was not judged by that.");
    }
    let is_of_resume =
        |finding: &Finding| finding.is_error() || finding.kind == FindingKind::Resume;
    if trial.restarts.is_empty() && !trial.findings.iter().any(is_of_resume) {
        text += "No task was restarted. That takes a checkpoint, or 0.4 s of work.\n";
    }
    text
}

/// As lines for the recipe.
fn unread_files(trial: &TrialReport) -> String {
    let files = match &trial.unread {
        None => return "The builder's disk does not show which files the job read.\n".to_owned(),
        Some(files) if files.is_empty() => return String::new(),
        Some(files) => files,
    };
    let mut text = "The largest data files that this job never opened, to consider under [env]. Other inputs may need them.\n".to_owned();
    if trial.needs_gpu && trial.card.is_none() && trial.device.is_none() {
        text += "This run had no GPU, and one that has may need them too.\n";
    }
    text += "exclude = [\n";
    for file in files {
        let pattern = serde_json::Value::from(literal_pattern(&file.path));
        let _ = writeln!(text, "    {pattern},  # {}", bytes(file.size));
    }
    text + "]\n"
}
