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

/// Whether `PATH` holds a program of this name.
pub fn is_installed(program: &str) -> bool {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|folder| folder.join(program).is_file())
}
