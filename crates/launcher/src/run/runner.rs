//! The steps of `job.xml`, in order. Each is done once, unless the install turns out to be damaged.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use boincpack_boinc::job::JobTask;
use boincpack_pack::{Index, Job, TaskCommand};

use super::beginning::JobBeginning;
use super::carried::is_carried;
use super::diagnosis::Failure;
use super::installs::{Installs, Places};
use super::log::log;
use super::opencl::Device;
use super::progress::Progress;
use super::role::{JobStep, Role};
use super::setbacks::Setbacks;
use super::slot_files;
use super::stdout::{self, Seams};
use super::supervisor::{Ending, Supervisor};
use super::task_run::TaskRun;
use crate::{Error, sys};

/// A scanner that removes a file again and again, or a job that writes into its install, must not keep a task going for ever.
const MOST_RUNS_AFTER_REPAIR: u32 = 2;
/// A task that fails with less disk free than this is taken to have found the disk full.
const LEAST_ROOM: u64 = 1 << 20;
const SHUTDOWN_GRACE: Duration = Duration::from_millis(100);

pub struct Runner<'a> {
    pub supervisor: &'a Supervisor,
    pub index: &'a Index,
    pub steps: &'a [(JobStep, JobTask)],
    pub installs: Installs<'a>,
    pub arguments: &'a [OsString],
    /// Where the slot was when the installs were found.
    pub slot_folder: PathBuf,
    pub tier: Option<String>,
    pub device: Option<Device>,
    /// `None` until the first task is about to start.
    pub beginning: Option<JobBeginning>,
}

impl<'a> Runner<'a> {
    /// Runs the steps that are not done yet.
    pub fn run(mut self) -> Result<(), Error> {
        let outcome = match &self.supervisor.role {
            Role::Main => self.run_all(),
            Role::Wrapped(step) => self.run_wrapped(step),
        };
        let outcome = outcome.map_err(|error| match error {
            Error::CannotResume(cause) => self.start_over(&cause),
            _ => self.ensure_unmoved().err().unwrap_or_else(|| self.installs.remedy(error)),
        });
        self.installs.release();
        outcome
    }

    fn run_all(&mut self) -> Result<(), Error> {
        let steps = self.steps;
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
        for (place, (step, _)) in steps.iter().enumerate().skip(first) {
            supervisor.state().progress.begin_step(place, &weights);
            let ready = match places.take() {
                Some(places) => places,
                None => self.check_installs(*step == JobStep::Install)?,
            };
            match step {
                JobStep::Task(name) => self.run_task(name, place, &ready)?,
                // Every start checks the install, so only a task's end needs to be remembered.
                _ => places = Some(ready),
            }
        }
        self.finish()
    }

    /// The wrapper keeps order, weights and limits. It never repeats a step, so each checks the install.
    fn run_wrapped(&mut self, step: &JobStep) -> Result<(), Error> {
        let steps = self.steps;
        let place = steps.iter().position(|(listed, _)| listed == step);
        let place =
            place.ok_or_else(|| Error::Failed("job.xml does not list this step".to_owned()))?;
        // The wrapper kills a task at its time limit, and with it the launcher that would have noted its end.
        let unended = self.supervisor.state().progress.step_of_unended_task();
        if let Some(before) = unended.filter(|before| *before < place)
            && let JobStep::Task(name) = &steps[before].0
        {
            self.note_end(self.task_named(name)?, before)?;
        }
        let task = &steps[place].1;
        let mut state = self.supervisor.state();
        state.progress.begin_alone(place);
        state.writes_progress_file =
            task.fraction_done_filename.as_deref() == Some(Job::PROGRESS_FILE);
        let is_done = state.progress.milestones.finished_steps > place;
        drop(state);
        let places = self.check_installs(*step == JobStep::Install)?;
        if let JobStep::Task(name) = step
            && !is_done
        {
            self.run_task(name, place, &places)?;
            // The next step would find any damage too, and could not repeat this one.
            self.check_installs(false)?;
        }
        if place + 1 == steps.len() { self.finish() } else { Ok(()) }
    }

    /// Makes the installs whole. Returns only if all the job's work so far came from whole ones.
    fn check_installs(&mut self, shows_progress: bool) -> Result<Places, Error> {
        self.ensure_unmoved()?;
        let places = self.installs.make_ready(shows_progress)?;
        if self.is_work_in_doubt() {
            return Err(self.distrust_work());
        }
        let seams = self.supervisor.state().progress.milestones.seams.clone();
        if let Some(seams) = seams {
            seams.mend(&self.slot_folder)?;
            self.supervisor.record(|milestones| milestones.seams = None)?;
        }
        Ok(places)
    }

    fn is_work_in_doubt(&self) -> bool {
        self.beginning.as_ref().is_some_and(|began| began.damages != self.installs.damages())
    }

    fn may_run_again(&self) -> bool {
        self.supervisor.state().progress.milestones.runs_after_repair < MOST_RUNS_AFTER_REPAIR
    }

    fn distrust_work(&self) -> Error {
        if !self.may_run_again() {
            return Error::Failed(
                "no result can be trusted, as the install was damaged each time that the job ran. \
                 The app may be writing to it, or a virus scanner removing its files"
                    .to_owned(),
            );
        }
        self.supervisor.state().progress.milestones.runs_after_repair += 1;
        Error::CannotResume("the install was damaged while the job ran".to_owned())
    }

    /// Throws the job's work away. Gives the error that runs it again, or that says why not.
    fn start_over(&self, cause: &str) -> Error {
        let supervisor = self.supervisor;
        let slot = &supervisor.slot;
        let first = self.index.job.tasks.first().map(|task| JobStep::Task(task.name.clone()));
        if matches!(&supervisor.role, Role::Wrapped(step) if Some(step) != first.as_ref()) {
            return Error::Failed(format!("{cause}, and BOINC's wrapper cannot repeat a task"));
        }
        let mut changed = self.beginning.iter().flat_map(|began| began.found.changed(slot));
        if let Some(input) = changed.find(|name| !is_carried(&self.index.job, name)) {
            return Error::Failed(format!(
                "{cause}. The job cannot start over, as it has changed or removed its input {input}"
            ));
        }
        // Until the beginning is forgotten, a restart comes back to here.
        let outcome = (self.beginning.iter().try_for_each(|began| began.restore_slot(slot)))
            .and_then(|()| supervisor.record_progress(Progress::start_over))
            .and_then(|()| JobBeginning::forget(slot));
        match outcome {
            Ok(()) => Error::TryAgain(format!("{cause}; running the job again from its start")),
            Err(error) => error.into(),
        }
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.check_installs(false)?;
        self.installs.note_outcome(false);
        self.begin()?;
        let beginning = self.beginning.as_ref().expect("it has just been noted");
        slot_files::deliver_outputs(self.supervisor, &self.index.job, &beginning.found)
    }

    /// Notes how the job begins, unless it has begun.
    fn begin(&mut self) -> Result<(), Error> {
        let slot = &self.supervisor.slot;
        if self.beginning.is_some() {
            return Ok(());
        }
        if self.supervisor.state().progress.milestones.finished_steps > 0 {
            return Err(Error::Failed(format!(
                "files of the launcher's are missing from {}, so it cannot tell which files are \
                 the job's own work",
                slot.work_folder().display()
            )));
        }
        let damages = self.installs.damages();
        let steps = self.steps.iter().map(|(_, task)| task);
        self.beginning =
            Some(JobBeginning::note(slot, &self.index.job, steps, damages, self.tier.clone())?);
        Ok(())
    }

    /// Once the data directory has moved, every path that we hold is stale.
    fn ensure_unmoved(&self) -> Result<(), Error> {
        match self.supervisor.slot.folder() == self.slot_folder {
            true => Ok(()),
            false => Err(Error::TryAgain("the data directory has moved".to_owned())),
        }
    }

    fn task_named(&self, name: &str) -> Result<&'a TaskCommand, Error> {
        self.index.job.tasks.iter().find(|task| task.name == name).ok_or_else(|| {
            Error::Failed(format!("job.xml names the task `{name}`, and the index does not"))
        })
    }

    /// `place` is the task's among the steps.
    fn run_task(&mut self, name: &str, place: usize, places: &Places) -> Result<(), Error> {
        let supervisor = self.supervisor;
        let job = &self.index.job;
        let task = self.task_named(name)?;
        self.ensure_unmoved()?;
        slot_files::prepare(supervisor, job)?;
        self.begin()?;
        loop {
            let run = TaskRun {
                supervisor,
                job,
                task,
                step: &self.steps[place].1,
                places,
                beginning: self.beginning.as_ref().expect("it has just been noted"),
                device: self.device.as_ref(),
                arguments: self.arguments,
                is_last: place + 1 == self.steps.len(),
            };
            match run.run()? {
                Some(failure) => self.judge(failure)?,
                None => break,
            }
        }
        // A shutdown signals the task and us at once, and a task may answer that with status 0.
        std::thread::sleep(SHUTDOWN_GRACE);
        if let Some(signal) = sys::pending_signal() {
            supervisor.end(Ending::Signal(signal));
        }
        self.note_end(task, place)
    }

    /// Makes sure that a task which has ended does not run again.
    fn note_end(&self, task: &TaskCommand, place: usize) -> Result<(), Error> {
        let supervisor = self.supervisor;
        slot_files::flush(&supervisor.slot)?;
        supervisor.record_progress(|progress| {
            let seams = progress.end_task();
            progress.milestones.seams =
                task.stdout.as_ref().filter(|_| !seams.is_empty()).map(|name| {
                    let size = stdout::size_of(&supervisor.slot.file(name.as_str()));
                    Seams { file: name.to_string(), size, seams }
                });
            progress.milestones.finished_steps = place + 1;
            progress.milestones.setbacks = Setbacks::default();
        })?;
        supervisor.state().note_checkpoint();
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
        let was_damaged = was_damaged || self.is_work_in_doubt();
        if !was_damaged || !self.may_run_again() {
            log(if was_damaged { "the install was damaged again" } else { "the install is whole" });
            self.installs.note_outcome(true);
            return Err(Error::Failed(failure.to_string()));
        }
        if self.is_work_in_doubt() {
            return Err(self.distrust_work());
        }
        supervisor.record(|milestones| milestones.runs_after_repair += 1)?;
        log("the install is repaired; running the task again");
        Ok(())
    }
}
