//! One look at one batch: whether it is proven or must pause, and which of its jobs go out now.
//! Each look starts from the tables, so the pacer may be killed at any moment.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use boincpack_failures::{Cause, Verdict};
use boincpack_support::text::{counted, listed};

use crate::batch::Batch;
use crate::course::Course;
use crate::database::Parameter::Number;
use crate::evidence::{Evidence, SEVERAL, SHARE_OF_HOST, Task};
use crate::project::{Project, now};
use crate::protocol::{Stage, TestedCell};
use crate::queue::{self, OpenJob, Resting};

/// So many jobs of an unproven batch are on offer, and one more for each valid result.
const FIRST_WAVE: usize = 4;
/// None is added while hosts that have given no verdict hold so many tasks.
const MOST_AWAITED: usize = 4 * SHARE_OF_HOST;
/// How many replicas a job may get because others are overdue.
const MOST_SPARE_REPLICAS: i64 = 3;
/// A test is done with a cell after so many results, and ends after so long.
const RESULTS_PER_CELL: usize = 5;
const TEST_SECONDS: u64 = 14 * 86_400;

const ACTIVE_HOSTS: &str = "SELECT id FROM host WHERE rpc_time > UNIX_TIMESTAMP() - 86400 LIMIT 10";
const IS_SUPERSEDED: &str = "SELECT 1 FROM app_version v JOIN app_version other ON other.appid = v.appid
    WHERE v.id = ? AND (v.deprecated OR other.version_num > v.version_num AND NOT other.deprecated) LIMIT 1";

/// Gives the hosts that should rest. `is_alone` if its app has no other work.
pub fn pace(project: &Project, batch: &Batch, is_alone: bool) -> Result<Resting> {
    let mut course = Course::of(batch)?;
    let jobs = OpenJob::all(project, batch)?;
    if jobs.is_empty() {
        return Ok(Resting::new());
    }
    if let Some(version) = course.tested.first().and_then(|cell| cell.versions.first())
        && !project.query(IS_SUPERSEDED, &[Number(*version)])?.is_empty()
    {
        course.enter(Stage::Cancelled, project, batch)?;
    }
    let evidence = Evidence::read(project, batch, course.since)?;
    if let Some(stage) = next_stage(project, &course, &evidence)? {
        eprintln!("batch {} is now {stage:?}", batch.id);
        course.enter(stage, project, batch)?;
    }
    match course.stage {
        Stage::Paused(_) => queue::hold(project, &jobs).map(|()| Resting::new()),
        Stage::Cancelled => queue::cancel(project, jobs.iter()).map(|()| Resting::new()),
        Stage::Proving | Stage::Running => {
            send_on(project, batch, &course, &evidence, &jobs, is_alone)
        }
    }
}

fn next_stage(project: &Project, course: &Course, evidence: &Evidence) -> Result<Option<Stage>> {
    let active_hosts = match course.stage {
        Stage::Proving => Some(project.query(ACTIVE_HOSTS, &[])?.len().max(evidence.hosts())),
        Stage::Running => None,
        Stage::Paused(_) | Stage::Cancelled => return Ok(None),
    };
    if let Some(failures) = evidence.against_batch(active_hosts) {
        return Ok(Some(Stage::Paused(describe(project, &failures)?)));
    }
    let is_proven =
        active_hosts.is_some_and(|active| evidence.valid_hosts() >= active.clamp(1, SEVERAL));
    Ok((is_proven && course.tested.is_empty()).then_some(Stage::Running))
}

/// Names their commonest cause.
fn describe(project: &Project, failures: &[&Task]) -> Result<String> {
    let ids = listed(failures.iter().take(50).map(|task| task.id));
    let logs = format!(
        "SELECT outcome, validate_state, exit_status, COALESCE(RIGHT(stderr_out, 10000), '') FROM result WHERE id IN ({ids})"
    );
    let mut causes: BTreeMap<String, (usize, String)> = BTreeMap::new();
    for row in project.query(&logs, &[])? {
        let Cause { key, title } = match Verdict::of(row.number(0)?, row.number(1)?, row.number(2)?)
        {
            verdict if verdict.is_failure() => Cause::of(verdict, row.number(2)?, &row.text(3)),
            _ => Cause {
                key: String::new(),
                title: "their results do not agree; see [validate]".to_owned(),
            },
        };
        causes.entry(key).or_insert((0, title)).0 += 1;
    }
    let hosts = BTreeSet::from_iter(failures.iter().map(|task| task.host)).len();
    let (_, cause) = causes.into_values().max().unwrap_or_default();
    Ok(format!("{} failed on {}: {cause}", counted(failures.len(), "task"), counted(hosts, "host")))
}

/// The cells of a test that have had too few results.
pub fn untested<'a>(course: &'a Course, evidence: &Evidence) -> Vec<&'a TestedCell> {
    let is_done = |cell: &TestedCell| {
        let own = evidence.tasks().filter(|task| cell.versions.contains(&task.version));
        let judged = Vec::from_iter(own.filter(|task| task.is_valid() || task.has_failed()));
        // The failures of one host say nothing of a cell.
        judged.len() >= RESULTS_PER_CELL
            && judged.iter().any(|task| task.is_valid() || task.host != judged[0].host)
    };
    course.tested.iter().filter(|cell| !is_done(cell)).collect()
}

fn send_on(
    project: &Project,
    batch: &Batch,
    course: &Course,
    evidence: &Evidence,
    jobs: &[OpenJob],
    is_alone: bool,
) -> Result<Resting> {
    let now = now();
    let mut resting = Vec::from_iter(evidence.of_broken_hosts(now));
    let on_offer = jobs.iter().filter(|job| job.is_on_offer()).count();
    let mut wave = FIRST_WAVE + evidence.tasks().filter(|task| task.is_valid()).count();
    if !course.tested.is_empty() {
        let untested = untested(course, evidence);
        if untested.is_empty() || now > course.since + TEST_SECONDS {
            // Volunteers get their credit for what they have begun.
            queue::cancel(project, jobs.iter().filter(|job| job.running + job.returned == 0))?;
            return Ok(Resting::new());
        }
        // Or the hosts of the commonest cell would take every job.
        let is_needed =
            |task: &Task| untested.iter().any(|cell| cell.versions.contains(&task.version));
        resting.extend(evidence.tasks().filter(|task| is_alone && !is_needed(task)));
        wave = FIRST_WAVE;
    }

    let mut room = usize::MAX;
    if course.stage == Stage::Proving {
        let awaited: usize =
            evidence.awaited(now).map(|tasks| tasks.len().min(SHARE_OF_HOST)).sum();
        room = if awaited < MOST_AWAITED { wave.saturating_sub(on_offer) } else { 0 };
        // Or the first host to ask would take the whole wave, again and again.
        if on_offer <= wave && jobs.iter().any(OpenJob::is_held) {
            resting.extend(
                evidence.awaited(now).filter(|tasks| tasks.len() >= SHARE_OF_HOST).flatten(),
            );
        }
    }
    queue::release(project, jobs, room)?;

    // With hosts to spare, no job waits for the deadline of one that never answers.
    let running;
    if on_offer <= FIRST_WAVE {
        running = Evidence::running(project, batch)?;
        let mut overdue: BTreeMap<u64, i64> = BTreeMap::new();
        for task in evidence.overdue(&running, now) {
            *overdue.entry(task.workunit).or_default() += 1;
            resting.extend((!evidence.has_valid_result(task.host)).then_some(task));
        }
        let limits = &course.app.templates.limits;
        let most_wanted = i64::from(limits.replication.unwrap_or(1)) + MOST_SPARE_REPLICAS;
        let is_stalled = |job: &&OpenJob| {
            let needed = i64::from(limits.quorum.unwrap_or(1)).max(job.returned + 1);
            let is_short = |late: &i64| job.returned + job.running - late < needed;
            overdue.get(&job.id).is_some_and(is_short)
                && !job.is_held()
                && !job.is_on_offer()
                && job.wanted < most_wanted
        };
        queue::add_replica(project, jobs.iter().filter(is_stalled))?;
    }
    Ok(resting.into_iter().map(|task| (task.host, task.version)).collect())
}
