//! Runs a release as a volunteer's machine would: under a real BOINC client that talks to a
//! project played on loopback, or under a stand-in for the client, natively or in Wine.
//!
//! Nothing that it starts may reach any address but its own loopback server.

#[cfg(unix)]
mod bare_host;
#[cfg(unix)]
pub mod client;
#[cfg(unix)]
mod foreground;
#[cfg(unix)]
pub mod http;
#[cfg(unix)]
pub mod isolation;
#[cfg(unix)]
mod offer;
#[cfg(unix)]
pub mod opencl;
#[cfg(unix)]
mod programs;
#[cfg(unix)]
pub mod project;
mod report;
#[cfg(unix)]
pub mod scheduling;
#[cfg(unix)]
mod shell;
#[cfg(unix)]
pub mod stand_in;
#[cfg(unix)]
mod trial;
#[cfg(unix)]
mod try_release;
#[cfg(unix)]
mod try_run;
#[cfg(unix)]
pub mod wine;

#[cfg(unix)]
pub use offer::{Offer, TrialWorkunit};
#[cfg(unix)]
pub use programs::is_installed;
pub use report::{Restart, RunOutputs, TrialReport, TrialReports, Usage};
#[cfg(unix)]
pub use shell::{OpenShell, ShellRequest, open_shell};
#[cfg(unix)]
pub use trial::{BatchRequest, LocalResult, run_trials, try_batch};
#[cfg(unix)]
pub use try_release::{TryRequest, try_release};
#[cfg(unix)]
pub use try_run::{TryOutcome, TryRun};

/// Says that no trial can run on this system.
#[cfg(not(unix))]
pub fn run_trials(
    builder: boincpack_cache::Builder,
    _release: &std::path::Path,
    _platforms: &[String],
    _given: &[(String, std::path::PathBuf)],
) -> anyhow::Result<TrialReports> {
    builder.reporter.note("warning: the trial run was skipped: it needs x86-64 Linux");
    Ok(TrialReports::new())
}
