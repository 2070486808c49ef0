//! The ways in which hosts differ, and the values at which a release's classes tell them apart.

use std::collections::BTreeSet;

use boincpack_model::{CudaNeeds, PlanClass};
use boincpack_target::{ComputeCapability, MajorMinor, Os, Vendor, cuda};

use crate::{Host, HostCard};

/// Stands for every C library that is older than any class asks for.
const OLDEST_LIBC: u32 = 200;
/// Likewise for a driver, with its CUDA, and for a card.
const OLDEST_DRIVER: (u32, u32) = (30_400, 5000);
const OLDEST_CARD: u32 = 10;
const OLDEST_OPENCL: u32 = 100;

/// One value of one trait. It stands for all up to the next step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Linux,
    OldWindows,
    Windows,
    NoCard,
    Memory(u64),
    Vendor(Vendor),
    Driver { number: u32, cuda: u32 },
    NoLibc,
    Libc(u32),
    Card(ComputeCapability),
    NoOpenCl,
    OpenCl(u32),
    DoublePrecision(bool),
}

/// The steps of the system, GPU memory, vendor, driver, C library, card, OpenCL and double
/// precision, each in rising order.
pub fn steps(os: Os, classes: &[&PlanClass]) -> [Vec<Step>; 8] {
    let gpus = || classes.iter().filter_map(|class| class.accelerator.nvidia());
    let versions =
        || classes.iter().filter_map(|class| Some(class.accelerator.opencl()?.min_opencl_version));
    let has_opencl = versions().next().is_some();
    let vendors = Vendor::ALL.into_iter().filter(|vendor| has_opencl || *vendor == Vendor::Nvidia);
    let opencls = rising(OLDEST_OPENCL, versions()).map(Step::OpenCl).filter(|_| has_opencl);
    let systems = match os {
        Os::Linux => vec![Step::Linux],
        Os::Windows => vec![Step::OldWindows, Step::Windows],
    };
    let sizes = classes.iter().filter_map(|class| class.accelerator.least_ram_mib());
    let memory = rising(1, sizes).map(Step::Memory);
    let drivers = rising(OLDEST_DRIVER, gpus().flat_map(driver_edges));
    let libc_edges = |class: &&PlanClass| [class.min_libc_version, after(class.max_libc_version)];
    let libcs = rising(OLDEST_LIBC, classes.iter().flat_map(libc_edges).flatten()).map(Step::Libc);
    let card_edges = |gpu: &CudaNeeds| {
        let newest = gpu.cards.highest.map(ComputeCapability::architecture);
        [Some(gpu.cards.lowest.architecture()), after(newest)]
    };
    let cards = rising(OLDEST_CARD, gpus().flat_map(card_edges).flatten());
    [
        systems,
        [Step::NoCard].into_iter().chain(memory).collect(),
        vendors.map(Step::Vendor).collect(),
        drivers.map(|(number, cuda)| Step::Driver { number, cuda }).collect(),
        [Step::NoLibc].into_iter().chain(libcs.filter(|_| os.has_glibc())).collect(),
        cards.map(|card| Step::Card(ComputeCapability::of_architecture(card))).collect(),
        [Step::NoOpenCl].into_iter().chain(opencls).collect(),
        [false, true].map(Step::DoublePrecision).to_vec(),
    ]
}

fn rising<T: Ord + Copy>(first: T, edges: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let later = BTreeSet::from_iter(edges.filter(|edge| *edge > first));
    [first].into_iter().chain(later)
}

fn after(most: Option<u32>) -> Option<u32> {
    most.map(|most| most.saturating_add(1))
}

/// The first driver that a class admits and the first that it no longer does, each with its CUDA.
fn driver_edges(gpu: &CudaNeeds) -> Vec<(u32, u32)> {
    let first_with = |number: u32, level: u32| {
        let number =
            number.max(cuda::first_driver(MajorMinor::of_cuda_version(level)).in_hundreds());
        let own = cuda::of_driver(MajorMinor::of_hundreds(number));
        (number, own.map_or(0, MajorMinor::as_cuda_version).max(level))
    };
    let mut edges = vec![first_with(gpu.min_driver_version, gpu.min_cuda_version)];
    edges.extend(after(gpu.max_cuda_version).map(|level| first_with(0, level)));
    edges.extend(after(gpu.max_driver_version).map(|number| first_with(number, 0)));
    edges
}

/// The host that has these steps, and is up to date otherwise.
pub fn host_with(steps: &[Step]) -> Host {
    let mut host = Host::up_to_date(ComputeCapability::of_architecture(OLDEST_CARD));
    for step in steps {
        if let Some(device) = &mut host.opencl {
            match *step {
                Step::Memory(size) => device.ram_mib = size,
                Step::Vendor(vendor) => device.vendor = vendor,
                Step::OpenCl(version) => device.opencl_version = version,
                Step::DoublePrecision(has) => device.double_precision = has,
                Step::NoCard | Step::NoOpenCl => host.opencl = None,
                _ => {}
            }
        }
        match (*step, &mut host.card) {
            (Step::OldWindows, _) => host.is_old_windows = true,
            (Step::NoCard | Step::Vendor(Vendor::Amd | Vendor::Intel), card) => *card = None,
            (Step::NoLibc, _) => host.libc_version = 0,
            (Step::Libc(version), _) => host.libc_version = version,
            (Step::Memory(size), Some(card)) => card.ram_mib = size,
            (Step::Card(capability), Some(card)) => card.capability = capability,
            (Step::Driver { number, cuda }, Some(card)) => {
                *card = HostCard { driver_version: number, cuda_version: cuda, ..*card };
            }
            _ => {}
        }
    }
    host
}

/// In words, the hosts from `steps[start]` on, and before `steps[end]` if there is one.
pub fn describe(steps: &[Step], start: usize, end: usize) -> String {
    // The first step that has a number is the open lower end.
    let is_lowest = !steps[..start].iter().any(|step| value(*step).is_some());
    let from = value(steps[start]);
    let before = steps.get(end).copied();
    match (steps[start], before) {
        (Step::Linux, _) => "Linux".to_owned(),
        (Step::OldWindows, None) => "Windows".to_owned(),
        (Step::OldWindows, _) => "Windows 8.1 or older".to_owned(),
        (Step::Windows, _) => "Windows 10 or later".to_owned(),
        (Step::NoCard, _) if end == 1 => "no card".to_owned(),
        (Step::NoLibc, Some(_)) if end == 1 => "not reported".to_owned(),
        _ if start == 0 && before.is_none() => "any".to_owned(),
        (Step::NoOpenCl, _) if end == 1 => "none".to_owned(),
        (Step::DoublePrecision(has), _) => if has { "yes" } else { "no" }.to_owned(),
        (Step::Vendor(_), _) => {
            Vec::from_iter(steps[start..end].iter().filter_map(|step| value(*step))).join(" or ")
        }
        (Step::NoCard | Step::NoLibc | Step::NoOpenCl, _) => {
            format!("none, or below {}", before.and_then(value).unwrap_or_default())
        }
        (Step::Memory(_), None) if is_lowest => "any card".to_owned(),
        (_, None) if is_lowest => "any reported".to_owned(),
        (_, None) => format!("{} and up", from.unwrap_or_default()),
        (_, Some(next)) if is_lowest => format!("below {}", value(next).unwrap_or_default()),
        (_, Some(next)) => match [from, value(just_before(next))].map(Option::unwrap_or_default) {
            [from, to] if from == to => from,
            [from, to] => format!("{from} to {to}"),
        },
    }
}

fn just_before(step: Step) -> Step {
    match step {
        Step::Memory(size) => Step::Memory(size - 1),
        Step::Driver { number, cuda } => Step::Driver { number: number - 1, cuda },
        Step::Libc(version) => Step::Libc(version - 1),
        Step::OpenCl(version) => Step::OpenCl(version - 1),
        Step::Card(card) => Step::Card(ComputeCapability::of_architecture(card.architecture() - 1)),
        other => other,
    }
}

fn value(step: Step) -> Option<String> {
    match step {
        Step::Memory(size) => Some(format!("{size} MiB")),
        Step::Driver { number, .. } => Some(format!("{}.{:02}", number / 100, number % 100)),
        Step::Vendor(vendor) => Some(vendor.title().to_owned()),
        Step::Libc(version) | Step::OpenCl(version) => {
            Some(MajorMinor::of_hundreds(version).to_string())
        }
        Step::Card(card) => Some(card.to_string()),
        _ => None,
    }
}
