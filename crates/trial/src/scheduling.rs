//! The card that a trial's host has.

use crate::opencl::OWN_DEVICES;
use boincpack_classes::{Host, HostDevice};
use std::process::Command;

use boincpack_model::Cell;
use boincpack_target::ComputeCapability;

const USUAL_CARD: ComputeCapability = ComputeCapability { major: 7, minor: 5 };

/// The best NVIDIA card in this machine, which is the one that a client reports.
pub fn own_card() -> Option<ComputeCapability> {
    let output = Command::new("nvidia-smi")
        .args(["--query-gpu=compute_cap", "--format=csv,noheader"])
        .output()
        .ok()?;
    String::from_utf8_lossy(&output.stdout).lines().filter_map(|line| line.parse().ok()).max()
}

/// A card that one of `cells` admits: as near as may be to this machine's own, or to a usual one.
pub fn likely_card<'a>(cells: impl IntoIterator<Item = &'a Cell>) -> ComputeCapability {
    let wanted = own_card().unwrap_or(USUAL_CARD);
    let ranges = cells.into_iter().filter_map(|cell| cell.runs_on().accelerator.nvidia());
    let nearest = ranges.map(|gpu| gpu.cards.nearest_to(wanted));
    nearest.min_by_key(|card| card.number().abs_diff(wanted.number())).unwrap_or(wanted)
}

/// A host with `card` that one of `cells` admits. With OpenCL, it has this machine's vendor if that is served.
pub fn likely_host<'a>(cells: impl IntoIterator<Item = &'a Cell>, card: ComputeCapability) -> Host {
    let vendors = Vec::from_iter(
        cells.into_iter().filter_map(|cell| Some(cell.needs.accelerator.opencl()?.vendor)),
    );
    let own = vendors
        .iter()
        .find(|vendor| OWN_DEVICES.iter().any(|device| device.vendor == Some(**vendor)));
    Host {
        opencl: own.or(vendors.first()).copied().map(HostDevice::up_to_date),
        ..Host::up_to_date(card)
    }
}
