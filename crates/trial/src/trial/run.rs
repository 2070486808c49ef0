//! One run of a job in a fresh slot, in which tasks may be interrupted.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use boincpack_boinc::slot::EXIT_CHILD_FAILED;
use boincpack_launcher::events::EVENTS_FILE;
use boincpack_support::text::last_lines;

use super::evidence;
use super::records::LauncherRecords;
use super::usage::UsageSampler;
use crate::stand_in::{StandInHost, StandInSlot};
use crate::{Offer, TrialWorkunit, Usage};

/// Short, so that an interruption comes just after a checkpoint.
const POLL: Duration = Duration::from_millis(10);
const BETWEEN_SAMPLES: Duration = Duration::from_millis(250);
/// Installing is not the job's doing, and has a limit of its own.
const LONGEST_INSTALL: f64 = 3600.0;

/// A job, and the host to run it on.
#[derive(Clone, Copy)]
pub struct TrialJob<'a> {
    pub host: &'a StandInHost,
    pub offer: &'a Offer,
    pub workunit: &'a TrialWorkunit,
    /// The number of the slot to run it in.
    pub slot: usize,
    /// In seconds, for the tasks together.
    pub time_limit: f64,
    /// Whether to leave out the check of the whole install that follows a failure.
    pub ends_with_failed_task: bool,
}

/// How far a task has come, over all its starts.
#[derive(Clone, Copy, Default)]
pub struct Course {
    pub seconds: f64,
    /// How often its checkpoint was seen to change.
    pub checkpoints: u32,
    /// Whether that has just come to rest.
    pub has_just_checkpointed: bool,
    /// The seconds since it last did, if that was in this start.
    pub since_checkpoint: Option<f64>,
    /// The seconds between the last two times.
    pub interval: f64,
    /// How often it has been interrupted.
    pub kills: u32,
}

/// How a run has gone.
pub struct JobRun {
    pub slot: StandInSlot,
    pub files_before: BTreeSet<String>,
    pub failure: Option<JobFailure>,
    pub records: LauncherRecords,
    pub usage: Vec<Usage>,
    pub courses: BTreeMap<String, Course>,
    /// Each task that was interrupted, in order, and where it stood then.
    pub interruptions: Vec<(String, Course)>,
}

pub enum JobFailure {
    Exit(i32),
    Postponed(String),
    TooLong(f64),
}

impl JobFailure {
    pub fn cause(&self) -> String {
        match self {
            Self::Exit(status) => format!("the job failed with exit status {status}"),
            Self::Postponed(reason) => format!("the job was postponed: {reason}"),
            Self::TooLong(limit) => format!("the job had not finished after {limit} s"),
        }
    }

    pub fn fix(&self) -> &'static str {
        match self {
            Self::Exit(_) => "mend what the log shows",
            Self::Postponed(reason) if reason.contains("slot directory lock") => {
                "if the task's program is linked with BOINC's API, give it boinc_api = true"
            }
            Self::Postponed(_) => "mend that on the builder",
            Self::TooLong(_) => {
                "shorten it with [check] arguments or smaller samples, or raise [check] time_limit"
            }
        }
    }
}

impl JobRun {
    pub fn end_of_log(&self) -> String {
        format!("Its log ends:\n{}", last_lines(self.slot.stderr().as_bytes(), 25))
    }
}

impl TrialJob<'_> {
    pub fn run(&self) -> Result<JobRun> {
        self.run_interrupted(|_, _| false)
    }

    /// Kills a task whenever it `is_due`, and starts the job again as a client would.
    pub fn run_interrupted(&self, is_due: impl Fn(&str, Course) -> bool) -> Result<JobRun> {
        let slot = self.host.slot(self.slot, self.offer, self.workunit)?;
        fs_err::write(slot.folder.join(EVENTS_FILE), "")?;
        let files_before = evidence::files_in(&slot.folder);
        let mut timer = TaskTimer::new(self.offer, &slot)?;
        let mut sampler = UsageSampler::new(&slot.folder)?;
        let mut interruptions: Vec<(String, Course)> = Vec::new();
        let started = Instant::now();
        let mut sampled = started;
        let mut launcher = slot.start()?;
        let failure = loop {
            let exit = launcher.poll()?;
            let LauncherRecords { started_tasks, has_failed, .. } = LauncherRecords::of(&slot);
            let exit =
                exit.or((has_failed && self.ends_with_failed_task).then_some(EXIT_CHILD_FAILED));
            let is_new_task = timer.starts != started_tasks.len();
            if exit.is_some() || is_new_task || sampled.elapsed() >= BETWEEN_SAMPLES {
                let fraction_done = launcher.reports.last().map(|report| report.fraction_done);
                sampler.sample(&started_tasks, fraction_done);
                sampled = Instant::now();
            }
            let running = timer.tick(&started_tasks);
            if let Some(status) = exit {
                let failure = (!slot.has_succeeded(status)).then_some(JobFailure::Exit(status));
                break slot.postponement().map(JobFailure::Postponed).or(failure);
            }
            let seconds: f64 = timer.courses.values().map(|course| course.seconds).sum();
            let repeated: f64 = interruptions.iter().map(|(_, course)| course.seconds).sum();
            let limit = self.time_limit + repeated;
            if seconds > limit || started.elapsed().as_secs_f64() > limit + LONGEST_INSTALL {
                break Some(JobFailure::TooLong(self.time_limit));
            }
            if let Some((task, course)) = running
                && is_due(&task, course)
            {
                drop(launcher);
                timer.note_kill(LauncherRecords::of(&slot).started_tasks.len());
                interruptions.push((task, course));
                launcher = slot.start()?;
            }
            std::thread::sleep(POLL);
        };
        drop(launcher);
        let records = LauncherRecords::of(&slot);
        Ok(JobRun {
            usage: sampler.finish(&records.peak_memory),
            courses: timer.courses,
            slot,
            files_before,
            failure,
            records,
            interruptions,
        })
    }
}

/// A file's time and size, if it is there.
type Stamp = Option<(SystemTime, u64)>;

/// Follows how long each task runs, and its checkpoints.
struct TaskTimer {
    checkpoint_files: BTreeMap<String, PathBuf>,
    courses: BTreeMap<String, Course>,
    /// How many starts of tasks have been seen.
    starts: usize,
    running: Option<String>,
    ticked: Instant,
    /// The running task's checkpoint at the last tick, and whether that was new.
    seen: Stamp,
    has_changed: bool,
}

impl TaskTimer {
    fn new(offer: &Offer, slot: &StandInSlot) -> Result<Self> {
        let tasks = offer.tasks()?.into_iter();
        let files = tasks
            .filter_map(|(name, step)| Some((name, slot.folder.join(step.checkpoint_filename?))));
        Ok(Self {
            checkpoint_files: files.collect(),
            courses: BTreeMap::new(),
            starts: 0,
            running: None,
            ticked: Instant::now(),
            seen: None,
            has_changed: false,
        })
    }

    /// Counts no time until there are more than `starts`.
    fn note_kill(&mut self, starts: usize) {
        self.starts = starts;
        if let Some(course) = self.running.take().and_then(|task| self.courses.get_mut(&task)) {
            course.kills += 1;
            course.since_checkpoint = None;
        }
    }

    /// Gives the running task and its course.
    fn tick(&mut self, started_tasks: &[String]) -> Option<(String, Course)> {
        let seconds = std::mem::replace(&mut self.ticked, Instant::now()).elapsed().as_secs_f64();
        let is_new =
            std::mem::replace(&mut self.starts, started_tasks.len()) != started_tasks.len();
        if is_new {
            self.running = started_tasks.last().cloned();
        }
        let task = self.running.clone()?;
        let file = self.checkpoint_files.get(&task).and_then(|path| path.metadata().ok());
        let stamp = file.and_then(|file| Some((file.modified().ok()?, file.len())));
        // What is there at the start is an earlier task's. A quick task's own is only just written.
        let is_old = |(time, _): (SystemTime, u64)| time.elapsed().is_ok_and(|age| age > 5 * POLL);
        let before = std::mem::replace(&mut self.seen, stamp);
        let has_changed = if is_new { !stamp.is_none_or(is_old) } else { stamp != before };
        let had_changed = std::mem::replace(&mut self.has_changed, has_changed);
        let course = self.courses.entry(task.clone()).or_default();
        course.seconds += seconds;
        course.checkpoints += u32::from(has_changed);
        course.has_just_checkpointed = had_changed && !has_changed && !is_new && stamp.is_some();
        course.since_checkpoint = course.since_checkpoint.map(|since| since + seconds);
        if course.has_just_checkpointed {
            course.interval = course.since_checkpoint.replace(0.0).unwrap_or(0.0);
        }
        Some((task, *course))
    }
}
