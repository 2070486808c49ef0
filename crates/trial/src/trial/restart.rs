//! Interrupting each task of a job, as hosts do all the time, and judging what comes of it.

use anyhow::Result;
use boincpack_model::{Finding, FindingKind};
use boincpack_recipe::RECIPE_FILE;
use boincpack_support::text::listed;

use super::outputs::OutputJudge;
use super::run::{Course, JobRun, TrialJob};
use crate::{Restart, RunOutputs};

/// A shorter task has no middle that can be hit.
const SHORTEST_INTERRUPTED: f64 = 0.4;

/// Nor can a shorter time between two checkpoints be.
const SHORTEST_INTERVAL: f64 = 0.2;

#[derive(Default)]
pub struct RestartVerdict {
    pub findings: Vec<Finding>,
    pub restarts: Vec<Restart>,
    pub unsteady_outputs: Vec<String>,
    /// The run that failed, if one did.
    pub failed: Option<JobRun>,
}

/// Whether a task whose whole course was `whole` is to be interrupted `now`.
fn is_due(whole: Course, now: Course) -> bool {
    if now.kills > 0 {
        // What a task writes between two checkpoints must not come twice.
        let is_late = now.since_checkpoint.is_some_and(|since| since >= 0.7 * whole.interval);
        return now.kills == 1 && whole.interval >= SHORTEST_INTERVAL && is_late;
    }
    // The first checkpoint may hold only the starting state, and the last all the work.
    let is_midway = 2 * now.checkpoints >= whole.checkpoints || 2.0 * now.seconds >= whole.seconds;
    match whole.checkpoints {
        0 => whole.seconds >= SHORTEST_INTERRUPTED && 2.0 * now.seconds >= whole.seconds,
        // It may write them so often that none is ever seen at rest.
        5.. if 4 * now.checkpoints >= 3 * whole.checkpoints => true,
        _ => now.has_just_checkpointed && is_midway,
    }
}

/// `first` is a good run without interruption, which has left `outputs`.
pub fn judge(
    job: TrialJob,
    first: &JobRun,
    outputs: &RunOutputs,
    rules: &OutputJudge,
) -> Result<RestartVerdict> {
    let mut verdict = RestartVerdict::default();
    let whole = |task: &str| first.courses.get(task).copied().unwrap_or_default();
    let can_be_hit =
        |whole: &Course| whole.checkpoints > 0 || whole.seconds >= SHORTEST_INTERRUPTED;
    if !first.courses.values().any(can_be_hit) {
        return Ok(verdict);
    }
    let resumed = job.run_interrupted(|task, now| is_due(whole(task), now))?;
    if let Some(failure) = &resumed.failure {
        let cause = format!("{}. {}", failure.cause(), resumed.end_of_log());
        verdict.findings.push(match resumed.interruptions.last() {
            None => FindingKind::Trial.error(
                RECIPE_FILE,
                format!("in a second run, {cause}"),
                failure.fix(),
            ),
            Some(interruption) => FindingKind::Resume.error(
                RECIPE_FILE,
                format!(
                    "{}, as hosts often do. When it was to resume, {cause}",
                    describe(interruption)
                ),
                "have the task resume from the files that it left, or start over in spite of them. Write a checkpoint under another name, and then rename it",
            ),
        });
        return Ok(RestartVerdict { failed: Some(resumed), ..verdict });
    }
    let first_kills = resumed.interruptions.iter().filter(|(_, course)| course.kills == 0);
    verdict.restarts.extend(first_kills.map(|(task, course)| Restart {
        task: task.clone(),
        followed_checkpoint: course.checkpoints > 0,
        lost_seconds: (resumed.courses[task].seconds - whole(task).seconds).max(0.0),
    }));

    // How far a task gets within its limit is a matter of chance.
    let is_cut_off = [first, &resumed].iter().any(|run| run.records.has_reached_time_limit);
    if is_cut_off || resumed.interruptions.is_empty() {
        return Ok(verdict);
    }
    let after_resume = rules.keep(&resumed.slot.folder)?;
    let mut changed = Vec::new();
    for name in &job.offer.templates.outputs {
        changed.extend(rules.compare(name, [outputs, &after_resume])?.pop().map(|how| (name, how)));
    }
    if changed.is_empty() {
        return Ok(verdict);
    }
    let again = rules.keep(&job.run()?.slot.folder)?;
    let interruptions = listed(resumed.interruptions.iter().map(describe));
    for (name, how) in changed {
        match rules.compare(name, [outputs, &again])?.is_empty() {
            false => verdict.unsteady_outputs.push(name.clone()),
            true => verdict.findings.push(FindingKind::Resume.error(
                name,
                format!("two whole runs agree on it, and a resumed one differs: {interruptions}. {}", how.cause),
                format!("save all of the task's state in its checkpoint, random generators too, and have it drop what it wrote after that. If the file is a log with times in it, write {name:?} = \"any\" under [validate]"),
            )),
        }
    }
    Ok(verdict)
}

fn describe((task, course): &(String, Course)) -> String {
    let when = match course {
        Course { kills: 1.., .. } => "again between two checkpoints",
        Course { checkpoints: 1.., .. } => "just after a checkpoint",
        _ => "midway",
    };
    format!("the trial killed task `{task}` {when}")
}
