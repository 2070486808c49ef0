//! What `release` prints.

use std::collections::BTreeSet;
use std::path::Path;

use boincpack_model::{Cell, Manifest, SignedWith, cell_name};
use boincpack_pipeline::{CheckReport, Preview};
use boincpack_support::text::{counted, listed};
use boincpack_support::units::bytes;

use super::findings::{self, Detail, DistinctFindings};
use crate::table::table;

const LARGEST_SHOWN: usize = 5;
const WARNINGS_SHOWN: usize = 4;

pub fn of_plan(plan: &Preview, out: &Path) -> String {
    let rows = plan.cells.iter().map(|cell| {
        [
            cell_name(&cell.platform, &None, &cell.group),
            out.join(&cell.folder).display().to_string(),
            cell.packages.len().to_string(),
        ]
    });
    let twins = match plan.twins {
        0 => String::new(),
        count => {
            format!(
                "To divide the hosts, {} would repeat these cells' files.\n",
                counted(count, "more version")
            )
        }
    };
    format!(
        "Would build {} {} ({})\n{}{twins}",
        plan.app,
        plan.version,
        plan.channel,
        table(["cell", "folder", "packages"], 2, rows)
    )
}

/// What a release ends with. It fits one screen, however many cells there are.
pub fn of_release(manifest: &Manifest, report: &CheckReport, out: &Path) -> String {
    let mut findings = match manifest.checked {
        true => DistinctFindings::of_report(report),
        false => DistinctFindings::of_unchecked(manifest),
    };
    let waived = findings.take_waived();
    let mut warnings = findings.describe(WARNINGS_SHOWN);
    for rule in idle_exclusions(manifest) {
        warnings += &format!("warning: the exclusion `{rule}` left nothing out\n");
    }
    warnings.extend((!warnings.is_empty()).then_some("\n"));

    let Manifest { app, version, channel, .. } = manifest;
    let rows = manifest.cells_by_platform().map(|cells| platform_row(manifest, cells));
    let table = table(["platform", "checks", "cells", "download", "disk"], 2, rows);
    let floors = manifest.cells_by_platform().flat_map(|cells| &cells[0].checks.raised_floors);
    let mut notes = String::from_iter(floors.map(|floor| format!("{floor}\n")));
    let devices =
        report.trials.iter().filter_map(|(cell, trial)| Some((cell, trial.device.as_ref()?)));
    notes.extend(devices.map(|(cell, device)| format!("The trial of {cell} ran on {device}.\n")));
    notes += &split_advice(manifest);
    notes.extend((!waived.is_empty()).then(|| format!("Waived: {}\n", listed(waived))));
    format!(
        "{warnings}{app} {version} ({channel}) is in {}\n{table}{notes}Details: {}\n{}",
        out.display(),
        out.join("report.html").display(),
        next_command(manifest, out)
    )
}

/// What `--verbose` prints in its place.
pub fn details(manifest: &Manifest, report: &CheckReport, out: &Path) -> String {
    let findings = match manifest.checked {
        true => findings::describe(report, Detail::Brief),
        false => DistinctFindings::of_unchecked(manifest).describe(usize::MAX),
    };
    let platforms = manifest.cells_by_platform();
    format!(
        "{}\n\n{}To make workunits, with time estimates that follow the tasks' progress:\n  {}\n\n{}\n{}",
        findings.trim_end(),
        platforms.map(|cells| where_the_bytes_are(&cells[0])).collect::<String>(),
        manifest.workunit_commands().join("\n  "),
        of_cells(manifest, "is in", out),
        next_command(manifest, out)
    )
}

fn platform_row(manifest: &Manifest, cells: &[Cell]) -> [String; 5] {
    let range = |size: fn(&Cell) -> u64| {
        let sizes = || cells.iter().map(size);
        let [least, most] = [sizes().min(), sizes().max()].map(|end| bytes(end.unwrap_or(0)));
        if least == most { least } else { format!("{least} to {most}") }
    };
    let checks = match (manifest.checked, cells.iter().any(|cell| cell.checks.was_tried)) {
        (false, _) => "skipped",
        (true, false) => "passed, no trial",
        _ if cells.iter().any(|cell| cell.checks.lacked_bare_host) => "passed, no bare host",
        (true, true) => "passed",
    };
    [
        cells[0].platform.clone(),
        checks.to_owned(),
        cells.len().to_string(),
        range(|cell| cell.download_size),
        range(Cell::disk_size),
    ]
}

/// The recipe's patterns that matched on no platform, and so may be misspelt.
fn idle_exclusions(manifest: &Manifest) -> BTreeSet<&str> {
    let tallies = || manifest.cells.iter().flat_map(|cell| &cell.excluded);
    let is_idle = |rule: &&str| tallies().all(|(other, tally)| other != rule || tally.files == 0);
    tallies().map(|(rule, _)| rule.as_str()).filter(is_idle).collect()
}

fn split_advice(manifest: &Manifest) -> String {
    /// A smaller part of a download than one in this many is not worth the further versions.
    const WORTHWHILE: u64 = 10;
    let savings = manifest.cells.iter().filter_map(|cell| {
        let files = cell.download_by_package.iter().flat_map(|package| &package.files);
        let most: u64 = files.filter_map(|file| Some(file.split_saving?[1])).sum();
        (most > cell.download_size / WORTHWHILE).then_some(most)
    });
    savings.max().map_or(String::new(), |most| {
        format!(
            "With split_gpu_code, a volunteer would download up to about {} less.\n",
            bytes(most)
        )
    })
}

pub fn next_command(manifest: &Manifest, out: &Path) -> String {
    let out = out.to_string_lossy();
    let out = shlex::try_quote(&out).unwrap_or_default();
    match manifest.signed_with {
        SignedWith::DevelopmentKey => format!("Next: boincpack try {out}"),
        SignedWith::Nothing => format!("Next: boincpack sign {out} --key KEY_FILE"),
        SignedWith::ProjectKey => {
            format!("Next: boincpack publish {out} --project PROJECT --retire")
        }
    }
}

pub fn of_cells(manifest: &Manifest, verb: &str, out: &Path) -> String {
    let Manifest { app, version, channel, cells, .. } = manifest;
    let rows = cells.iter().map(|cell| {
        let [download, installed] = [cell.download_size, cell.installed_size].map(bytes);
        [cell.name(), cell.plan_class.clone(), download, installed, cell.patched.len().to_string()]
    });
    let table = table(["cell", "plan class", "download", "installed", "DLLs patched"], 2, rows);
    format!("{app} {version} ({channel}) {verb} {}\n{table}", out.display())
}

fn where_the_bytes_are(cell: &Cell) -> String {
    let list = |mut items: Vec<(&str, u64)>, most: usize| {
        items.sort_by_key(|(_, size)| std::cmp::Reverse(*size));
        let items: Vec<String> = items
            .iter()
            .take(most)
            .map(|(name, size)| format!("{name} {}", bytes(*size)))
            .collect();
        if items.is_empty() { "nothing".to_owned() } else { items.join(", ") }
    };
    let packages =
        cell.packages.iter().map(|package| (package.owner.name.as_str(), package.installed_size));
    let files = cell
        .largest_files
        .iter()
        .map(|file| (file.path.rsplit('/').next().unwrap_or_default(), file.size));
    let split = cell.split_saving.map_or(String::new(), |sizes| {
        let verb = if cell.group.is_some() { "spares" } else { "would spare" };
        let [least, most, installed] = [sizes[0], sizes[1], cell.installed_size].map(bytes);
        format!("  split_gpu_code {verb} each host {least} to {most} of the {installed} that it unpacks\n")
    });
    let (idle, used): (Vec<_>, Vec<_>) =
        cell.excluded.iter().partition(|(_, tally)| tally.files == 0);
    let excluded = used.into_iter().map(|(rule, tally)| (rule.as_str(), tally.bytes));
    let idle: String = idle
        .iter()
        .map(|(rule, _)| format!("  the exclusion `{rule}` left nothing out\n"))
        .collect();
    format!(
        "{}\n  largest packages: {}\n  largest files:    {}\n  left out:         {}\n{idle}{split}\n",
        cell.platform,
        list(packages.collect(), LARGEST_SHOWN),
        list(files.collect(), LARGEST_SHOWN),
        list(excluded.collect(), usize::MAX)
    )
}
