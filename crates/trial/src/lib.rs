//! Runs a release as a volunteer's machine would: under a real BOINC client that talks to a
//! project played on loopback, or under a stand-in for the client, natively or in Wine.
//!
//! Nothing that it starts may reach any address but its own loopback server.
#![cfg(unix)]

pub mod client;
pub mod http;
mod isolation;
mod offer;
pub mod project;
pub mod rehearsal;
mod run;
pub mod scheduling;
pub mod stand_in;
pub mod wine;

pub use offer::{Offer, Workunit};
pub use run::{Outcome, Trial};

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// Compiles one of this crate's small C helpers.
fn compile(mut compiler: Command, source: &str, output: &Path) -> Result<()> {
    let path = output.with_extension("c");
    fs_err::write(&path, source)?;
    let result =
        compiler.arg(&path).arg("-o").arg(output).output().context("cannot run the C compiler")?;
    ensure!(
        result.status.success(),
        "cannot compile {}: {}",
        path.display(),
        String::from_utf8_lossy(&result.stderr)
    );
    Ok(())
}

/// Whether `PATH` holds a program of this name.
pub fn is_installed(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join(program).is_file())
}
