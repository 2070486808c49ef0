//! What BOINC's server cannot hold, and workunit settings that contradict each other.

use boincpack_boinc::server::{MOST_LOADED_VERSIONS, Templates};
use boincpack_recipe::RECIPE_FILE;

use crate::{Finding, FindingKind};

/// The scheduler holds 262,143 bytes of a version's XML. A file takes this much with a long URL.
const MOST_FILES: usize = 262_143 / 690;
/// A workunit's or result's XML holds 65,535 bytes, and each file takes up to this much of it.
const MOST_SLOT_FILES: usize = 65_535 / 700;
/// A workunit keeps its output template's path in this many characters.
const LONGEST_TEMPLATE_PATH: usize = 63;
/// The speeds of a modest card and of one core, in operations a second.
const USUAL_GPU_SPEED: f64 = 1e12;
const USUAL_CORE_SPEED: f64 = 5e9;

/// Judges the number of files in one app version.
pub fn of_version(files: usize) -> Option<Finding> {
    (files > MOST_FILES).then(|| {
        let cause =
            format!("a version would have {files} files, and BOINC holds about {MOST_FILES}");
        FindingKind::BoincLimit.error(
            RECIPE_FILE,
            cause,
            "put the app's large files in one archive, or list fewer [pack] gpu_groups",
        )
    })
}

/// `app` is the beta channel's name, which is the longer.
pub fn of_release(
    app: &str,
    versions: usize,
    workunit: &Templates,
    uses_gpu: bool,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut refuse = |kind: FindingKind, cause: String, fix: &str| {
        findings.push(kind.error(RECIPE_FILE, cause, fix))
    };
    if 2 * versions >= MOST_LOADED_VERSIONS {
        refuse(
            FindingKind::BoincLimit,
            format!(
                "both channels would have {versions} versions each, and a project's feeder exits \
                 at {MOST_LOADED_VERSIONS}"
            ),
            "use fewer platforms, memory tiers or GPU groups",
        );
    }
    let template = format!("templates/{app}_out_00.00");
    if template.len() > LONGEST_TEMPLATE_PATH {
        let cause = format!("BOINC would cut {template} at {LONGEST_TEMPLATE_PATH} characters");
        refuse(FindingKind::BoincLimit, cause, "shorten [app] name");
    }
    for (key, names) in [("inputs", &workunit.inputs), ("outputs", &workunit.outputs)] {
        if names.len() > MOST_SLOT_FILES {
            let cause = format!(
                "[workunit] has {} {key}, and BOINC holds about {MOST_SLOT_FILES}",
                names.len()
            );
            refuse(FindingKind::BoincLimit, cause, "put them in an archive");
        }
        if let Some(name) = names.iter().find(|name| name.len() > 200) {
            refuse(
                FindingKind::BoincLimit,
                format!("a slot's path has no room for {name}"),
                "shorten it",
            );
        }
    }
    let limits = &workunit.limits;
    let speed = if uses_gpu { USUAL_GPU_SPEED } else { USUAL_CORE_SPEED };
    let seconds = limits.fpops_estimate.unwrap_or(0.0) / speed;
    let deadline = limits.deadline_seconds.unwrap_or(7 * 86_400) as f64;
    if seconds > deadline {
        let [days, allowed] = [seconds, deadline].map(|seconds| seconds / 86_400.0);
        refuse(
            FindingKind::Estimate,
            format!(
                "by fpops_estimate a usual host needs {days:.1} days, and the deadline is {allowed:.1}"
            ),
            "lower it to a task's seconds times its host's FLOPS; for credit, set [workunit] credit",
        );
    }
    findings
}
