//! What `release` prints.

use std::path::Path;

use boincpack_build::Plan;
use boincpack_release::{Cell, Manifest};
use boincpack_support::units::bytes;

use crate::table::table;

const LARGEST_SHOWN: usize = 5;

pub fn of_plan(plan: &Plan, out: &Path) -> String {
    let rows = plan.cells.iter().map(|cell| {
        [cell.name(), out.join(&cell.folder).display().to_string(), cell.packages.len().to_string()]
    });
    let twins = match plan.twins {
        0 => String::new(),
        count => {
            format!("To divide the hosts, {count} more versions would repeat these cells' files.\n")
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

pub fn of_release(manifest: &Manifest, out: &Path) -> String {
    let (app, platforms) = (&manifest.app, manifest.cells_by_platform());
    format!(
        "{}To make workunits, with time estimates that follow the tasks' progress:\n  \
         UPDATE app SET fraction_done_exact=1 WHERE name='{app}';\n  {}\n\n{}",
        platforms.map(|cells| where_the_bytes_are(&cells[0])).collect::<String>(),
        manifest.workunit.create_work(app, &Manifest::template_paths(app)),
        of_cells(manifest, "is in", out)
    )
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
