//! The flags of the commands that take a release from CI to a project.

use std::path::PathBuf;

use boincpack_boinc::Version;
use boincpack_project::Risk;
use clap::{ArgGroup, Args};

#[derive(Clone, Copy, PartialEq)]
pub enum Number {
    Auto,
    Exact(Version),
}

fn parse_number(text: &str) -> Result<Number, String> {
    if text == "auto" { Ok(Number::Auto) } else { text.parse().map(Number::Exact) }
}

#[derive(Args)]
#[command(group(ArgGroup::new("history").args(["project", "previous"])))]
pub struct Numbering {
    /// A version such as 4.04, or `auto` for the next that is free [default: the recipe's or release's own]
    #[arg(long, value_parser = parse_number, requires_if("auto", "history"))]
    pub version: Option<Number>,
    /// The project whose numbers count: a folder, or [user@]host:folder
    #[arg(long, value_name = "ROOT")]
    pub project: Option<String>,
    /// The last release, in the place of a project
    #[arg(long, value_name = "DIR")]
    pub previous: Option<PathBuf>,
}

#[derive(Args)]
pub struct Change {
    /// The project's folder, here or as [user@]host:folder
    #[arg(long, value_name = "ROOT")]
    pub project: String,
    /// Go on despite this risk, which a refusal names; may be repeated
    #[arg(long, value_name = "RISK", value_delimiter = ',')]
    pub allow: Vec<Risk>,
    /// Print what would be done, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Matrix {
    /// Names under recipes/, or recipes' folders [default: all under recipes/]
    pub recipes: Vec<PathBuf>,
    /// Leave out the cells that the lock lacks
    #[arg(long)]
    pub locked: bool,
}

#[derive(Args)]
pub struct Merge {
    /// The releases to join
    #[arg(required = true)]
    pub dirs: Vec<PathBuf>,
    /// The output folder
    #[arg(long, default_value = "dist", value_name = "DIR")]
    pub out: PathBuf,
    #[command(flatten)]
    pub numbering: Numbering,
}

#[derive(Args)]
pub struct Publish {
    /// A signed release's folder
    #[arg(default_value = "dist")]
    pub dir: PathBuf,
    #[command(flatten)]
    pub change: Change,
    /// Then deprecate the app's older versions
    #[arg(long)]
    pub retire: bool,
}

#[derive(Args)]
pub struct Promote {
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
    pub numbering: Numbering,
    /// Go on despite this risk, which a refusal names; may be repeated
    #[arg(long, value_name = "RISK", value_delimiter = ',')]
    pub allow: Vec<Risk>,
    /// Print what would be made, and write nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Rollback {
    /// The BOINC app, with `beta` if that channel is meant
    #[arg(long, value_name = "NAME")]
    pub app: String,
    /// The version to go back to
    #[arg(long, value_name = "VERSION")]
    pub to: Version,
    #[command(flatten)]
    pub change: Change,
    /// Then deprecate the app's older versions
    #[arg(long)]
    pub retire: bool,
}

#[derive(Args)]
pub struct Retire {
    /// The BOINC app [default: each that boincpack has published]
    #[arg(long, value_name = "NAME")]
    pub app: Option<String>,
    /// Only this version [default: all but the newest]
    #[arg(long, requires = "app")]
    pub version: Option<Version>,
    #[command(flatten)]
    pub change: Change,
}

#[derive(Args)]
pub struct Status {
    /// The project's folder, here or as [user@]host:folder
    #[arg(long, value_name = "ROOT")]
    pub project: String,
    /// Only this BOINC app
    #[arg(long, value_name = "NAME")]
    pub app: Option<String>,
}
