//! One page that shows a release. It loads nothing from elsewhere.

use boincpack_boinc::xml::escape;
use boincpack_checks::Finding;
use boincpack_support::units::bytes;

use super::explorer;
use crate::hosts::{self, HostKind};
use crate::{Cell, Manifest};

/// The browser itself then refuses any request.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";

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
    let (explorer, hosts) = (explorer::of(release), hosts_section(release));
    let platforms = release.cells_by_platform();
    let sections: String = platforms.map(|cells| section(release, cells)).collect();
    let workunits = escape(&release.workunit_commands().join("\n"));
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"{POLICY}\">\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n<title>{title}</title>\n\
         <style>\n{}</style>\n<h1>{title}</h1>\n{cells}{explorer}<h2>Who gets what</h2>\n{hosts}{sections}\
         <h2>For the project</h2>\n{waivers}<h3>Making workunits</h3>\n\
         <p>The first line, for the database, makes time estimates follow the tasks' progress.</p>\n\
         <pre>{workunits}</pre>\n</html>\n",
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
            finding.fix.clone(),
        ]
    });
    table("Findings", ["Level", "Name", "Cause", "Fix"], rows)
}

/// A platform's cells hold the same packages.
fn section(release: &Manifest, cells: &[Cell]) -> String {
    let cell = cells.iter().find(|cell| cell.checks.was_tried).unwrap_or(&cells[0]);
    let checks = match (release.checked, cell.checks.was_tried) {
        (false, _) => "The checks were skipped.",
        (true, false) => "The static checks passed. The job had no trial run.",
        (true, true) => "The static checks and the trial run passed.",
    };
    let left_out = cell.excluded.iter();
    let left_out =
        left_out.map(|(rule, tally)| [rule.clone(), tally.files.to_string(), bytes(tally.bytes)]);
    let patched = cell.patched.iter().map(|file| {
        [file.path.clone(), file.original_sha256.short(16), file.patched_sha256.short(16)]
    });
    format!(
        "<h2>{}</h2>\n<p>Plan class <code>{}</code>. {checks}</p>\n{}{}{}",
        escape(&cell.platform),
        escape(&Vec::from_iter(cells.iter().map(|cell| cell.plan_class.as_str())).join(", ")),
        findings_table(&cell.checks.findings),
        table("Left out", ["Rule", "Files", "Installed size"], left_out),
        table("Patched DLLs", ["File", "SHA-256 before", "SHA-256 after"], patched),
    )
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
