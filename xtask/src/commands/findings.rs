//! Printing what the checks found and measured.

use std::fmt::Write;

use anyhow::Result;
use boincpack_analysis::{CardSupport, Coverage};
use boincpack_build::CheckReport;
use boincpack_checks::{Finding, FindingKind};
use boincpack_recipe::literal_pattern;
use boincpack_release::{Manifest, hosts};
use boincpack_support::units::bytes;
use boincpack_trial::{TrialReport, Usage};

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

pub fn describe(report: &CheckReport, detail: Detail) -> String {
    let mut text = String::new();
    let platform = |cell: &str| cell.split('/').next().unwrap_or_default().to_owned();
    let tried: Vec<String> = report.trials.keys().map(|cell| platform(cell)).collect();
    // A platform's groups share their static findings, so the one that was tried speaks for all.
    for (cell, verdict) in report
        .cells
        .iter()
        .filter(|(cell, _)| report.trials.contains_key(*cell) || !tried.contains(&platform(cell)))
    {
        let errors = || verdict.findings.iter().filter(|finding| finding.is_error());
        let _ = writeln!(
            text,
            "{cell}: {}",
            if errors().count() == 0 { "checks passed" } else { "checks FAILED" }
        );
        let mut details = String::new();
        if detail == Detail::Full || errors().any(|finding| finding.kind == FindingKind::GpuCode) {
            details += &gpu_table(&verdict.gpu_code);
        }
        if let Some(trial) = report.trials.get(cell).filter(|trial| !trial.tasks.is_empty()) {
            details.extend(
                trial.card.map(|card| format!("The job was given this machine's {card} card.\n")),
            );
            details += &(usage_table(&trial.tasks) + "For the recipe:\n" + &trial.suggestion);
            details += &unread_files(trial);
        }
        details.extend(verdict.findings.iter().map(|finding| format!("{finding}\n")));
        if let Some(slot) = report.trials.get(cell).and_then(|trial| trial.kept_slot.as_ref()) {
            let _ = writeln!(details, "The job's slot is kept in {}", slot.display());
        }
        text.extend(details.lines().map(|line| format!("  {line}\n")));
        text += "\n";
    }
    text + &of_hosts(&report.hosts)
}

/// The findings about a release's cells together.
pub fn of_hosts(findings: &[Finding]) -> String {
    findings.iter().map(|finding| format!("hosts: {finding}\n\n")).collect()
}

/// What a release reports even with the checks off.
pub fn of_unchecked(release: &Manifest) -> String {
    let mut text = String::new();
    for cell in release.cells_by_platform().map(|cells| &cells[0]) {
        for finding in &cell.checks.findings {
            let _ = writeln!(text, "{}: {finding}\n", cell.platform);
        }
    }
    text + &of_hosts(&hosts::findings(release))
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
            bytes(usage.peak_memory),
            usage.peak_gpu_memory.map_or("-".to_owned(), bytes),
            bytes(usage.peak_slot_size),
        ]
    });
    table(["task", "time", "CPUs", "memory", "GPU memory", "slot"], 1, rows)
}

/// As lines for the recipe.
fn unread_files(trial: &TrialReport) -> String {
    let files = match &trial.unread {
        None => return "The builder's disk does not show which files the job read.\n".to_owned(),
        Some(files) if files.is_empty() => return String::new(),
        Some(files) => files,
    };
    let mut text = "The largest files that this job never opened, to consider under [env]. Other inputs may need them.\n".to_owned();
    if trial.needs_gpu && trial.card.is_none() {
        text += "This run had no GPU, so it tells nothing about GPU libraries.\n";
    } else if trial.needs_gpu {
        text += "Other cards may need other GPU libraries.\n";
    }
    text += "exclude = [\n";
    for file in files {
        let pattern = serde_json::Value::from(literal_pattern(&file.path));
        let _ = writeln!(text, "    {pattern},  # {}", bytes(file.size));
    }
    text + "]\n"
}
