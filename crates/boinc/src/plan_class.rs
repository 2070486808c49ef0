//! Plan classes: the hosts that each admits, and how `plan_class_spec.xml` says so.

use boincpack_target::{CardRange, ComputeCapability};
use serde::{Deserialize, Serialize};

use crate::xml::Writer;

/// Windows 10, as the scheduler numbers it.
const WINDOWS_10: u64 = 1_000_000_000;
/// An older Windows ends its version like `(06.01.7601.00)`. This matches any text without `(0`.
const NOT_OLD_WINDOWS: &str = r"^([^(]|\(+[^(0])*\(*$";

/// Which hosts get an app version, and what they reserve for it. Every bound includes its ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanClass {
    /// Its name.
    pub name: String,
    /// The CPUs that a task reserves.
    pub cpus: f64,
    /// `None` for a class that needs no GPU.
    pub gpu: Option<GpuNeeds>,
    /// 2.17 is 217. Windows hosts count as 0, so their classes must not set it.
    pub min_libc_version: Option<u32>,
    /// Hosts with a newer C library are left to another class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_libc_version: Option<u32>,
    /// What the processor must have, such as `avx2`. [`Host`] is taken to have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cpu_feature: Option<String>,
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
}

/// What a plan class asks of a host's GPU and driver.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GpuNeeds {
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

impl GpuNeeds {
    /// The least memory that a card must report, in MiB.
    pub fn least_ram_mib(&self) -> Option<u64> {
        self.reported_ram_mib.or(self.ram_mib)
    }
}

/// What the scheduler knows of a host, in the numbers of plan classes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Host {
    /// Whether it runs Windows 8.1 or older.
    pub is_old_windows: bool,
    /// 0 on Windows, and on a Linux host that reports no C library.
    pub libc_version: u32,
    /// Its best NVIDIA card.
    pub card: Option<HostCard>,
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
        let (cuda_version, driver_version) = (u32::MAX, u32::MAX);
        let card = HostCard { capability, ram_mib: u64::MAX, cuda_version, driver_version };
        Self { is_old_windows: false, libc_version: u32::MAX, card: Some(card) }
    }
}

/// Why a class does not admit a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shortfall {
    /// Its Windows is too old.
    Windows,
    /// It has no NVIDIA card.
    NoCard,
    /// Its card has too little memory.
    Memory,
    /// Its driver is out of bounds.
    Driver,
    /// Its C library is.
    Libc,
    /// Its card's architecture is.
    Card,
}

impl PlanClass {
    /// Whether the scheduler may send this class to `host`, if that has enough CPUs.
    pub fn admits(&self, host: &Host) -> bool {
        self.shortfall(host).is_none()
    }

    /// The first thing that keeps `host` out, in the order of [`Shortfall`].
    pub fn shortfall(&self, host: &Host) -> Option<Shortfall> {
        let within =
            |value, least, most: Option<u32>| (least..=most.unwrap_or(u32::MAX)).contains(&value);
        let least_libc = self.min_libc_version.unwrap_or(0);
        let mut tests = vec![
            (Shortfall::Windows, !(self.needs_windows_10 && host.is_old_windows)),
            (Shortfall::NoCard, self.gpu.is_none() || host.card.is_some()),
            (Shortfall::Libc, within(host.libc_version, least_libc, self.max_libc_version)),
        ];
        if let (Some(gpu), Some(card)) = (&self.gpu, host.card) {
            let has_driver = card.driver_version == 0
                || within(card.driver_version, gpu.min_driver_version, gpu.max_driver_version);
            let has_cuda = within(card.cuda_version, gpu.min_cuda_version, gpu.max_cuda_version);
            tests.extend([
                (Shortfall::Memory, card.ram_mib >= gpu.least_ram_mib().unwrap_or(0)),
                (Shortfall::Driver, has_driver && has_cuda),
                (Shortfall::Card, gpu.cards.contains(card.capability)),
            ]);
        }
        tests.into_iter().filter(|(_, passes)| !passes).map(|(shortfall, _)| shortfall).min()
    }

    /// Whether it has an upper bound on the driver or the C library.
    pub fn leaves_hosts_to_others(&self) -> bool {
        let on_driver =
            self.gpu.as_ref().and_then(|gpu| gpu.max_cuda_version.or(gpu.max_driver_version));
        on_driver.or(self.max_libc_version).is_some()
    }

    /// Whether its bounds contradict each other, so that no host gets it.
    pub fn admits_no_host(&self) -> bool {
        let is_below = |most: Option<u32>, least| most.is_some_and(|most| most < least);
        is_below(self.max_libc_version, self.min_libc_version.unwrap_or(0))
            || self.gpu.as_ref().is_some_and(|gpu| {
                gpu.cards.is_empty()
                    || is_below(gpu.max_cuda_version, gpu.min_cuda_version)
                    || is_below(gpu.max_driver_version, gpu.min_driver_version)
            })
    }

    /// `min_os_version` would also be held against the version of Linux's kernel.
    fn min_os_version(&self) -> Option<u64> {
        (self.needs_windows_10 && !self.is_for_both_systems).then_some(WINDOWS_10)
    }

    /// The bounds that BOINC has no tag for. Only Linux's classes have an upper one on libc.
    fn os_regex(&self) -> Option<String> {
        let keeps_out_old_windows = self.needs_windows_10 && self.is_for_both_systems;
        let for_libc = self.max_libc_version.map(libc_at_most);
        for_libc.or(keeps_out_old_windows.then(|| NOT_OLD_WINDOWS.to_owned()))
    }
}

/// Matches a Linux version that names no C library, or one like `|libc 2.17` up to `most`.
fn libc_at_most(most: u32) -> String {
    let (major, tens, ones) = (most / 100, most % 100 / 10, most % 10);
    let minors = match tens {
        0 => format!("[0-{ones}]"),
        _ => format!("[0-{}]?[0-9]|{tens}[0-{ones}]", tens - 1),
    };
    let older_majors =
        major.checked_sub(1).map_or(String::new(), |older| format!(r"[0-{older}]\.|"));
    format!(r"^[^|]*$|\|libc ({older_majors}{major}\.({minors})([^0-9]|$))")
}

/// The text of a `plan_class_spec.xml` that holds these classes.
pub fn plan_class_spec(classes: &[PlanClass]) -> String {
    Writer::document("plan_classes", |spec| {
        for class in classes {
            spec.element("plan_class", |xml| {
                xml.value("name", &class.name);
                if let Some(gpu) = &class.gpu {
                    xml.value("gpu_type", "nvidia")
                        .flag("cuda", true)
                        .value("min_nvidia_compcap", gpu.cards.lowest.number())
                        .optional("max_nvidia_compcap", gpu.cards.highest.map(|c| c.number()))
                        .value("min_cuda_version", gpu.min_cuda_version)
                        .optional("max_cuda_version", gpu.max_cuda_version)
                        .value("min_driver_version", gpu.min_driver_version)
                        .optional("max_driver_version", gpu.max_driver_version)
                        .optional("min_gpu_ram_mb", gpu.least_ram_mib())
                        .optional("gpu_ram_used_mb", gpu.least_ram_mib());
                }
                // A scale also enters the scheduler's estimates of time, so only a hint has one.
                xml.value("avg_ncpus", class.cpus)
                    .optional("min_ncpus", (class.cpus > 1.0).then(|| class.cpus.ceil()))
                    .optional("cpu_feature", class.cpu_feature.as_ref())
                    .optional("min_libc_version", class.min_libc_version)
                    .optional("min_os_version", class.min_os_version())
                    .optional("os_regex", class.os_regex())
                    .optional("projected_flops_scale", (!class.is_divided).then_some(class.rank));
            });
        }
    })
}

#[cfg(all(test, unix))]
mod tests {
    use std::process::Command;

    use super::*;

    /// `grep -E` reads the same kind of expression as the scheduler.
    fn matching(regex: &str, versions: &[String]) -> Vec<String> {
        let script = r#"regex=$1; shift; printf '%s\n' "$@" | grep -E -- "$regex""#;
        let output = Command::new("sh").args(["-c", script, "sh", regex]).args(versions).output();
        String::from_utf8(output.unwrap().stdout).unwrap().lines().map(str::to_owned).collect()
    }

    #[test]
    fn a_regex_admits_exactly_the_c_libraries_up_to_its_bound() {
        let linux =
            |libc: u32| format!("Linux 9 [5.4.0|libc {}.{} (GNU libc)]", libc / 100, libc % 100);
        let up_to =
            |most| Vec::from_iter(["5.4.0".to_owned()].into_iter().chain((100..=most).map(linux)));
        for most in [204, 209, 210, 216, 227, 230, 239, 299, 301] {
            assert_eq!(matching(&libc_at_most(most), &up_to(350)), up_to(most), "{most}");
        }
    }

    #[test]
    fn a_class_for_both_systems_keeps_out_only_old_windows() {
        let versions = [
            "Professional x64 Edition, (10.00.19045.00)",
            "CentOS Linux 7 (Core) [3.10.0-862.el7.x86_64|libc 2.17 (GNU libc)]",
            "Ultimate x64 Edition, Service Pack 1, (06.01.7601.00)",
        ]
        .map(str::to_owned);
        assert_eq!(matching(NOT_OLD_WINDOWS, &versions), versions[..2]);
    }
}
