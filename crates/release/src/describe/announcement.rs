//! A post for the project's message board.

use boincpack_boinc::server::GpuNeeds;
use boincpack_support::units::bytes;
use boincpack_target::Os;

use crate::{Cell, Channel, Manifest};

pub fn of(release: &Manifest) -> String {
    let Manifest { app, version, .. } = release;
    let audience = match release.channel {
        Channel::Beta => {
            " It is a test version: to get it, allow test applications in your project preferences."
        }
        Channel::Stable => "",
    };
    let cells: String = release.cells.iter().map(|cell| describe(release, cell)).collect();
    format!(
        "{app} {version} is out.{audience}\n\nIt is downloaded and unpacked once, and all tasks share that copy. \
         Each task may write {} more.\n{cells}",
        bytes(release.trial.slot_disk)
    )
}

fn describe(release: &Manifest, cell: &Cell) -> String {
    let system = match (cell.os, cell.needs.min_libc_version) {
        (Os::Windows, _) => "Windows".to_owned(),
        (Os::Linux, None) => "Linux".to_owned(),
        (Os::Linux, Some(glibc)) => {
            format!("Linux with glibc {}.{} or newer", glibc / 100, glibc % 100)
        }
    };
    let update = release.previous.zip(cell.update_size);
    let update = update.map_or(String::new(), |(version, size)| {
        format!(", or {} if you have {version}", bytes(size))
    });
    format!(
        "\n{system} ({})\n  Download: {}{update}\n  Disk: {}\n  CPUs: {}\n{}",
        cell.name(),
        bytes(cell.download_size),
        bytes(cell.download_size + cell.installed_size),
        cell.needs.cpus,
        cell.needs.gpu.as_ref().map_or(String::new(), card)
    )
}

fn card(gpu: &GpuNeeds) -> String {
    let newest = gpu.cards.highest.map_or("or higher".to_owned(), |newest| format!("to {newest}"));
    let memory =
        gpu.ram_mib.map_or(String::new(), |size| format!("  GPU memory: {size} MiB or more\n"));
    format!(
        "  Card: NVIDIA, compute capability {} {newest}\n  Driver: {}.{:02} or newer\n{memory}",
        gpu.cards.lowest,
        gpu.min_driver_version / 100,
        gpu.min_driver_version % 100
    )
}
