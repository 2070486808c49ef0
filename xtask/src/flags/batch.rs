//! The flags of `batch`.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use boincpack_project::Risk;
use boincpack_support::units::parse_duration;
use clap::{Args, Subcommand};

use super::project::{ChangeFlags, variant};

#[derive(Subcommand)]
pub enum BatchCommand {
    /// Run jobs here, side by side, and judge their results as the server would
    #[cfg(unix)]
    Try(BatchTryFlags),
    /// Check jobs and send them to a project. Running it again finishes the work
    Submit(SubmitFlags),
    /// Show how batches are doing, and what holds them up
    Status(BatchStatusFlags),
    /// Copy a batch's new results into a folder, by job
    Fetch(FetchFlags),
    /// Send a batch's failed and cancelled jobs again, and raise any limit that they ran into
    Retry(RetryFlags),
    /// Let a paused batch go on, and send its failed jobs again
    Resume(RetryFlags),
    /// Stop a batch's unfinished jobs. Its results stay
    Cancel(NamedBatch),
    /// Delete a batch's inputs and results from the project
    Remove(RemoveFlags),
}

#[derive(Args)]
pub struct JobsFlags {
    /// A folder with a subfolder or a file for each job, or a CSV table
    pub jobs: PathBuf,
    /// Arguments for every job, before its own
    #[arg(last = true)]
    pub arguments: Vec<String>,
}

#[derive(Args)]
pub struct BatchTryFlags {
    #[command(flatten)]
    pub source: JobsFlags,
    /// A release's folder
    #[arg(long, default_value = "dist", value_name = "DIR")]
    pub release: PathBuf,
    /// The platform or cell [default: the Linux one that suits this machine]
    #[arg(long, value_name = "NAME", value_hint = clap::ValueHint::Other)]
    pub platform: Option<String>,
    /// Only the job with this name; may be repeated
    #[arg(long, value_name = "JOB", value_hint = clap::ValueHint::Other)]
    pub only: Vec<String>,
    /// Only so many jobs
    #[arg(long, value_name = "N")]
    pub first: Option<NonZeroUsize>,
    /// Keep the results in this new folder
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// How long each job may take
    #[arg(long, default_value = "1 h", value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: f64,
}

#[derive(Args)]
pub struct SubmitFlags {
    #[command(flatten)]
    pub source: JobsFlags,
    /// The BOINC app, with `beta` if that channel is meant
    #[arg(long, value_name = "NAME")]
    pub app: String,
    /// Your name for the batch
    #[arg(long)]
    pub name: String,
    /// The project's folder, here or as [user@]host:folder
    #[arg(long, value_name = "ROOT")]
    pub project: String,
    /// Make each job a chain of so many steps, each of which starts from the last one's outputs
    #[arg(long, value_name = "N")]
    pub steps: Option<NonZeroU32>,
    #[command(flatten)]
    pub sending: SendingFlags,
}

#[derive(Args)]
pub struct SendingFlags {
    /// Send all jobs now, and not a first wave. A batch that fails still pauses
    #[arg(long)]
    pub all_at_once: bool,
    /// Go on despite this risk, which a refusal names
    #[arg(long, value_name = "RISK", value_delimiter = ',', value_parser = variant::<Risk>)]
    pub allow: Vec<Risk>,
}

#[derive(Args)]
pub struct BatchStatusFlags {
    /// The batch [default: all]
    pub name: Option<String>,
    /// The project's folder, here or as [user@]host:folder
    #[arg(long, value_name = "ROOT")]
    pub project: String,
    /// Show a progress bar until every job has ended, or fail once the rest is paused
    #[arg(long)]
    pub watch: bool,
    /// Also draw the progress, the run times and the failures on this page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

#[derive(Args)]
pub struct NamedBatch {
    /// The batch
    pub name: String,
    /// The project's folder, here or as [user@]host:folder
    #[arg(long, value_name = "ROOT")]
    pub project: String,
}

#[derive(Args)]
pub struct FetchFlags {
    #[command(flatten)]
    pub batch: NamedBatch,
    /// The folder for the results
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
}

#[derive(Args)]
pub struct RetryFlags {
    #[command(flatten)]
    pub batch: NamedBatch,
    #[command(flatten)]
    pub sending: SendingFlags,
}

#[derive(Args)]
pub struct RemoveFlags {
    /// The batch
    pub name: String,
    #[command(flatten)]
    pub change: ChangeFlags,
}
