//! The flags of the commands that take a release from CI to a project.

use std::path::PathBuf;
use std::str::FromStr;

use boincpack_boinc::Version;
use boincpack_project::{NumberSource, Risk};
use boincpack_release::WantedVersion;
use boincpack_support::progress::Reporter;
use clap::{ArgGroup, Args};
use strum::VariantNames;

#[derive(Args)]
#[command(group(ArgGroup::new("history").args(["project", "previous"])))]
pub struct NumberingFlags {
    /// A version such as 4.04, or `auto` for the next that is free [default: the recipe's or release's own]
    #[arg(long, requires_if("auto", "history"))]
    pub version: Option<WantedVersion>,
    /// The project whose numbers count: a folder, or [user@]host:folder
    #[arg(long, value_name = "ROOT")]
    pub project: Option<String>,
    /// The last release, in the place of a project
    #[arg(long, value_name = "DIR")]
    pub previous: Option<PathBuf>,
}

impl NumberingFlags {
    pub fn open<'a>(&self, reporter: &'a dyn Reporter) -> anyhow::Result<NumberSource<'a>> {
        NumberSource::open(
            self.version,
            self.project.as_deref(),
            self.previous.as_deref(),
            reporter,
        )
    }
}

/// Reads an enum's variant by its name.
pub fn variant<T: FromStr + VariantNames>(text: &str) -> Result<T, String> {
    text.parse().map_err(|_| format!("use one of {}", T::VARIANTS.join(", ")))
}

#[derive(Args)]
pub struct ChangeFlags {
    /// The project's folder, here or as [user@]host:folder
    #[arg(long, value_name = "ROOT")]
    pub project: String,
    /// Go on despite this risk, which a refusal names; may be repeated
    #[arg(long, value_name = "RISK", value_delimiter = ',', value_parser = variant::<Risk>)]
    pub allow: Vec<Risk>,
    /// Print what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct MatrixFlags {
    /// Names under recipes/, or recipes' folders [default: all under recipes/]
    pub recipes: Vec<PathBuf>,
    /// Leave out the platforms that the lock lacks
    #[arg(long)]
    pub locked: bool,
}

#[derive(Args)]
pub struct MergeFlags {
    /// The releases to join
    #[arg(required = true)]
    pub dirs: Vec<PathBuf>,
    /// The output folder
    #[arg(long, default_value = "dist", value_name = "DIR")]
    pub out: PathBuf,
    #[command(flatten)]
    pub numbering: NumberingFlags,
}

#[derive(Args)]
pub struct PublishFlags {
    /// A signed release's folder
    #[arg(default_value = "dist")]
    pub dir: PathBuf,
    #[command(flatten)]
    pub change: ChangeFlags,
    /// Then deprecate the app's older versions
    #[arg(long)]
    pub retire: bool,
    /// Also do what a first release needs: register the app, and add and start its daemons
    #[arg(long)]
    pub set_up: bool,
    /// Then submit the release's sample as a test batch, which goes on until each cell has had results
    #[arg(long)]
    pub test: bool,
}

#[derive(Args)]
pub struct PromoteFlags {
    /// A beta release's folder
    #[arg(required_unless_present = "app", conflicts_with = "app")]
    pub dir: Option<PathBuf>,
    /// Instead, take this app's beta release from the project
    #[arg(long, value_name = "NAME", requires = "project")]
    pub app: Option<String>,
    /// Which of the project's beta releases [default: the newest]
    #[arg(long, value_name = "VERSION", requires = "app")]
    pub from: Option<Version>,
    /// The folder for the stable release
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
    #[command(flatten)]
    pub numbering: NumberingFlags,
    /// Go on despite this risk, which a refusal names; may be repeated
    #[arg(long, value_name = "RISK", value_delimiter = ',', value_parser = variant::<Risk>)]
    pub allow: Vec<Risk>,
    /// Print what would be made, and write nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct RollbackFlags {
    /// The BOINC app, with `beta` if that channel is meant
    #[arg(long, value_name = "NAME")]
    pub app: String,
    /// The version to go back to
    #[arg(long, value_name = "VERSION")]
    pub to: Version,
    #[command(flatten)]
    pub change: ChangeFlags,
    /// Then deprecate the app's older versions
    #[arg(long)]
    pub retire: bool,
}

#[derive(Args)]
pub struct RetireFlags {
    /// The BOINC app [default: each that boincpack has published]
    #[arg(long, value_name = "NAME")]
    pub app: Option<String>,
    /// Only this version [default: all but the newest]
    #[arg(long, requires = "app")]
    pub version: Option<Version>,
    #[command(flatten)]
    pub change: ChangeFlags,
}

#[derive(Args)]
pub struct StatusFlags {
    /// The project's folder, here or as [user@]host:folder
    #[arg(long, value_name = "ROOT")]
    pub project: String,
    /// Only this BOINC app
    #[arg(long, value_name = "NAME")]
    pub app: Option<String>,
    /// Also draw the batches' progress, the run times and the failures on this page
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
}

#[derive(Args)]
pub struct FailuresFlags {
    /// The project's folder, here or as [user@]host:folder
    #[arg(long, value_name = "ROOT")]
    pub project: String,
    /// Only this BOINC app
    #[arg(long, value_name = "NAME")]
    pub app: Option<String>,
    /// Only this batch
    #[arg(long, value_name = "NAME", conflicts_with = "app")]
    pub batch: Option<String>,
}
