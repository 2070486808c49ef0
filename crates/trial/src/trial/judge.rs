//! Comparing what a trial measured with what the recipe declares.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;

use boincpack_boinc::job::JobTask;
use boincpack_boinc::server::Limits;
use boincpack_model::{Cell, Finding, FindingKind, Manifest, Tier};
use boincpack_pack::Job;
use boincpack_recipe::RECIPE_FILE;
use boincpack_support::text::listed;
use boincpack_support::units::bytes;

use crate::Usage;

/// In a shorter task, starting up outweighs the work.
const SHORTEST_JUDGED: f64 = 2.0;
const SHORTEST_STALL: f64 = 5.0;

pub fn outputs(manifest: &Manifest, slot: &Path) -> Vec<Finding> {
    let limit = manifest.workunit.max_output_size;
    // The launcher has failed the job if one is missing.
    let judge = |name: &String| {
        let size = std::fs::metadata(slot.join(name)).ok()?.len();
        let cause = format!("it has {}, and BOINC refuses more than {}", bytes(size), bytes(limit));
        (size > limit)
            .then(|| FindingKind::OutputSize.error(name, cause, "raise [workunit] max_output_size"))
    };
    manifest.workunit.outputs.iter().filter_map(judge).collect()
}

/// `changed` are the paths in the install that the job has added, changed or removed.
pub fn install_writes(changed: &BTreeSet<String>) -> Vec<Finding> {
    const MOST_NAMED: usize = 10;
    let finding = |path: &String| {
        FindingKind::InstallWrite.error(
            path,
            "the job wrote here, in the install that all of a host's workunits share",
            "have it write to its working directory, $HOME or $TMPDIR instead",
        )
    };
    changed.iter().take(MOST_NAMED).map(finding).collect()
}

/// A checkpoint or progress file that is misnamed in the recipe would otherwise go unnoticed.
/// `written` are the files that the job has left in `slot`.
pub fn unwritten_files(
    manifest: &Manifest,
    tasks: &[(String, JobTask)],
    slot: &Path,
    mut written: BTreeSet<String>,
) -> Vec<Finding> {
    let mut named = BTreeSet::new();
    for (_, task) in tasks {
        named.extend(task.checkpoint_filename.iter().map(|name| ("checkpoint", name)));
        named.extend(task.fraction_done_filename.iter().map(|name| ("fraction_done", name)));
    }
    named.retain(|(_, name)| *name != Job::PROGRESS_FILE);
    written.retain(|name| {
        let is_named = named.iter().any(|(_, own)| *own == name);
        !is_named && !name.starts_with('$') && !manifest.workunit.outputs.contains(name)
    });
    // A job that wrote nothing else may just have been too short for a checkpoint.
    named.retain(|(_, name)| !written.is_empty() && !slot.join(name).exists());
    let others = listed(written.iter().take(5));
    let warnings = named.into_iter().map(|(key, name)| {
        FindingKind::Progress.warning(
            RECIPE_FILE,
            format!("the job left no {name}, which is a task's `{key}`; it did write {others}"),
            format!("set `{key}` to the file that the task writes, unless the sample is too short for that"),
        )
    });
    warnings.collect()
}

pub fn usage(
    manifest: &Manifest,
    cell: &Cell,
    cpus: f64,
    tier: Option<&Tier>,
    tasks: &[Usage],
) -> Vec<Finding> {
    let total: f64 = tasks.iter().map(|task| task.seconds).sum();
    let memory = manifest.workunit.limits.memory_bound;
    let of_class = cell.needs.accelerator.least_ram_mib();
    let gpu_memory = tier.map(|tier| tier.ram.reported_mib).or(of_class).map(|mib| mib << 20);
    let mut findings = Vec::new();
    for usage in tasks {
        let task = &usage.task;
        if usage.seconds >= SHORTEST_JUDGED && usage.cpus > 1.25 * cpus + 0.25 {
            let cause = format!("task `{task}` used {:.1} CPUs, and reserves {cpus}", usage.cpus);
            let fix = format!(
                "set [resources] cpus = {}, or keep to BOINCPACK_THREADS",
                whole_cpus(usage)
            );
            findings.push(FindingKind::Cpus.error(RECIPE_FILE, cause, fix));
        }
        let gpu_used = usage.peak_gpu_memory.unwrap_or(0);
        let slot_disk = manifest.trial.slot_disk;
        // `stated` is the least that a host has. To pass it is an error if the recipe declares it.
        for (kind, key, used, declared, stated) in [
            (
                FindingKind::Memory,
                "memory",
                usage.peak_memory.unwrap_or(0),
                memory,
                memory.unwrap_or(Limits::USUAL_MEMORY_BOUND),
            ),
            (FindingKind::GpuMemory, "gpu_ram", gpu_used, gpu_memory, gpu_memory.unwrap_or(0)),
            (FindingKind::SlotDisk, "slot_disk", usage.peak_slot_size, Some(slot_disk), slot_disk),
        ] {
            if used > stated {
                let cause = format!(
                    "task `{task}` used {}, and hosts with {} get it",
                    bytes(used),
                    bytes(stated)
                );
                let fix = format!("set [resources] {key} = {}", with_margin(used));
                findings.push(kind.error(RECIPE_FILE, cause, fix).fatal_if(declared.is_some()));
            }
        }
        if usage.longest_stall > SHORTEST_STALL.max(total / 2.0) {
            let cause = format!(
                "in task `{task}`, progress stood still for {:.0} of the job's {total:.0} s",
                usage.longest_stall
            );
            findings.push(FindingKind::Progress.warning(
                RECIPE_FILE,
                cause,
                "have it write its fraction_done file, or give expected_duration",
            ));
        }
    }
    findings
}

fn whole_cpus(usage: &Usage) -> f64 {
    (usage.cpus - 0.25).ceil().max(1.0)
}

fn with_margin(size: u64) -> String {
    format!("\"{} MB\"", (size + size / 4).div_ceil(10_000_000).max(1) * 10)
}

/// Lines to paste into the recipe.
pub fn suggestion(tasks: &[Usage], is_shortened: bool, has_range_of_cpus: bool) -> String {
    let total: f64 = tasks.iter().map(|task| task.seconds).sum();
    let mut text = String::new();
    if tasks.len() > 1 && is_shortened {
        text += "# No weights: this run was shorter than a real job.\n";
    } else if tasks.len() > 1 {
        for Usage { task, seconds, .. } in tasks {
            let weight = (100.0 * seconds / total).max(1.0);
            let _ = writeln!(text, "weight = {weight:.0}  # under the task {task}");
        }
    }
    let judged = tasks.iter().filter(|task| task.seconds >= SHORTEST_JUDGED);
    text += "[resources]\n";
    if !has_range_of_cpus {
        let _ = writeln!(text, "cpus = {}", judged.map(whole_cpus).fold(1.0, f64::max));
    }
    let most = |size: fn(&Usage) -> Option<u64>| tasks.iter().filter_map(size).max();
    for (key, size) in [
        // A task that was not measured may be the largest.
        (
            "memory",
            most(|task| task.peak_memory)
                .filter(|_| tasks.iter().all(|task| task.peak_memory.is_some())),
        ),
        ("gpu_ram", most(|task| task.peak_gpu_memory)),
        ("slot_disk", most(|task| Some(task.peak_slot_size))),
    ] {
        text.extend(size.map(|size| format!("{key} = {}\n", with_margin(size))));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(seconds: f64, cpus: f64, peak_memory: u64) -> Usage {
        Usage {
            task: "t".to_owned(),
            seconds,
            cpus,
            peak_memory: Some(peak_memory),
            ..Usage::default()
        }
    }

    #[test]
    fn using_more_than_is_declared_is_an_error_and_more_than_is_assumed_a_warning() {
        let json = include_str!("../../../../tests/fixtures/format-1/release/release.json");
        let mut manifest = Manifest::parse("release.json", json).unwrap();
        let mut judge = |memory_bound, task: Usage| {
            manifest.workunit.limits.memory_bound = memory_bound;
            let findings = usage(&manifest, &manifest.cells[0], 1.0, None, &[task]);
            Vec::from_iter(findings.iter().map(|finding| (finding.kind, finding.is_error())))
        };
        assert_eq!(judge(None, task(10.0, 1.4, 400_000_000)), []);
        assert_eq!(judge(None, task(1.0, 4.0, 0)), []);
        assert_eq!(judge(None, task(10.0, 2.0, 0)), [(FindingKind::Cpus, true)]);
        assert_eq!(judge(None, task(10.0, 1.0, 600_000_000)), [(FindingKind::Memory, false)]);
        assert_eq!(judge(Some(100), task(10.0, 1.0, 101)), [(FindingKind::Memory, true)]);
    }

    #[test]
    fn weights_follow_the_time_unless_the_run_was_shortened() {
        let tasks = [task(30.0, 2.1, 80_000_000), task(10.0, 1.0, 0)];
        let lines = suggestion(&tasks, false, false);
        for expected in ["weight = 75", "weight = 25", "cpus = 2", "memory = \"100 MB\""] {
            assert!(lines.contains(expected), "{lines}");
        }
        assert!(!suggestion(&[Usage::default()], false, false).contains("memory"));
        assert!(!suggestion(&tasks, true, false).contains("weight ="));
        assert!(suggestion(&tasks[..1], false, false).starts_with("[resources]"));
    }
}
