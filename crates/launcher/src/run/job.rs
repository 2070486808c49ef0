//! The steps of `job.xml`, in order, each done once.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use boincpack_boinc::job::{self, JobTask};
use boincpack_boinc::slot::{FINISH_FILE, LOCK_FILE};
use boincpack_pack::{Index, Job};
use boincpack_support::files::attempt;
use boincpack_target::Os;

use super::diagnosis::Failure;
use super::installs::{Installs, Places};
use super::log::log;
use super::supervisor::{Ending, Supervisor};
use super::task::TaskRun;
use super::trouble::{self, Setbacks};
use super::{JobStep, Role, card, downloads, slot_files};
use crate::{Error, sys};

/// A scanner that removes a file again and again must not keep a task going for ever.
const MOST_RUNS_AFTER_REPAIR: u32 = 2;
/// A task that fails with less disk free than this is taken to have found the disk full.
const LEAST_ROOM: u64 = 1 << 20;

/// Runs the job to its end, through any trouble that passes.
pub fn run(supervisor: &Supervisor, arguments: &[OsString]) -> Result<Ending, Error> {
    loop {
        let try_once = || {
            if supervisor.role == Role::Main && supervisor.state().slot_lock.is_none() {
                let lock = lock_slot(supervisor).map_err(|error| remedy(supervisor, error))?;
                supervisor.state().slot_lock = Some(lock);
            }
            trouble::reserve_room(supervisor);
            run_from_here(supervisor, arguments)
        };
        match try_once() {
            Ok(()) => return Ok(Ending::Finished),
            Err(error) => trouble::outlast(supervisor, error.or_disk_full(|| 0))?,
        }
    }
}

/// Runs the steps that are not done yet.
fn run_from_here(supervisor: &Supervisor, arguments: &[OsString]) -> Result<(), Error> {
    let slot = &supervisor.slot;
    let slot_folder = slot.folder();
    let (index_path, index) = read_index(supervisor)?;
    if index.os != Os::HOST {
        return Err(Error::Failed(format!("this app version is for {}; run it there", index.os)));
    }
    supervisor.state().threads = slot.threads(index.job.cpus);
    if let Some(cards) = index.job.cards {
        card::postpone_unless_served(supervisor, cards)?;
    }
    let steps = read_steps(supervisor)?;
    let installs = Installs::new(supervisor, &index, &index_path)?;
    let mut runner = Runner { supervisor, index: &index, installs, arguments, slot_folder };
    let outcome = match &supervisor.role {
        Role::Main => runner.run_all(&steps),
        Role::Wrapped(step) => runner.run_wrapped(step, &steps),
    };
    let outcome = outcome.map_err(|error| {
        runner.ensure_unmoved().err().unwrap_or_else(|| runner.installs.remedy(error))
    });
    runner.installs.release();
    outcome
}

fn read_index(supervisor: &Supervisor) -> Result<(PathBuf, Index), Error> {
    let (path, json) = downloads::read(&supervisor.slot, Index::LOGICAL_NAME)?;
    let index = Index::parse(&path.display().to_string(), &json)?;
    Ok((path, index))
}

/// For an error from before the job began: a full disk may not even hold the slot's lock.
fn remedy(supervisor: &Supervisor, error: Error) -> Error {
    let Ok((index_path, index)) = read_index(supervisor) else {
        return error;
    };
    match Installs::new(supervisor, &index, &index_path) {
        Ok(installs) => installs.remedy(error),
        Err(_) => error,
    }
}

/// Keeps a second copy of this task, left from an earlier client, out of the slot.
fn lock_slot(supervisor: &Supervisor) -> Result<fs::File, Error> {
    const POSTPONED_SECONDS: u64 = 600;
    let path = supervisor.slot.file(LOCK_FILE);
    for _ in 0..350 {
        if let Some(lock) = attempt("lock", &path, || sys::lock_slot(&path))? {
            let _ = fs::remove_file(supervisor.slot.file(FINISH_FILE));
            return Ok(lock);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    let reason =
        "Waiting to lock the slot directory. Another copy of this task may be running.".to_owned();
    if !supervisor.has_client {
        return Err(Error::Failed(reason));
    }
    // The milestones are the other copy's, so this postponement is not counted there.
    trouble::request_delay(supervisor, POSTPONED_SECONDS, &reason, false)?;
    supervisor.end(Ending::Postponed { seconds: POSTPONED_SECONDS, reason })
}

fn read_steps(supervisor: &Supervisor) -> Result<Vec<(JobStep, JobTask)>, Error> {
    let (path, xml) = downloads::read(&supervisor.slot, job::LOGICAL_NAME)?;
    let refuse = |reason| {
        Error::Failed(format!(
            "{} cannot be run: {reason}. Build the release again",
            path.display()
        ))
    };
    let tasks = job::parse(&xml).map_err(refuse)?;
    let steps = tasks.into_iter().map(|task| {
        let words: Vec<OsString> =
            task.command_line.split_whitespace().map(OsString::from).collect();
        match JobStep::parse(&words) {
            Some((step, [])) => Ok((step, task)),
            _ => Err(refuse(format!(
                "`{}` is not a step that the launcher knows",
                task.command_line
            ))),
        }
    });
    steps.collect()
}

struct Runner<'a> {
    supervisor: &'a Supervisor,
    index: &'a Index,
    installs: Installs<'a>,
    arguments: &'a [OsString],
    /// Where the slot was when the installs were found.
    slot_folder: PathBuf,
}

impl Runner<'_> {
    fn run_all(&mut self, steps: &[(JobStep, JobTask)]) -> Result<(), Error> {
        let supervisor = self.supervisor;
        let earlier = supervisor.state().progress.milestones.clone();
        let first = earlier.finished_steps;
        let install_counts = earlier.install_counts.unwrap_or(!self.installs.is_present());
        supervisor.state().progress.milestones.install_counts = Some(install_counts);
        if earlier.install_counts.is_none() && install_counts {
            let _ = supervisor.record(|_| {});
        }
        let weight = |(step, task): &(JobStep, JobTask)| {
            if *step == JobStep::Install && !install_counts { 0.0 } else { task.weight }
        };
        let weights: Vec<f64> = steps.iter().map(weight).collect();

        let mut places = None;
        for (place, (step, task)) in steps.iter().enumerate().skip(first) {
            supervisor.state().progress.begin_step(place, &weights);
            let places = match &places {
                Some(places) => places,
                None => places.insert(self.installs.make_ready(*step == JobStep::Install)?),
            };
            // Every start checks the install, so only a task's end needs to be remembered.
            if let JobStep::Task(name) = step {
                self.run_task(name, task, places, place + 1 == steps.len())?;
                supervisor.record(|milestones| {
                    milestones.finished_steps = place + 1;
                    milestones.setbacks = Setbacks::default();
                })?;
                supervisor.state().note_checkpoint();
            }
        }
        self.finish()
    }

    /// The wrapper keeps order, weights and limits. It never repeats a step, so each checks the install.
    fn run_wrapped(&mut self, step: &JobStep, steps: &[(JobStep, JobTask)]) -> Result<(), Error> {
        let place = steps.iter().position(|(listed, _)| listed == step);
        let place =
            place.ok_or_else(|| Error::Failed("job.xml does not list this step".to_owned()))?;
        let task = &steps[place].1;
        let mut state = self.supervisor.state();
        state.progress.begin_alone(place);
        state.writes_progress_file =
            task.fraction_done_filename.as_deref() == Some(Job::PROGRESS_FILE);
        drop(state);
        let places = self.installs.make_ready(*step == JobStep::Install)?;
        let is_last = place + 1 == steps.len();
        if let JobStep::Task(name) = step {
            self.run_task(name, task, &places, is_last)?;
        }
        if is_last { self.finish() } else { Ok(()) }
    }

    fn finish(&self) -> Result<(), Error> {
        self.installs.note_outcome(false);
        slot_files::deliver_outputs(self.supervisor, &self.index.job)
    }

    /// Once the data directory has moved, every path that we hold is stale.
    fn ensure_unmoved(&self) -> Result<(), Error> {
        match self.supervisor.slot.folder() == self.slot_folder {
            true => Ok(()),
            false => Err(Error::TryAgain("the data directory has moved".to_owned())),
        }
    }

    fn run_task(
        &mut self,
        name: &str,
        step: &JobTask,
        places: &Places,
        is_last: bool,
    ) -> Result<(), Error> {
        let (supervisor, job) = (self.supervisor, &self.index.job);
        let task = job.tasks.iter().find(|task| task.name == name);
        let task = task.ok_or_else(|| {
            Error::Failed(format!("job.xml names the task `{name}`, and the index does not"))
        })?;
        self.ensure_unmoved()?;
        slot_files::prepare(supervisor, job)?;
        let run =
            TaskRun { supervisor, job, task, step, places, arguments: self.arguments, is_last };
        while let Some(failure) = run.run()? {
            self.judge(failure)?;
        }
        slot_files::flush(&supervisor.slot);
        Ok(())
    }

    /// Returns if the task has earned another run. It is blamed only once the host and the
    /// install have proved sound.
    fn judge(&mut self, mut failure: Failure) -> Result<(), Error> {
        let supervisor = self.supervisor;
        log(&failure.headline);
        self.ensure_unmoved()?;
        if let Ok((_, available @ ..LEAST_ROOM)) = sys::disk_space(&self.slot_folder) {
            return Err(Error::DiskFull { needed: 2 * LEAST_ROOM, available });
        }
        let count_kill = || supervisor.state().progress.milestones.setbacks.note_kill();
        // Counted as a kill is, since the full disk may be another, such as /dev/shm.
        if failure.ran_out_of_disk() && supervisor.has_client && count_kill().is_none() {
            return Err(Error::TaskRanOutOfDisk);
        }
        if failure.came_from_outside {
            let Some(kills) = count_kill() else {
                return Err(Error::Killed(format!(
                    "The {}, and will run again.",
                    failure.headline
                )));
            };
            failure.headline +=
                &format!(". It has been killed {kills} times, with too little progress between");
        }
        log("verifying the install");
        let was_damaged = self.installs.verify().inspect_err(|_| log(&failure.to_string()))?;
        let runs = supervisor.state().progress.milestones.runs_after_repair;
        if !was_damaged || runs >= MOST_RUNS_AFTER_REPAIR {
            log(if was_damaged { "the install was damaged again" } else { "the install is whole" });
            self.installs.note_outcome(true);
            let emptied = self.index.job.variables.get(Job::UNUSED_GPU_CODE_VARIABLE);
            return Err(Error::Failed(failure.describe(emptied)));
        }
        supervisor.record(|milestones| milestones.runs_after_repair += 1)?;
        log("the install was damaged and is restored; running the task again");
        Ok(())
    }
}
