//! What BOINC's server cannot hold, and workunit settings that contradict each other.

use boincpack_boinc::server::{
    Limits, MOST_LOADED_VERSIONS, MOST_VERSION_FILES, Templates, both_channels_fit,
};
use boincpack_model::{Finding, FindingKind, PlanClass};
use boincpack_recipe::{RECIPE_FILE, Workunit};

/// A workunit's or result's XML holds 65,535 bytes, and each file takes up to this much of it.
const MOST_SLOT_FILES: usize = 65_535 / 700;
/// A workunit keeps its output template's path in this many characters.
const LONGEST_TEMPLATE_PATH: usize = 63;
/// The speeds of a modest card and of one core, in operations a second.
const USUAL_GPU_SPEED: f64 = 1e12;
const USUAL_CORE_SPEED: f64 = 5e9;
/// Until a host has results, the scheduler takes a task to run at the speed of the cores that it
/// reserves, and counts any card as ten more. This is a usual result of the client's benchmark.
const BENCHMARKED_CORE_SPEED: f64 = 4.5e9;
const CORES_FOR_A_CARD: f64 = 10.0;
/// What `create_work` assumes.
const BOINCS_FPOPS_ESTIMATE: f64 = 3.6e12;
const DAY: f64 = 86_400.0;

/// Judges the number of files in one app version.
pub fn of_version(files: usize) -> Option<Finding> {
    (files > MOST_VERSION_FILES).then(|| {
        let cause =
            format!("a version would have {files} files, and BOINC holds about {MOST_VERSION_FILES}");
        FindingKind::BoincLimit.error(
            RECIPE_FILE,
            cause,
            "put the app's large files into one set of [data], join small sets, or list fewer [pack] gpu_groups",
        )
    })
}

/// `app` is the beta channel's name, which is the longer.
pub fn of_release(app: &str, versions: usize, workunit: &Templates) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut refuse = |kind: FindingKind, cause: String, fix: &str| {
        findings.push(kind.error(RECIPE_FILE, cause, fix))
    };
    if !both_channels_fit(versions) {
        refuse(
            FindingKind::BoincLimit,
            format!(
                "both channels would have {versions} versions each, and a project's feeder exits \
                 at {MOST_LOADED_VERSIONS}"
            ),
            "use fewer platforms or GPU groups",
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
    findings
}

/// Judges the estimate of work and the deadline, for the hosts of `class`.
pub fn of_time(workunit: &Workunit, class: &PlanClass) -> Option<Finding> {
    let (usual_speed, cores) = match class.accelerator.is_gpu() {
        true => (USUAL_GPU_SPEED, class.cpus + CORES_FOR_A_CARD),
        false => (USUAL_CORE_SPEED, class.cpus),
    };
    let first_speed = cores * BENCHMARKED_CORE_SPEED;
    if workunit.fpops_estimate.or(workunit.fpops_bound).is_none() {
        let cause = format!(
            "[workunit] has neither fpops_estimate nor fpops_bound, so a new host expects a task to take some {:.0} s, and may fetch too many",
            BOINCS_FPOPS_ESTIMATE / first_speed
        );
        let fix = "set fpops_estimate to a task's seconds times its host's FLOPS";
        return Some(FindingKind::Estimate.warning(RECIPE_FILE, cause, fix));
    }
    let allowed = workunit.deadline.map_or(Limits::USUAL_DEADLINE_SECONDS, |time| time.0) / DAY;
    let [usual_days, first_days] = [usual_speed, first_speed]
        .map(|speed| workunit.fpops_estimate.unwrap_or(0.0) / speed / DAY);
    if usual_days > allowed {
        let cause = format!(
            "by fpops_estimate a usual host needs {usual_days:.1} days, and the deadline is {allowed:.1}"
        );
        let fix = "lower it to a task's seconds times its host's FLOPS; for credit, set [workunit] credit";
        return Some(FindingKind::Estimate.error(RECIPE_FILE, cause, fix));
    }
    (first_days > allowed).then(|| {
        let cause = format!(
            "the scheduler starts a host at about {:.0} GFLOPS, so it expects a first task to take {first_days:.1} days, and the deadline is {allowed:.1}",
            first_speed / 1e9
        );
        FindingKind::Estimate.warning(RECIPE_FILE, cause, "lower fpops_estimate, or lengthen the deadline")
    })
}
