//! A post for the project's message board.

use boincpack_model::{
    Accelerator, Cell, Channel, Manifest, OpenClNeeds, PackageSummary, PlanClass,
};
use boincpack_support::units::bytes;
use boincpack_target::{MajorMinor, Os};

use crate::project_files::Samples;

/// The driver's cache, and the launcher's limit on each of four others.
const MOST_COMPILED_CODE: u64 = (1 << 30) + 4 * 250_000_000;

/// The bytes of a job's inputs, by its sample.
#[derive(Clone, Copy)]
struct InputSizes {
    /// Downloaded once, and kept.
    sticky: u64,
    /// Downloaded for each task, and kept while it waits or runs.
    own: u64,
}

pub fn of(release: &Manifest, samples: &Samples) -> String {
    let size = |is_sticky| {
        let own =
            samples.iter().filter(|(name, _)| release.workunit.sticky.contains(name) == is_sticky);
        own.map(|(_, bytes)| bytes.len() as u64).sum()
    };
    let inputs = InputSizes { sticky: size(true), own: size(false) };
    let Manifest { app, version, .. } = release;
    let audience = match release.channel {
        Channel::Beta => {
            " It is a test version: to get it, allow test applications in your project preferences."
        }
        Channel::Stable => "",
    };
    let sent = release.original_cells().filter(|cell| !cell.needs.admits_no_host());
    let cells: String = sent.map(|cell| describe(release, cell, inputs)).collect();
    let has_cells_with =
        |gpu| release.cells.iter().any(|cell| cell.needs.accelerator.is_gpu() == gpu);
    let mut notes = String::new();
    if inputs.own > 0 {
        notes += &format!(
            " Each task also downloads about {} of inputs, which take that much disk while it waits. The disk counts one that waits.",
            bytes(inputs.own)
        );
    }
    if inputs.sticky > 0 {
        notes += &format!(
            " The download counts about {} of inputs that tasks share.",
            bytes(inputs.sticky)
        );
    }
    if has_cells_with(true) {
        notes += &format!(
            " Code that your card's driver or the app compiles may add up to {}.",
            bytes(MOST_COMPILED_CODE)
        );
    }
    let has_cells_for = |is_wanted: fn(&Accelerator) -> bool| {
        release.cells.iter().any(|cell| is_wanted(&cell.needs.accelerator))
    };
    if has_cells_for(|own| own.cuda().is_some())
        && has_cells_for(|own| own.opencl().is_some_and(|own| own.nvidia.is_some()))
    {
        notes += "\n\nAn NVIDIA card gets the OpenCL version only if it can run no CUDA version.";
    }
    if has_cells_with(true) && has_cells_with(false) {
        notes += "\n\nA computer with a card also gets the CPU version, which is a second download. \
                  To avoid that, turn off \"Use CPU\" in your project preferences.";
    }
    for (place, PackageSummary { owner, installed_size, .. }) in release.data().enumerate() {
        let license = owner
            .license
            .as_ref()
            .map_or(String::new(), |license| format!(", under the licence {license}"));
        let start = if place == 0 {
            "\n\nIt comes with this data, which later versions do not download again unless it changes:"
        } else {
            ""
        };
        notes += &format!("{start}\n  {} ({}){license}", owner.name, bytes(*installed_size));
    }
    format!(
        "{app} {version} is out.{audience}\n\nIt is downloaded and unpacked once, and all tasks share that copy. \
         \"Disk\" is what BOINC must be allowed to use for it with one task at a time. Each further task needs {}, \
         and an update needs room for both versions until the older one's tasks are done.{notes}\n{cells}",
        bytes(release.workunit.disk_bound)
    )
}

/// The scheduler sends a task only if the disk bound is free, with the app already there.
fn disk_for_one_task(release: &Manifest, cell: &Cell, inputs: InputSizes) -> u64 {
    /// For the launcher's records and the client's own files.
    const BESIDES: u64 = 50_000_000;
    /// Sizes are shown no finer, and rounding must not take any away.
    const STEP: u64 = 10_000_000;
    (cell.disk_size() + inputs.sticky + 2 * inputs.own + release.workunit.disk_bound + BESIDES)
        .next_multiple_of(STEP)
}

fn describe(release: &Manifest, cell: &Cell, inputs: InputSizes) -> String {
    let system = match (cell.os, cell.runs_on().min_libc_version) {
        (Os::Windows, _) => "Windows 10 or later".to_owned(),
        (Os::Linux, None) => "Linux".to_owned(),
        (Os::Linux, Some(glibc)) => {
            format!("Linux with glibc {}.{} or newer", glibc / 100, glibc % 100)
        }
    };
    let feature = cell.needs.processor.feature();
    let processor = feature.map_or(String::new(), |feature| format!(", with {feature}"));
    let network = if cell.needs_network() { "  Network: needed while a task runs\n" } else { "" };
    let update = release.previous.zip(cell.update_size);
    let update = update.map_or(String::new(), |(version, size)| {
        format!(", or {} if you have {version}", bytes(size))
    });
    format!(
        "\n{system} ({})\n  Download: {}{update}\n  Disk: {}\n  CPUs: {}{processor}\n{network}{}",
        cell.name(),
        bytes(cell.download_size + inputs.sticky + inputs.own),
        bytes(disk_for_one_task(release, cell, inputs)),
        cpus(&cell.needs),
        card(&cell.runs_on().accelerator)
    )
}

fn cpus(class: &PlanClass) -> String {
    let more = class.most_cpus.map(|most| format!(" to {most}, as many as you let BOINC use"));
    format!("{}{}", class.cpus, more.unwrap_or_default())
}

fn opencl_card(needs: &OpenClNeeds) -> String {
    let doubles = if needs.double_precision { ", and double precision" } else { "" };
    let memory =
        needs.ram.map_or(String::new(), |ram| format!("  GPU memory: {} MiB or more\n", ram.mib));
    let version = MajorMinor::of_hundreds(needs.min_opencl_version);
    format!(
        "  Card: {}, with a driver for OpenCL {version} or newer{doubles}\n{memory}",
        needs.vendor.title()
    )
}

fn card(accelerator: &Accelerator) -> String {
    let gpu = match accelerator {
        Accelerator::None => return String::new(),
        Accelerator::OpenCl(needs) => return opencl_card(needs),
        Accelerator::Cuda(cuda) => cuda,
    };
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
