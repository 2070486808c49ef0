//! A host as BOINC's scheduler sees it, and whether a class admits it.

use boincpack_model::PlanClass;
use boincpack_target::{ComputeCapability, Vendor};
use serde::Serialize;

/// What the scheduler knows of a host, in the numbers of plan classes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Host {
    /// Whether it runs Windows 8.1 or older.
    pub is_old_windows: bool,
    /// 0 on Windows, and on a Linux host that reports no C library.
    pub libc_version: u32,
    /// Its best NVIDIA card.
    pub card: Option<HostCard>,
    /// A card that it has OpenCL for. An NVIDIA card is the one in `card`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opencl: Option<HostDevice>,
}

/// A host's card, as OpenCL shows it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct HostDevice {
    /// Its maker.
    pub vendor: Vendor,
    /// 1.2 is 102.
    pub opencl_version: u32,
    /// Whether it has 64-bit floats.
    pub double_precision: bool,
    /// The memory that it reports, in MiB.
    pub ram_mib: u64,
}

impl HostDevice {
    /// One that lacks nothing.
    pub fn up_to_date(vendor: Vendor) -> Self {
        Self { vendor, opencl_version: u32::MAX, double_precision: true, ram_mib: u64::MAX }
    }
}

/// A host's card and driver.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct HostCard {
    /// The card's architecture.
    pub capability: ComputeCapability,
    /// The memory that it reports, in MiB.
    pub ram_mib: u64,
    /// The newest CUDA that the driver runs.
    pub cuda_version: u32,
    /// 0 if the client could not learn it, which passes every bound.
    pub driver_version: u32,
}

impl Host {
    /// A host that has this card, and no lack of anything else.
    pub fn up_to_date(capability: ComputeCapability) -> Self {
        let cuda_version = u32::MAX;
        let driver_version = u32::MAX;
        let card = HostCard { capability, ram_mib: u64::MAX, cuda_version, driver_version };
        let opencl = Some(HostDevice::up_to_date(Vendor::Nvidia));
        Self { is_old_windows: false, libc_version: u32::MAX, card: Some(card), opencl }
    }

    /// Whether the scheduler may send it `class`, if it has enough CPUs and the right processor.
    pub fn fits(&self, class: &PlanClass) -> bool {
        self.shortfall(class).is_none()
    }

    /// The first thing that keeps it out of `class`, in the order of [`Shortfall`].
    pub(crate) fn shortfall(&self, class: &PlanClass) -> Option<Shortfall> {
        let within =
            |value, least, most: Option<u32>| (least..=most.unwrap_or(u32::MAX)).contains(&value);
        let least_libc = class.min_libc_version.unwrap_or(0);
        let mut tests = vec![
            (Shortfall::Windows, !(class.needs_windows_10 && self.is_old_windows)),
            (Shortfall::Libc, within(self.libc_version, least_libc, class.max_libc_version)),
        ];
        if let Some(needs) = class.accelerator.opencl() {
            match self.opencl.filter(|device| device.vendor == needs.vendor) {
                None if needs.nvidia.is_some() && self.card.is_some() => {
                    tests.push((Shortfall::OpenCl, false))
                }
                None => tests.push((Shortfall::NoCard, false)),
                Some(device) => tests.extend([
                    (
                        Shortfall::Memory,
                        device.ram_mib >= class.accelerator.least_ram_mib().unwrap_or(0),
                    ),
                    (Shortfall::OpenCl, device.opencl_version >= needs.min_opencl_version),
                    (
                        Shortfall::DoublePrecision,
                        device.double_precision || !needs.double_precision,
                    ),
                ]),
            }
        }
        match (class.accelerator.nvidia(), self.card) {
            (None, _) => {}
            (Some(_), None) => tests.push((Shortfall::NoCard, false)),
            (Some(gpu), Some(card)) => {
                let has_driver = card.driver_version == 0
                    || within(card.driver_version, gpu.min_driver_version, gpu.max_driver_version);
                let has_cuda =
                    within(card.cuda_version, gpu.min_cuda_version, gpu.max_cuda_version);
                tests.extend([
                    (
                        Shortfall::Memory,
                        card.ram_mib >= class.accelerator.least_ram_mib().unwrap_or(0),
                    ),
                    (Shortfall::Driver, has_driver && has_cuda),
                    (Shortfall::Card, gpu.cards.contains(card.capability)),
                ]);
            }
        }
        tests.into_iter().filter(|(_, passes)| !passes).map(|(shortfall, _)| shortfall).min()
    }
}

/// Why a class does not admit a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortfall {
    /// Its Windows is too old.
    Windows,
    /// It has no card of the class's vendor.
    NoCard,
    /// Its card has too little memory.
    Memory,
    /// Its driver is out of bounds.
    Driver,
    /// Its C library is.
    Libc,
    /// Its card's architecture is.
    Card,
    /// Its card has no OpenCL, or too old a one.
    OpenCl,
    /// Its card has no 64-bit floats.
    DoublePrecision,
}
