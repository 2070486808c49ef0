//! One page that shows a release.

use boincpack_classes::hosts;
use boincpack_model::{Cell, Finding, Manifest};
use boincpack_support::text::listed;
use boincpack_support::units::bytes;
use maud::{Markup, html};

use super::explorer;
use super::page::{page, table, table_of};

pub fn of(release: &Manifest) -> String {
    let title = format!("{} {} ({})", release.app, release.version, release.channel);
    let update =
        release.previous.map_or("Update".to_owned(), |version| format!("Update from {version}"));
    let cells = release.original_cells().map(|cell| {
        let update = cell.update_size.map_or("no earlier release given".to_owned(), bytes);
        [
            cell.name(),
            bytes(cell.download_size),
            bytes(cell.installed_size),
            update,
            bytes(cell.app_size),
        ]
    });
    let data = release.data().map(|set| {
        [
            set.owner.to_string(),
            bytes(set.installed_size),
            set.owner.license.clone().unwrap_or("not stated".to_owned()),
        ]
    });
    let waivers = release.waivers.0.iter().map(|(name, reason)| [name.clone(), reason.clone()]);
    let body = html! {
        (table("Cells", ["Cell", "Download", "Installed", &update, "Update of the app's files"], cells))
        (table("Data", ["Set", "Installed", "Licence"], data))
        (explorer::of(release))
        h2 { "Who gets what" }
        (table_of("Hosts", &hosts::table(release, &hosts::kinds(release))))
        @for note in hosts::notes(release) { p { (note) } }
        (findings_table(&hosts::findings(release)))
        @for cells in release.cells_by_platform() { (section(release, cells)) }
        h2 { "For the project" }
        (table("Waivers", ["Finding", "Reason"], waivers))
        h3 { "Making workunits" }
        p { "The first line, for the database, makes time estimates follow the tasks' progress." }
        pre { (release.workunit_commands().join("\n")) }
    };
    page(&title, body)
}

fn findings_table(findings: &[Finding]) -> Markup {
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
fn section(release: &Manifest, cells: &[Cell]) -> Markup {
    let cell = cells.iter().find(|cell| cell.checks.was_tried).unwrap_or(&cells[0]);
    let checks = match (release.checked, cell.checks.was_tried) {
        (false, _) => "The checks were skipped.",
        (true, false) => "The static checks passed. The job had no trial run.",
        _ if cell.checks.lacked_bare_host => "The checks passed, but the trial had no bare host.",
        (true, true) => "The static checks and the trial run passed.",
    };
    let left_out = cell.excluded.iter();
    let left_out =
        left_out.map(|(rule, tally)| [rule.clone(), tally.files.to_string(), bytes(tally.bytes)]);
    let patched = cell.patched.iter().map(|file| {
        [file.path.clone(), file.original_sha256.short(16), file.patched_sha256.short(16)]
    });
    let unknown = cell.checks.gpu_code.iter().flat_map(|own| {
        own.unknown_parts
            .iter()
            .map(|(section, size)| [own.library.clone(), section.clone(), bytes(*size)])
    });
    html! {
        h2 { (cell.platform) }
        p { "Plan class " code { (listed(cells.iter().map(|cell| &cell.plan_class))) } ". " (checks) }
        @for floor in &cell.checks.raised_floors { p { (floor) } }
        (findings_table(&cell.checks.findings))
        (table("Left out", ["Rule", "Files", "Installed size"], left_out))
        (table("Large parts of GPU libraries that are not known as GPU code, and so are never split", ["Library", "Section", "Size"], unknown))
        (table("Patched DLLs", ["File", "SHA-256 before", "SHA-256 after"], patched))
    }
}
