//! Running a job in a slot: as BOINC's main program, alone, or as a task of the stock wrapper.

mod archives;
mod beginning;
mod card;
mod client;
mod compiled_code;
mod diagnosis;
mod downloads;
mod handover;
mod installs;
mod job;
mod log;
mod output;
mod progress;
mod restart;
mod runner;
mod slot;
mod slot_files;
mod slot_listing;
mod stdout;
mod supervisor;
mod surroundings;
mod task;
mod task_env;
mod trouble;
mod watched_files;

use std::ffi::OsString;

use boincpack_pack::Job;

use crate::events::Event;
use crate::sys;
use log::log;
use slot::Slot;
pub use slot_listing::is_clients_or_ours;
use supervisor::{Ending, Supervisor};

#[derive(Clone, PartialEq)]
enum Role {
    /// Runs all of `job.xml`.
    Main,
    /// The stock wrapper talks to the client, and calls us once for each step.
    Wrapped(JobStep),
}

#[derive(Clone, PartialEq)]
enum JobStep {
    Install,
    Task(String),
    /// Ends a job whose last task the stock wrapper may have killed at its time limit.
    Finish,
}

impl JobStep {
    /// The step that a command line names, and the arguments that follow it.
    fn parse(arguments: &[OsString]) -> Option<(Self, &[OsString])> {
        match arguments {
            [flag, rest @ ..] if flag == Job::INSTALL_FLAG => Some((Self::Install, rest)),
            [flag, rest @ ..] if flag == Job::FINISH_FLAG => Some((Self::Finish, rest)),
            [flag, name, rest @ ..] if flag == Job::TASK_FLAG => {
                Some((Self::Task(name.to_string_lossy().into_owned()), rest))
            }
            _ => None,
        }
    }
}

/// Runs the job in the working directory, and ends the process.
pub fn main() -> ! {
    sys::prepare_process();
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    sys::run_helper_if_asked(&arguments);
    let (role, arguments) = match JobStep::parse(&arguments) {
        Some((step, rest)) => (Role::Wrapped(step), rest),
        None => (Role::Main, &arguments[..]),
    };
    // Workunits made for the stock wrapper put this before their arguments.
    let arguments = arguments.strip_prefix(&["--passthrough_child".into()]).unwrap_or(arguments);

    let slot = Slot::here();
    log::open(&slot, role == Role::Main);
    Event::LauncherStarted.record(&slot.folder());
    std::panic::set_hook(Box::new(|panic| log(&format!("the launcher has a fault: {panic}"))));
    let supervisor = Supervisor::new(slot, role);
    std::thread::scope(|scope| {
        let start_watching = || {
            while let Err(error) =
                std::thread::Builder::new().spawn_scoped(scope, || supervisor.watch())
            {
                trouble::reserve_room(&supervisor);
                trouble::outlast(&supervisor, error.into())?;
            }
            Ok(())
        };
        let outcome = start_watching().and_then(|()| job::run(&supervisor, arguments));
        supervisor.end(outcome.unwrap_or_else(|error| Ending::Failed(error.to_string())))
    })
}
