//! Running a job in a slot: as BOINC's main program, alone, or as a task of the stock wrapper.

mod archives;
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
mod slot;
mod slot_files;
mod supervisor;
mod task;
mod task_env;
mod trouble;

use std::ffi::OsString;

use boincpack_pack::Job;

use crate::events::Event;
use crate::sys;
use log::log;
use slot::Slot;
use supervisor::{Ending, Supervisor};
pub use task_env::is_passed_on;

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
}

impl JobStep {
    /// The step that a command line names, and the arguments that follow it.
    fn parse(arguments: &[OsString]) -> Option<(Self, &[OsString])> {
        match arguments {
            [flag, rest @ ..] if flag == Job::INSTALL_FLAG => Some((Self::Install, rest)),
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
