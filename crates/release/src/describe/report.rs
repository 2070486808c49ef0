//! One page that shows a release. It loads nothing and runs nothing.

use boincpack_boinc::xml::escape;
use boincpack_checks::Finding;
use boincpack_support::units::bytes;

use crate::hosts::{self, HostKind};
use crate::{Cell, Manifest};

const PACKAGES_DRAWN: usize = 15;

pub fn of(release: &Manifest) -> String {
    let title = escape(&format!("{} {} ({})", release.app, release.version, release.channel));
    let update =
        release.previous.map_or("Update".to_owned(), |version| format!("Update from {version}"));
    let cells = release.original_cells().map(|cell| {
        [
            cell.name(),
            bytes(cell.download_size),
            bytes(cell.installed_size),
            cell.update_size.map_or("no earlier release given".to_owned(), bytes),
            bytes(cell.app_size),
        ]
    });
    let cells = table(
        "Cells",
        ["Cell", "Download", "Installed", &update, "Update of the app's files"],
        cells,
    );
    let waivers = release.waivers.0.iter().map(|(name, reason)| [name.clone(), reason.clone()]);
    let waivers = table("Waivers", ["Finding", "Reason"], waivers);
    let hosts = hosts_section(release);
    let platforms = release.cells_by_platform();
    let sections: String = platforms.map(|cells| section(release, cells)).collect();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>{title}</title>\n\
         <style>\n{}</style>\n<h1>{title}</h1>\n{cells}{hosts}{waivers}{sections}</html>\n",
        include_str!("report.css")
    )
}

fn hosts_section(release: &Manifest) -> String {
    let kinds = hosts::kinds(release);
    let kinds = table("Hosts", HostKind::HEADING, kinds.iter().map(HostKind::columns));
    let notes = hosts::notes(release).into_iter().map(|note| format!("<p>{}</p>\n", escape(&note)));
    kinds + &notes.collect::<String>() + &findings_table(&hosts::findings(release))
}

fn findings_table(findings: &[Finding]) -> String {
    let rows = findings.iter().map(|finding| {
        [
            finding.severity.to_string(),
            finding.kind.name().to_owned(),
            format!("{}: {}", finding.file, finding.cause),
        ]
    });
    table("Findings", ["Level", "Name", "Cause"], rows)
}

/// A platform's cells hold the same packages.
fn section(release: &Manifest, cells: &[Cell]) -> String {
    let cell = cells.iter().find(|cell| cell.checks.was_tried).unwrap_or(&cells[0]);
    let checks = match (release.checked, cell.checks.was_tried) {
        (false, _) => "The checks were skipped.",
        (true, false) => "The static checks passed. The job had no trial run.",
        (true, true) => "The static checks and the trial run passed.",
    };
    let patched = cell.patched.iter().map(|file| {
        [file.path.clone(), file.original_sha256.short(16), file.patched_sha256.short(16)]
    });
    format!(
        "<h2>{}</h2>\n<p>Plan class <code>{}</code>. {checks}</p>\n{}{}<h3>Installed size by package</h3>\n{}",
        escape(&cell.platform),
        escape(&Vec::from_iter(cells.iter().map(|cell| cell.plan_class.as_str())).join(", ")),
        findings_table(&cell.checks.findings),
        table("Patched DLLs", ["File", "SHA-256 before", "SHA-256 after"], patched),
        bars(cell)
    )
}

fn bars(cell: &Cell) -> String {
    let sizes =
        cell.packages.iter().map(|package| (package.owner.to_string(), package.installed_size));
    let mut sizes: Vec<(String, u64)> = sizes.collect();
    sizes.sort_by_key(|(_, size)| std::cmp::Reverse(*size));
    if sizes.len() > PACKAGES_DRAWN + 1 {
        let rest = sizes.split_off(PACKAGES_DRAWN);
        sizes.push((format!("{} others", rest.len()), rest.iter().map(|(_, size)| size).sum()));
    }
    let largest = sizes.iter().map(|(_, size)| *size).fold(1, u64::max) as f64;
    let bar = |(name, size): &(String, u64)| {
        let (name, width, size) = (escape(name), 100.0 * *size as f64 / largest, bytes(*size));
        format!(
            "<div class=\"bar\"><span>{name}</span><span>{size}</span><i style=\"width:{width:.1}%\"></i></div>\n"
        )
    };
    sizes.iter().map(bar).collect()
}

/// Nothing, if there are no rows.
fn table<const N: usize>(
    title: &str,
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let row = |tag: &str, cells: [String; N]| {
        format!(
            "<tr>{}</tr>\n",
            cells.map(|text| format!("<{tag}>{}</{tag}>", escape(&text))).concat()
        )
    };
    let (heading, rows) = (
        row("th", heading.map(str::to_owned)),
        rows.map(|cells| row("td", cells)).collect::<String>(),
    );
    match rows.is_empty() {
        true => rows,
        false => format!(
            "<h3>{title}</h3>\n<div class=\"table\"><table>\n{heading}{rows}</table></div>\n"
        ),
    }
}
