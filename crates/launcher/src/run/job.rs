//! Reading `job.xml` and the index, and running the job through any trouble that passes.

use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use boincpack_boinc::job::{self, JobTask};
use boincpack_boinc::slot::{ARGUMENTS_FILE, FINISH_FILE, LOCK_FILE};
use boincpack_pack::Index;
use boincpack_support::files::attempt;
use boincpack_target::Os;

use super::beginning::JobBeginning;
use super::installs::Installs;
use super::progress::Progress;
use super::role::{JobStep, Role};
use super::runner::Runner;
use super::supervisor::{Ending, Supervisor};
use super::{card, downloads, trouble};
use crate::{Error, sys};

/// Runs the job to its end, through any trouble that passes.
pub fn run(supervisor: &Supervisor, arguments: &[OsString]) -> Result<Ending, Error> {
    loop {
        let try_once = || {
            if supervisor.role == Role::Main && supervisor.state().slot_lock.is_none() {
                let lock = lock_slot(supervisor).map_err(|error| remedy(supervisor, error))?;
                let mut state = supervisor.state();
                state.slot_lock = Some(lock);
                // The copy that held the lock may have gone on meanwhile.
                state.progress = Progress::load(&supervisor.slot.work_folder());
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
    let beginning = JobBeginning::load(slot);
    let earlier_tier = beginning.as_ref().and_then(|beginning| beginning.tier.clone());
    let card::Served { tier, device } =
        card::postpone_unless_served(supervisor, &index.job, earlier_tier)?;
    let steps = read_steps(supervisor)?;
    let arguments = &[arguments, &read_arguments(supervisor)?].concat();
    let installs = Installs::new(supervisor, &index, &index_path)?;
    Runner {
        supervisor,
        index: &index,
        steps: &steps,
        installs,
        arguments,
        slot_folder,
        tier,
        device,
        beginning,
    }
    .run()
}

/// Those that a batch has sent as a file.
fn read_arguments(supervisor: &Supervisor) -> Result<Vec<OsString>, Error> {
    if !supervisor.slot.file(ARGUMENTS_FILE).exists() {
        return Ok(Vec::new());
    }
    let (path, json) = downloads::read(&supervisor.slot, ARGUMENTS_FILE)?;
    let words: Vec<String> = serde_json::from_slice(&json)
        .map_err(|error| Error::Failed(format!("{} is damaged: {error}", path.display())))?;
    Ok(words.into_iter().map(OsString::from).collect())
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
