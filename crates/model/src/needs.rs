//! What a cell needs of a host.

use std::collections::BTreeMap;

use boincpack_target::{CardRange, MajorMinor, ProcessorLevel, Vendor};
use serde::{Deserialize, Serialize};

/// Which hosts get an app version, and what they reserve for it. Every bound includes its ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanClass {
    /// Its name.
    pub name: String,
    /// The CPUs that a task reserves.
    pub cpus: f64,
    /// If a task takes as many more as its host allows, the most that it takes in all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub most_cpus: Option<u32>,
    /// What a task computes on, besides those.
    #[serde(rename = "gpu")]
    pub accelerator: Accelerator,
    /// 2.17 is 217. Windows hosts count as 0, so their classes must not set it.
    pub min_libc_version: Option<u32>,
    /// Hosts with a newer C library are left to another class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_libc_version: Option<u32>,
    /// The least processor.
    #[serde(rename = "cpu_feature", default, skip_serializing_if = "ProcessorLevel::is_lowest")]
    pub processor: ProcessorLevel,
    /// Whether it keeps out Windows 8.1 and older, on which the launcher cannot start.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_windows_10: bool,
    /// Whether both Linux and Windows have a version in it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_for_both_systems: bool,
    /// Of the platforms that can run on a host, the one with the highest rank gets it.
    pub rank: f64,
    /// Whether its bounds carry out its rank. If not, the rank is only a hint to the scheduler.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_divided: bool,
    /// The tags that the recipe adds, each with its values.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, Vec<String>>,
}

/// What a platform and a recipe count on, before any file has asked for more.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostPromise {
    /// The oldest glibc, on Linux.
    pub glibc: Option<MajorMinor>,
    /// The least processor.
    pub processor: ProcessorLevel,
    /// Patterns for the libraries that every host has.
    pub system_libraries: Vec<String>,
    /// Whether a task runs only while its host is online.
    pub network: bool,
}

/// A plan class, with its name in each channel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedClass {
    /// The class, under its name in this channel.
    pub class: PlanClass,
    /// Its name in the other channel.
    pub other_name: String,
}

/// The kind of device that a class asks for, with what it asks of that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Accelerator {
    /// The processor alone.
    #[default]
    None,
    /// An NVIDIA card, through CUDA.
    Cuda(CudaNeeds),
    /// One vendor's card, through OpenCL.
    OpenCl(OpenClNeeds),
}

impl Accelerator {
    /// Whether a task takes a card of any kind.
    pub fn is_gpu(&self) -> bool {
        *self != Self::None
    }

    /// The least memory that a card must report, in MiB.
    pub fn least_ram_mib(&self) -> Option<u64> {
        match self {
            Self::None => None,
            Self::Cuda(cuda) => cuda.least_ram_mib(),
            Self::OpenCl(opencl) => opencl.ram.map(|ram| ram.reported_mib),
        }
    }

    /// The maker of the card that a task takes.
    pub fn vendor(&self) -> Option<Vendor> {
        match self {
            Self::None => None,
            Self::Cuda(_) => Some(Vendor::Nvidia),
            Self::OpenCl(opencl) => Some(opencl.vendor),
        }
    }

    /// The words by which BOINC knows it in a class's name.
    pub fn words(&self) -> Vec<&'static str> {
        match self {
            Self::None => Vec::new(),
            Self::Cuda(_) => vec!["cuda"],
            Self::OpenCl(opencl) => vec!["opencl", opencl.vendor.gpu_type()],
        }
    }

    /// For what concerns OpenCL alone.
    pub fn opencl(&self) -> Option<&OpenClNeeds> {
        if let Self::OpenCl(opencl) = self { Some(opencl) } else { None }
    }

    /// Its bounds on an NVIDIA card and its driver, whether that is used through CUDA or OpenCL.
    pub fn nvidia(&self) -> Option<&CudaNeeds> {
        self.cuda().or_else(|| self.opencl()?.nvidia.as_ref())
    }

    /// Like [`Self::nvidia`], for changing them.
    pub fn nvidia_mut(&mut self) -> Option<&mut CudaNeeds> {
        match self {
            Self::None => None,
            Self::Cuda(cuda) => Some(cuda),
            Self::OpenCl(opencl) => opencl.nvidia.as_mut(),
        }
    }

    /// For what concerns CUDA alone, such as its machine code.
    pub fn cuda(&self) -> Option<&CudaNeeds> {
        if let Self::Cuda(cuda) = self { Some(cuda) } else { None }
    }

    /// Like [`Self::cuda`], for changing it.
    pub fn cuda_mut(&mut self) -> Option<&mut CudaNeeds> {
        if let Self::Cuda(cuda) = self { Some(cuda) } else { None }
    }
}

/// What a plan class asks of a card that is used through OpenCL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenClNeeds {
    /// The card's maker.
    pub vendor: Vendor,
    /// 1.2 is 102.
    pub min_opencl_version: u32,
    /// Whether it must have 64-bit floats.
    pub double_precision: bool,
    /// Its least memory.
    pub ram: Option<GpuRam>,
    /// For NVIDIA, the cards and drivers. Their bounds leave to CUDA the hosts that can have that.
    pub nvidia: Option<CudaNeeds>,
}

/// What a plan class asks of an NVIDIA card and its driver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CudaNeeds {
    /// The cards that it admits.
    #[serde(flatten)]
    pub cards: CardRange,
    /// 11.3 is 11030.
    pub min_cuda_version: u32,
    /// Drivers with a newer CUDA are left to another class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_cuda_version: Option<u32>,
    /// 465.19 is 46519.
    pub min_driver_version: u32,
    /// Newer drivers are left to another class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_driver_version: Option<u32>,
    /// The least memory, in MiB, as the recipe gives it.
    pub ram_mib: Option<u64>,
    /// What a card must report, if that is less: cards keep some of their memory to themselves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reported_ram_mib: Option<u64>,
}

impl CudaNeeds {
    /// The least memory that a card must report, in MiB.
    pub fn least_ram_mib(&self) -> Option<u64> {
        self.reported_ram_mib.or(self.ram_mib)
    }
}

impl PlanClass {
    /// The CPUs that a task gets on a host that lets BOINC use so many.
    pub fn cpus_on(&self, allowed: usize) -> f64 {
        self.most_cpus.map_or(self.cpus, |most| (allowed as f64).min(most.into()).max(self.cpus))
    }

    /// Whether it has an upper bound on the driver or the C library.
    pub fn leaves_hosts_to_others(&self) -> bool {
        let on_driver = self
            .accelerator
            .nvidia()
            .and_then(|gpu| gpu.max_cuda_version.or(gpu.max_driver_version));
        on_driver.or(self.max_libc_version).is_some()
    }

    /// Whether its bounds contradict each other, so that no host gets it.
    pub fn admits_no_host(&self) -> bool {
        let is_below = |most: Option<u32>, least| most.is_some_and(|most| most < least);
        is_below(self.max_libc_version, self.min_libc_version.unwrap_or(0))
            || self.accelerator.nvidia().is_some_and(|gpu| {
                gpu.cards.is_empty()
                    || is_below(gpu.max_cuda_version, gpu.min_cuda_version)
                    || is_below(gpu.max_driver_version, gpu.min_driver_version)
            })
    }
}

/// A size of card for which the app has settings of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tier {
    /// Its name.
    pub name: String,
    /// The least memory of its cards.
    pub ram: GpuRam,
}

/// A least size of GPU memory.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuRam {
    /// In MiB, as the recipe gives it.
    pub mib: u64,
    /// What a card must report to count as that large.
    pub reported_mib: u64,
}

impl GpuRam {
    /// Whole gigabytes are the size that a card is sold as, of which it reports a little less.
    pub fn of(bytes: u64) -> Self {
        /// Less than the step from one size of card to the next.
        const MOST_UNREPORTED_MIB: u64 = 768;
        let mib = bytes.div_ceil(1 << 20);
        let unit = [1 << 30, 1_000_000_000].into_iter().find(|unit| bytes.is_multiple_of(*unit));
        let sold_as = unit.map(|unit| bytes / unit * 1024);
        let least = sold_as.map_or(mib, |size| size - size.div_ceil(10).min(MOST_UNREPORTED_MIB));
        Self { mib, reported_mib: least.min(mib) }
    }
}
