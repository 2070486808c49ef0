//! How `plan_class_spec.xml` says which hosts a class admits.

use boincpack_boinc::xml::Writer;
use boincpack_model::PlanClass;
use boincpack_target::{ComputeCapability, Vendor};

/// Windows 10, as the scheduler numbers it.
const WINDOWS_10: u64 = 1_000_000_000;
/// An older Windows ends its version like `(06.01.7601.00)`. This matches any text without `(0`.
const NOT_OLD_WINDOWS: &str = r"^([^(]|\(+[^(0])*\(*$";

/// The bounds that BOINC has no tag for. Only Linux's classes have an upper one on libc.
fn os_regex(class: &PlanClass) -> Option<String> {
    let keeps_out_old_windows = class.needs_windows_10 && class.is_for_both_systems;
    let for_libc = class.max_libc_version.map(libc_at_most);
    for_libc.or(keeps_out_old_windows.then(|| NOT_OLD_WINDOWS.to_owned()))
}

/// Matches a Linux version that names no C library, or one like `|libc 2.17` up to `most`.
fn libc_at_most(most: u32) -> String {
    let major = most / 100;
    let tens = most % 100 / 10;
    let ones = most % 10;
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
                write_card(xml, class);
                // `min_os_version` would also be held against the version of Linux's kernel.
                let is_for_windows_alone = class.needs_windows_10 && !class.is_for_both_systems;
                // A scale also enters the scheduler's estimates of time, so only a hint has one.
                let has_scale =
                    !class.is_divided && !class.tags.contains_key("projected_flops_scale");
                // The scheduler reads `max_threads` only where `avg_ncpus` is absent.
                xml.optional("avg_ncpus", class.most_cpus.is_none().then_some(class.cpus))
                    .optional("max_threads", class.most_cpus)
                    .optional("min_ncpus", (class.cpus > 1.0).then(|| class.cpus.ceil()))
                    .optional("cpu_feature", class.processor.feature())
                    .optional("min_libc_version", class.min_libc_version)
                    .optional("min_os_version", is_for_windows_alone.then_some(WINDOWS_10))
                    .optional("os_regex", os_regex(class))
                    .optional("projected_flops_scale", has_scale.then_some(class.rank));
                for (tag, values) in &class.tags {
                    for value in values {
                        xml.value(tag, value);
                    }
                }
            });
        }
    })
}

fn write_card(xml: &mut Writer, class: &PlanClass) {
    let accelerator = &class.accelerator;
    xml.optional("gpu_type", accelerator.vendor().map(Vendor::gpu_type));
    if let Some(gpu) = accelerator.nvidia() {
        let above_zero = |number: u32| (number > 0).then_some(number);
        // Without <cuda/>, the scheduler heeds no bound on CUDA's version. The tag asks for nothing else.
        xml.flag("cuda", gpu.min_cuda_version > 0 || gpu.max_cuda_version.is_some())
            .optional(
                "min_nvidia_compcap",
                (gpu.cards.lowest > ComputeCapability::OLDEST).then(|| gpu.cards.lowest.number()),
            )
            .optional("max_nvidia_compcap", gpu.cards.highest.map(|card| card.number()))
            .optional("min_cuda_version", above_zero(gpu.min_cuda_version))
            .optional("max_cuda_version", gpu.max_cuda_version)
            .optional("min_driver_version", above_zero(gpu.min_driver_version))
            .optional("max_driver_version", gpu.max_driver_version);
    }
    if let Some(opencl) = accelerator.opencl() {
        xml.flag("opencl", true)
            .value("min_opencl_version", opencl.min_opencl_version)
            .flag("double_precision_fp", opencl.double_precision);
    }
    let ram_mib = accelerator.least_ram_mib();
    xml.optional("min_gpu_ram_mb", ram_mib).optional(
        "gpu_ram_used_mb",
        ram_mib.filter(|_| !class.tags.contains_key("gpu_ram_used_mb")),
    );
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
