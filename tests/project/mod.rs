//! Publishing to projects of our own making: folders, a real MariaDB and a real sshd, on loopback.

mod batches;
mod chains;
mod class_edits;
mod daemons;
mod database;
mod failures;
mod interrupting;
pub mod kills;
mod odd_files;
mod pacing;
pub mod publishing;
mod refusing;
mod rollouts;
mod set_up;
mod submitting;
mod workflows;

use std::process::Child;

use crate::builder::ready_folder;
use crate::support::{BOTH_SYSTEMS, Sandbox, output_of, wait_until, workspace};

/// A server that a test started, and ends.
pub struct Server(pub Child);

impl Drop for Server {
    fn drop(&mut self) {
        // SAFETY: takes no pointer, and the process is our own child.
        unsafe { libc::kill(self.0.id() as i32, libc::SIGTERM) };
        let _ = self.0.wait();
    }
}

/// A recipe for both systems, and a project in `p` that has only its keys.
fn recipe_and_project() -> Sandbox {
    let sandbox = ready_folder(BOTH_SYSTEMS);
    sandbox.add_tables("[workunit]\ninputs = [\"it's.in\"]\noutputs = [\"out\"]");
    sandbox.ok("keygen p/keys");
    sandbox
}

/// Gives `p` a database that knows Demo and Demobeta.
fn start_database(sandbox: &Sandbox) -> Server {
    start_database_for(sandbox, "Demo")
}

pub fn start_database_for(sandbox: &Sandbox, app: &str) -> Server {
    let mut server = Server(
        sandbox.command(workspace().join("ci/mock-project")).args(["p", app]).spawn().unwrap(),
    );
    wait_until("the database answers", || {
        assert!(server.0.try_wait().unwrap().is_none(), "MariaDB did not start; run ci/install");
        sandbox.path("p/ready").exists()
    });
    server
}

fn sql(sandbox: &Sandbox, statements: &str) -> String {
    output_of(sandbox.command(sandbox.path("p/sql")).arg(statements)).trim().to_owned()
}

/// Changes the app to say `word`, and builds it into `dist`.
fn build(sandbox: &Sandbox, word: &str, flags: &str) {
    sandbox.write("r/env/bin/tool", format!("#!/bin/sh\necho {word} >out\n"));
    sandbox.ok(format!("release r --quick --key p/keys/code_sign_private {flags}").trim());
}

fn steps(publication: &serde_json::Value) -> Vec<&str> {
    publication["steps"]
        .as_array()
        .unwrap()
        .iter()
        .map(|step| step["step"].as_str().unwrap())
        .collect()
}
