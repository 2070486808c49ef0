//! The steps of `job.xml`, in order, each done once.

use std::ffi::OsString;
use std::fs;
use std::time::Duration;

use boincpack_boinc::job::{self, JobTask};
use boincpack_boinc::slot::{FINISH_FILE, LOCK_FILE};
use boincpack_pack::{Index, Os};
use boincpack_support::files::attempt;

use super::installs::{Installs, Places};
use super::log::log;
use super::slot::WORK_FOLDER;
use super::supervisor::{Ending, Supervisor};
use super::task::TaskRun;
use super::{Role, Step, card, slot_files};
use crate::{Error, sys};

/// A scanner that removes a file again and again must not keep a task going for ever.
const MOST_RUNS_AFTER_REPAIR: u32 = 2;

pub fn run(supervisor: &Supervisor, arguments: &[OsString]) -> Result<Ending, Error> {
    let slot = &supervisor.slot;
    let _slot_lock = match supervisor.role {
        Role::Main => Some(lock_slot(supervisor)?),
        Role::Wrapped(_) => None,
    };
    let work = slot.folder.join(WORK_FOLDER);
    // On a full disk this fails, and the install then says so properly.
    let _ = fs::create_dir_all(work);
    let index_path = slot.resolve(Index::LOGICAL_NAME);
    let index = Index::parse(
        &index_path.display().to_string(),
        &attempt("read", &index_path, || fs::read(&index_path))?,
    )?;
    if index.os != Os::HOST {
        return Err(Error::Failed(format!("this app version is for {}; run it there", index.os)));
    }
    supervisor.state().threads = slot.threads(index.job.cpus);
    if let Some(cards) = index.job.cards {
        card::postpone_unless_served(supervisor, cards);
    }
    let steps = read_steps(supervisor)?;
    let mut runner = Runner {
        supervisor,
        index: &index,
        installs: Installs::new(supervisor, &index, &index_path)?,
        arguments,
    };
    let outcome = loop {
        runner.installs.reserve_room();
        let outcome = match &supervisor.role {
            Role::Main => runner.run_all(&steps),
            Role::Wrapped(step) => runner.run_wrapped(step, &steps),
        };
        match outcome.map_err(|error| error.or_disk_full(|| runner.installs.size_to_install())) {
            Err(shortage) if shortage.wants_room() => runner.installs.make_room(&shortage)?,
            outcome => break outcome,
        }
    };
    runner.installs.release();
    outcome.map(|()| Ending::Finished)
}

/// Keeps a second copy of this task, left from an earlier client, out of the slot.
fn lock_slot(supervisor: &Supervisor) -> Result<fs::File, Error> {
    let folder = &supervisor.slot.folder;
    for _ in 0..350 {
        if let Ok(lock) = sys::lock_slot(&folder.join(LOCK_FILE)) {
            let _ = fs::remove_file(folder.join(FINISH_FILE));
            return Ok(lock);
        }
        std::thread::sleep(Duration::from_millis(100));
    }
    let reason =
        "Waiting to lock the slot directory. Another copy of this task may be running.".to_owned();
    match supervisor.has_client {
        true => supervisor.end(Ending::Postponed { seconds: 600, reason, notice: false }),
        false => Err(Error::Failed(reason)),
    }
}

fn read_steps(supervisor: &Supervisor) -> Result<Vec<(Step, JobTask)>, Error> {
    let path = supervisor.slot.resolve(job::LOGICAL_NAME);
    let refuse = |reason| {
        Error::Failed(format!(
            "{} cannot be run: {reason}. Build the release again",
            path.display()
        ))
    };
    let tasks = job::parse(&attempt("read", &path, || fs::read(&path))?).map_err(refuse)?;
    let steps = tasks.into_iter().map(|task| {
        let words: Vec<OsString> =
            task.command_line.split_whitespace().map(OsString::from).collect();
        match Step::parse(&words) {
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
}

impl Runner<'_> {
    fn run_all(&mut self, steps: &[(Step, JobTask)]) -> Result<(), Error> {
        let supervisor = self.supervisor;
        let earlier = supervisor.state().progress.milestones.clone();
        let first = earlier.finished_steps;
        let install_counts = earlier.install_counts.unwrap_or(!self.installs.is_present());
        supervisor.state().progress.milestones.install_counts = Some(install_counts);
        if earlier.install_counts.is_none() && install_counts {
            let _ = supervisor.record(|_| {});
        }
        let weight = |(step, task): &(Step, JobTask)| {
            if *step == Step::Install && !install_counts { 0.0 } else { task.weight }
        };
        let weights: Vec<f64> = steps.iter().map(weight).collect();

        let mut places = None;
        for (place, (step, task)) in steps.iter().enumerate().skip(first) {
            supervisor.state().progress.begin_step(place, &weights);
            let places = match &places {
                Some(places) => places,
                None => places.insert(self.installs.make_ready(*step == Step::Install)?),
            };
            // Every start checks the install, so only a task's end needs to be remembered.
            if let Step::Task(name) = step {
                self.run_task(name, task, places)?;
                slot_files::flush(&supervisor.slot);
                supervisor.record(|milestones| milestones.finished_steps = place + 1)?;
                supervisor.state().note_checkpoint();
            }
        }
        slot_files::deliver_outputs(supervisor, &self.index.job)
    }

    /// The wrapper keeps order, weights and limits. It never repeats a step, so each checks the install.
    fn run_wrapped(&mut self, step: &Step, steps: &[(Step, JobTask)]) -> Result<(), Error> {
        let place = steps.iter().position(|(listed, _)| listed == step);
        let place =
            place.ok_or_else(|| Error::Failed("job.xml does not list this step".to_owned()))?;
        let task = &steps[place].1;
        let mut state = self.supervisor.state();
        state.progress.begin_alone(place);
        state.writes_progress_file =
            task.fraction_done_filename.as_deref() == Some(boincpack_pack::Job::PROGRESS_FILE);
        drop(state);
        let places = self.installs.make_ready(*step == Step::Install)?;
        if let Step::Task(name) = step {
            self.run_task(name, task, &places)?;
        }
        match place + 1 == steps.len() {
            true => slot_files::deliver_outputs(self.supervisor, &self.index.job),
            false => Ok(()),
        }
    }

    /// A task that fails is blamed only if the install proves whole.
    fn run_task(&mut self, name: &str, step: &JobTask, places: &Places) -> Result<(), Error> {
        let (supervisor, job) = (self.supervisor, &self.index.job);
        let task = job.tasks.iter().find(|task| task.name == name);
        let task = task.ok_or_else(|| {
            Error::Failed(format!("job.xml names the task `{name}`, and the index does not"))
        })?;
        slot_files::prepare(supervisor, job)?;
        let run = TaskRun { supervisor, job, task, step, places, arguments: self.arguments };
        while let Some(failure) = run.run()? {
            log(&format!("{}; verifying the install", failure.headline));
            let was_damaged = self.installs.verify().inspect_err(|_| log(&failure.to_string()))?;
            let runs = supervisor.state().progress.milestones.runs_after_repair;
            if !was_damaged || runs >= MOST_RUNS_AFTER_REPAIR {
                log(if was_damaged {
                    "the install was damaged again"
                } else {
                    "the install is whole"
                });
                return Err(Error::Failed(failure.to_string()));
            }
            supervisor.record(|milestones| milestones.runs_after_repair += 1)?;
            log("the install was damaged and is restored; running the task again");
        }
        Ok(())
    }
}
