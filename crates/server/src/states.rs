//! Where each job of a batch stands, by its workunits and the batch's log.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::batch::{Attempt, Batch, Event, Outcome};
use crate::course::Course;
use crate::database::Parameter::{Number, Text};
use crate::evidence::Evidence;
use crate::limits::Raised;
use crate::pacing;
use crate::project::{Project, now};
use crate::protocol::{BatchStatus, Job, JobState, Moment, Stage};

/// The bit of `error_mask` for a workunit that was cancelled.
pub const CANCELLED: u32 = 16;
/// The other bits.
const CAUSES: [(u32, &str); 5] = [
    (2, "too many of its tasks failed or were invalid"),
    (4, "its results did not agree"),
    (8, "its tasks failed, came late or did not agree, until no more were allowed"),
    (1, "it could be sent to no host"),
    (32, "its valid result was purged"),
];
/// `assimilate_state` once an assimilator has had a workunit.
const ASSIMILATED: u32 = 2;
const TAKEN: &str =
    "another assimilator has taken its outputs, which may be in the project's results folder";
/// A job is sent again by itself until it has been unlucky so many times.
const MOST_UNLUCKY: u32 = 3;
/// The pace of a batch is that of so many of its newest successes.
const PACE_OF: usize = 200;

/// A result's `server_state` is 4 while a host has it.
const WORKUNITS: &str = "SELECT w.name, w.error_mask, w.canonical_resultid, w.assimilate_state,
        EXISTS (SELECT 1 FROM result r WHERE r.workunitid = w.id AND r.server_state = 4)
    FROM workunit w WHERE w.batch = ? AND LOCATE(?, w.name) = 1";

/// When the first task went out, how many tasks a second the hosts that have some should finish,
/// and how many tasks a job takes.
const HOSTS_AT_WORK: &str = "SELECT COALESCE(MIN(r.sent_time), 0),
        COALESCE(SUM((r.server_state = 4) * r.flops_estimate / w.rsc_fpops_est), 0), COALESCE(AVG(w.min_quorum), 1)
    FROM workunit w JOIN result r ON r.workunitid = w.id WHERE w.batch = ? AND r.sent_time > 0";

#[derive(Clone)]
pub struct JobHistory {
    /// The attempt that counts, which is the first to succeed, or else the last.
    pub attempt: Option<u32>,
    pub state: JobState,
    pub is_fetched: bool,
    /// Whether the pacer is to make its next workunit.
    pub is_due: bool,
    pub raised: Raised,
    /// When it ended.
    time: u64,
}

const UNSUBMITTED: JobHistory = JobHistory {
    attempt: None,
    state: JobState::Unsubmitted,
    is_fetched: false,
    is_due: false,
    raised: Raised::NOTHING,
    time: 0,
};

fn given_up(error_mask: u32) -> JobState {
    match CAUSES.iter().find(|(bit, _)| error_mask & bit != 0) {
        None if error_mask & CANCELLED != 0 => JobState::Cancelled,
        cause => JobState::Failed(cause.map_or("BOINC gave it up", |(_, cause)| cause).to_owned()),
    }
}

/// For each of the batch's `jobs`.
pub fn histories(project: &Project, batch: &Batch, jobs: &[Job]) -> Result<Vec<JobHistory>> {
    let count = jobs.len();
    let mut attempts = BTreeMap::new();
    let mut note = |attempt: Attempt, state, time| {
        attempts.insert(
            attempt,
            JobHistory { attempt: Some(attempt.number), state, time, ..UNSUBMITTED },
        );
    };
    // The log comes second, so it has all that the tables show as assimilated.
    for row in project.query(WORKUNITS, &[Number(batch.id), Text(&batch.prefix())])? {
        let Some(attempt) = batch.attempt_of(&row.text(0)) else { continue };
        let is_valid = row.text(2) != "0";
        let is_assimilated = row.number::<u32>(3)? == ASSIMILATED;
        let state = match row.number(1)? {
            _ if is_valid && is_assimilated => JobState::Failed(TAKEN.to_owned()),
            _ if is_valid => JobState::Running,
            0 if row.text(4) == "1" => JobState::Running,
            0 => JobState::Waiting,
            // The assimilator has yet to say whether it was only unlucky.
            error_mask if error_mask & CANCELLED == 0 && !is_assimilated => JobState::Running,
            error_mask => given_up(error_mask),
        };
        note(attempt, state, 0);
    }
    let mut fetched = vec![false; count];
    let mut unlucky = BTreeSet::new();
    let mut raised = BTreeMap::new();
    batch.each_event(|event| match event {
        Event::Ended { attempt, time, outcome } => {
            let is_lost = matches!(outcome, Outcome::Lost(_));
            let state = match outcome {
                Outcome::Succeeded(success) => JobState::Succeeded(success),
                Outcome::GivenUp(error_mask) => given_up(error_mask),
                Outcome::Unlucky(error_mask) => {
                    unlucky.insert(attempt);
                    given_up(error_mask)
                }
                Outcome::Lost(cause) => JobState::Failed(cause),
            };
            // What was fetched before it was lost is not the result that a retry then gives.
            if is_lost && attempt.job < count {
                fetched[attempt.job] = false;
            }
            note(attempt, state, time);
        }
        Event::Raised(jobs) => raised.extend(jobs),
        Event::Fetched(numbers) => {
            for number in numbers.into_iter().filter(|number| *number < count) {
                fetched[number] = true;
            }
        }
    })?;
    let mut histories = vec![UNSUBMITTED; count];
    for (attempt @ Attempt { job, .. }, history) in
        attempts.into_iter().filter(|(attempt, _)| attempt.job < count)
    {
        if !matches!(histories[job].state, JobState::Succeeded(_)) {
            let times = unlucky.range(Attempt { job, number: 0 }..=attempt).count() as u32;
            let is_due = unlucky.contains(&attempt) && !times.is_multiple_of(MOST_UNLUCKY);
            histories[job] = JobHistory { is_fetched: fetched[job], is_due, ..history };
        }
    }
    let is_cancelled = Course::of(batch)?.stage == Stage::Cancelled;
    for (number, job) in jobs.iter().enumerate() {
        let (earlier, [history, ..]) = histories.split_at_mut(number) else { break };
        let before = job.after.and_then(|before| earlier.get(before));
        history.raised = raised
            .remove(&number)
            .unwrap_or(before.map_or(Raised::NOTHING, |before| before.raised));
        if let Some(before) = before.filter(|_| history.attempt.is_none()) {
            history.follow(before);
        }
        if history.is_due {
            history.is_due = !is_cancelled;
            history.state = if is_cancelled { JobState::Cancelled } else { JobState::Waiting };
        }
    }
    Ok(histories)
}

impl JobHistory {
    /// A step with no workunit shares the fate of the one `before` it.
    fn follow(&mut self, before: &Self) {
        self.is_due = matches!(before.state, JobState::Succeeded(_));
        self.time = before.time;
        self.state = match &before.state {
            JobState::Waiting | JobState::Running | JobState::Succeeded(_) => JobState::Waiting,
            JobState::Failed(_) => JobState::Failed("an earlier step has failed".to_owned()),
            other => other.clone(),
        };
    }
}

/// From the batch's start to its end or to now, in at most some hundreds of steps.
pub fn progress(project: &Project, batch: &Batch) -> Result<Vec<Moment>> {
    let mut jobs = histories(project, batch, &batch.jobs()?)?;
    let is_open = jobs.iter().any(|job| matches!(job.state, JobState::Waiting | JobState::Running));
    jobs.retain(|job| {
        job.time > 0 && matches!(job.state, JobState::Succeeded(_) | JobState::Failed(_))
    });
    jobs.sort_by_key(|job| job.time);
    let made = project.query("SELECT create_time FROM batch WHERE id = ?", &[Number(batch.id)])?;
    let made = made.first().map_or(Ok(now()), |row| row.number(0))?;
    let mut moment = Moment {
        time: jobs.first().map_or(made, |job| job.time.min(made)),
        succeeded: 0,
        failed: 0,
    };
    let mut moments = vec![moment];
    for jobs in jobs.chunks(jobs.len().div_ceil(300).max(1)) {
        for job in jobs {
            moment.time = job.time;
            *if matches!(job.state, JobState::Failed(_)) {
                &mut moment.failed
            } else {
                &mut moment.succeeded
            } += 1;
        }
        moments.push(moment);
    }
    moments.extend(is_open.then(|| Moment { time: now().max(moment.time), ..moment }));
    Ok(moments)
}

pub fn status(project: &Project, batch: &Batch) -> Result<BatchStatus> {
    let jobs = batch.jobs()?;
    let course = Course::of(batch)?;
    let untested = (!course.tested.is_empty()).then(|| {
        let evidence = Evidence::read(project, batch, course.since)?;
        anyhow::Ok(
            pacing::untested(&course, &evidence).iter().map(|cell| cell.name.clone()).collect(),
        )
    });
    let mut status = BatchStatus {
        untested: untested.transpose()?,
        stage: course.stage,
        name: batch.name.clone(),
        id: batch.id,
        app: batch.app.clone(),
        jobs: jobs.len(),
        ..BatchStatus::default()
    };
    let mut successes = Vec::new();
    for job in histories(project, batch, &jobs)? {
        *match job.state {
            JobState::Unsubmitted => &mut status.unsubmitted,
            JobState::Waiting => &mut status.waiting,
            JobState::Running => &mut status.running,
            JobState::Failed(cause) => {
                status.unfetched += usize::from(cause == TAKEN);
                &mut status.failed
            }
            JobState::Cancelled => &mut status.cancelled,
            JobState::Succeeded(_) => {
                successes.push(job.time);
                status.unfetched += usize::from(!job.is_fetched);
                &mut status.succeeded
            }
        } += 1;
    }
    if status.open() > 0
        && !status.is_paused()
        && let Some(hosts) = project.query(HOSTS_AT_WORK, &[Number(batch.id)])?.first()
    {
        successes.sort();
        let foreseen = hosts.number::<f64>(1)? / hosts.number::<f64>(2)?;
        let pace = pace(&successes, hosts.number(0)?, now()).unwrap_or(foreseen);
        status.seconds_left = (pace > 0.0).then(|| (status.open() as f64 / pace).ceil() as u64);
    }
    Ok(status)
}

/// In jobs a second, given the times of the `successes` in order, and when the work `began`.
fn pace(successes: &[u64], began: u64, now: u64) -> Option<f64> {
    let (earlier, newest) = successes.split_at(successes.len().saturating_sub(PACE_OF));
    let since = earlier.last().copied().or((began > 0).then_some(began))?;
    (!newest.is_empty()).then(|| newest.len() as f64 / now.saturating_sub(since).max(1) as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pace_is_that_of_the_newest_successes_and_falls_while_none_comes() {
        assert_eq!(pace(&[], 1000, 1100), None);
        assert_eq!(pace(&[1050, 1090], 1000, 1100), Some(0.02));
        let slow_start = Vec::from_iter(5000..=5200);
        assert_eq!([5200, 5400].map(|now| pace(&slow_start, 1000, now)), [Some(1.0), Some(0.5)]);
    }
}
