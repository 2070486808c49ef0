//! Running a job in a slot: as BOINC's main program, alone, or as a task of the stock wrapper.

mod archives;
mod beginning;
mod card;
mod carried;
mod client;
mod compiled_code;
mod diagnosis;
mod downloads;
mod handover;
mod installs;
mod job;
mod log;
pub mod opencl;
mod output;
mod probe;
mod progress;
mod restart;
mod role;
mod runner;
mod setbacks;
mod slot;
mod slot_files;
mod slot_listing;
mod stdout;
mod supervisor;
mod surroundings;
mod task;
mod task_env;
mod task_run;
mod trouble;
mod watched_files;

use std::ffi::OsString;

use crate::sys;
use log::log;
use role::{JobStep, Role};
use slot::Slot;
pub use slot_listing::is_clients_or_ours;
use supervisor::{Ending, Supervisor};
pub use surroundings::{hosts_library_folders, is_driver_library, is_opencl_library};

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
