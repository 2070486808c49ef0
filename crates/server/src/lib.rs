//! The program that `publish` installs in a project. BOINC's daemons run it to judge and collect
//! results, it paces batches, and the `batch` commands send it their requests.
//!
//! It is static, and needs only the shell and the database's client.

mod batch;
mod chains;
mod collecting;
mod course;
pub mod database;
mod ending;
mod evidence;
mod inputs;
mod limits;
mod pacer;
mod pacing;
mod project;
pub mod protocol;
mod queue;
mod results;
mod serving;
mod states;
mod submitting;
mod validating;
mod workunits;

use std::io;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
pub use project::Fanout;
use project::Project;
pub use queue::RESTING;

/// Its name in a project's `bin`.
pub const PROGRAM: &str = "boincpack-server";
/// BOINC's script daemons pass on no argument of ours, so each role is a link with its own name.
pub const CHECK: &str = "boincpack-check";
/// The role that compares two results.
pub const COMPARE: &str = "boincpack-compare";
/// The role that collects a finished job's outputs.
pub const COLLECT: &str = "boincpack-collect";

/// The role of the daemon that lets batches' jobs go, and pauses a bad batch.
pub const PACE: &str = "boincpack-pace";

/// `script_validator` takes any other failure to mean that a result is wrong.
const TRY_AGAIN_LATER: u8 = 3;

/// Plays the role that its name gives it.
pub fn main() -> ExitCode {
    let mut words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    let program = words.next().unwrap_or_default();
    let role = Path::new(&program).file_name().unwrap_or_default().to_string_lossy();
    match play(&role, &Vec::from_iter(words)) {
        Ok(None) => ExitCode::SUCCESS,
        Ok(Some(objection)) => {
            eprintln!("{role}: {objection}");
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!("{error:#}");
            ExitCode::from(TRY_AGAIN_LATER)
        }
    }
}

/// Gives what is wrong with a result, if that was asked.
fn play(role: &str, arguments: &[String]) -> Result<Option<String>> {
    // A daemon works in a folder for temporary files, within the project's.
    let around_daemon = || Project::open("..".as_ref());
    match role {
        CHECK => validating::check(&around_daemon()?, arguments),
        COMPARE => validating::compare(&around_daemon()?, arguments),
        COLLECT => collecting::collect(&around_daemon()?, arguments).map(|()| None),
        PACE => pacer::run(&around_daemon()?.root, arguments).map(|()| None),
        _ if arguments.is_empty() => {
            println!("This is a part of boincpack. BOINC's daemons and `boincpack batch` run it.");
            Ok(None)
        }
        _ => {
            let mut output = io::BufWriter::new(io::stdout().lock());
            serving::serve(
                &Project::open(".".as_ref())?,
                arguments,
                &mut io::stdin().lock(),
                &mut output,
            )?;
            Ok(io::Write::flush(&mut output).map(|()| None)?)
        }
    }
}
