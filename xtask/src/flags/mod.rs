//! Every command and flag.

pub mod agreement;
mod batch;
pub mod help;
mod project;
mod start;

use std::num::NonZeroUsize;
use std::path::PathBuf;

pub use batch::*;
use boincpack_model::Channel;
use boincpack_support::units::{parse_duration, parse_size};
use boincpack_target::ComputeCapability;
use clap::{Args, Parser, Subcommand};
use project::variant;
pub use project::*;
pub use start::*;

/// Builds signed BOINC app versions that carry a whole Python/CUDA environment.
#[derive(Parser)]
#[command(name = "boincpack", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Show more: each stage's time, a release's details, a solver's reasoning
    #[arg(long, global = true)]
    pub verbose: bool,
    /// Threads to work with [default: RAYON_NUM_THREADS, or the CPUs up to 12]
    #[arg(long, global = true, value_name = "N")]
    pub threads: Option<NonZeroUsize>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Start a recipe, with a sample app and a CI workflow
    Init(InitFlags),
    /// Check, build and sign a recipe, for every platform that it lists
    Release(ReleaseFlags),
    /// Pin a recipe's packages in its recipe.lock
    Lock(LockFlags),
    /// Run the release checks on a recipe, or try new inputs against a built release
    Check(CheckFlags),
    /// Find mistakes in app_config.xml, job.xml, version.xml, plan classes and templates
    Lint(LintFlags),
    /// Make a BOINC code-signing key pair
    Keygen(KeygenFlags),
    /// Sign a release, with no recipe, cache or network
    Sign(SignFlags),
    /// Check every hash and signature of a release
    Verify(VerifyFlags),
    /// Show what each kind of host gets, and who gets nothing
    Hosts(HostsFlags),
    /// Print each recipe's platforms as JSON, for a CI matrix
    Matrix(MatrixFlags),
    /// Join platforms that were built apart into one release
    Merge(MergeFlags),
    /// Put a signed release into a project
    Publish(PublishFlags),
    /// Make the stable release from a beta one, with no rebuild and no key
    Promote(PromoteFlags),
    /// Publish an earlier release's files again, under the next number
    Rollback(RollbackFlags),
    /// Deprecate a project's old versions
    Retire(RetireFlags),
    /// List a project's versions, and how their results have gone
    Status(StatusFlags),
    /// Group a project's failed results by cause, and say what they share
    Failures(FailuresFlags),
    /// Send many jobs, follow them, and fetch their results
    #[command(subcommand)]
    Batch(BatchCommand),
    /// Run a release here, under a real BOINC client and, for Windows, under Wine
    #[cfg(unix)]
    Try(TryFlags),
    /// Open a shell with the files and variables that a task has
    #[cfg(unix)]
    Shell(ShellFlags),
    /// Install one app version's environment, as a host would
    Unpack(UnpackFlags),
    /// Patch CUDA DLLs in place, so that they stop using up the page file
    Patch(PatchFlags),
    /// Show what changed between two releases, and what volunteers will download
    Diff(DiffFlags),
    /// Measure a recipe against the usual ways of shipping it
    #[cfg(unix)]
    Bench(BenchFlags),
    /// Build both launchers and the server's program, for builders that have no compiler
    Launchers(LaunchersFlags),
    /// Empty the cache of packages and packs
    Clean(CleanFlags),
    /// Print the JSON Schema of recipes or platform files
    Schema(SchemaFlags),
    /// Print a shell's completion script
    Completions(CompletionsFlags),
    /// Print a page of the manual that is made from the code
    #[command(hide = true)]
    Reference { page: ReferencePage },
    /// Print a new crates/tools/tools.lock
    #[command(hide = true)]
    PinTools,
    /// Run clippy on the Windows launcher
    #[command(hide = true)]
    LintWindows,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ReferencePage {
    CommandLine,
    Keys,
}

#[derive(Args)]
pub struct SelectionFlags {
    /// A name under recipes/, or a recipe's folder [default: this folder, or else recipes/xgboost]
    pub recipe: Option<PathBuf>,
    /// Only this platform; may be repeated [default: all that the recipe lists]
    #[arg(long = "platform", value_name = "NAME", value_hint = clap::ValueHint::Other)]
    pub platforms: Vec<String>,
}

#[derive(Args)]
pub struct ReleaseFlags {
    #[command(flatten)]
    pub selection: SelectionFlags,
    /// beta or stable. Beta is a BOINC app of its own
    #[arg(long, default_value = "beta", value_parser = variant::<Channel>)]
    pub channel: Channel,
    #[command(flatten)]
    pub numbering: NumberingFlags,
    /// The output folder. A release that is already there is replaced
    #[arg(long, default_value = "dist", value_name = "DIR")]
    pub out: PathBuf,
    /// The project's private key [default: the text in BOINCPACK_KEY, or a development key]
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// Leave the signing to `sign`
    #[arg(long, conflicts_with = "key")]
    pub unsigned: bool,
    /// Fail if the lock is missing or stale
    #[arg(long)]
    pub locked: bool,
    /// Skip the release checks
    #[arg(long)]
    pub no_checks: bool,
    /// Split GPU code, whatever the recipe says
    #[arg(long)]
    pub split_gpu_code: bool,
    /// Leave these edits out, whatever the recipe says
    #[arg(long, value_delimiter = ',', value_name = "EDITS")]
    pub without: Vec<PackEdit>,
    /// Compress lightly, for development
    #[arg(long)]
    pub quick: bool,
    /// Print the plan, and write neither lock nor output
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct HostsFlags {
    /// A release's folder
    #[arg(default_value = "dist")]
    pub dir: PathBuf,
}

#[derive(Args)]
pub struct LockFlags {
    #[command(flatten)]
    pub selection: SelectionFlags,
    /// Take the newest version of this package or set of data, or with none of all; may be repeated
    #[arg(long, value_name = "PACKAGE", num_args = 0..=1, action = clap::ArgAction::Append)]
    pub upgrade: Option<Vec<String>>,
}

#[derive(Args)]
pub struct CheckFlags {
    /// A recipe's name or folder, or a release's folder
    #[arg(value_name = "RECIPE|DIR")]
    pub subject: Option<PathBuf>,
    /// Only this platform; may be repeated
    #[arg(long = "platform", value_name = "NAME", value_hint = clap::ValueHint::Other)]
    pub platforms: Vec<String>,
    /// An input in the place of its sample; may be repeated
    #[arg(long = "input", value_name = "NAME=FILE", value_parser = parse_input)]
    pub inputs: Vec<(String, PathBuf)>,
}

#[derive(Args)]
pub struct LintFlags {
    /// The XML files
    #[arg(required = true)]
    pub files: Vec<PathBuf>,
}

#[derive(Args)]
pub struct KeygenFlags {
    /// The folder for code_sign_private and code_sign_public
    #[arg(default_value = "keys")]
    pub dir: PathBuf,
}

#[derive(Args)]
pub struct SignFlags {
    /// A release's folder
    pub dir: PathBuf,
    /// The project's private key [default: the text in BOINCPACK_KEY]
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// Reuse this project's signatures for the files that it has
    #[arg(long, value_name = "ROOT")]
    pub project: Option<String>,
}

#[derive(Args)]
pub struct VerifyFlags {
    /// A release's folder
    #[arg(default_value = "dist")]
    pub dir: PathBuf,
    /// The public key to trust [default: the release's own copy]
    #[arg(long, value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// Also put each split library together for each cell, and hash it whole
    #[arg(long)]
    pub every_file: bool,
}

#[derive(Args)]
pub struct TryFlags {
    /// A release's folder
    #[arg(default_value = "dist")]
    pub dir: PathBuf,
    /// Only this platform; may be repeated [default: all in the release]
    #[arg(long = "platform", value_name = "NAME", value_hint = clap::ValueHint::Other)]
    pub platforms: Vec<String>,
    /// An input in the place of its sample; may be repeated
    #[arg(long = "input", value_name = "NAME=FILE", value_parser = parse_input)]
    pub inputs: Vec<(String, PathBuf)>,
    /// Instead, run this result of a project's again, with its own release, cell, inputs and arguments
    #[arg(long, value_name = "ID", requires = "project", conflicts_with_all = ["dir", "inputs", "arguments"])]
    pub result: Option<u64>,
    /// The project that has that result, here or as [user@]host:folder
    #[arg(long, value_name = "ROOT", requires = "result")]
    pub project: Option<String>,
    /// The stub card's compute capability. Without --platform, each system gets the scheduler's choice
    #[arg(long, value_name = "7.5")]
    pub card: Option<ComputeCapability>,
    /// Try the OpenCL cells for this vendor's cards, on a stand-in if this machine has none
    #[arg(long, value_name = "amd|intel|nvidia", conflicts_with_all = ["card", "result"])]
    pub gpu: Option<boincpack_target::Vendor>,
    /// Keep each host's data directory and the outputs here
    #[arg(long, value_name = "DIR")]
    pub keep: Option<PathBuf>,
    /// How long each cell may take
    #[arg(long, default_value = "1 h", value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: f64,
    /// The workunit's command line
    #[arg(last = true)]
    pub arguments: Vec<String>,
}

#[derive(Args)]
pub struct ShellFlags {
    /// A recipe's name or folder, or a release's folder
    #[arg(value_name = "RECIPE|DIR")]
    pub subject: Option<PathBuf>,
    /// The platform or cell [default: Linux's of the highest rank]
    #[arg(long, value_name = "NAME", value_hint = clap::ValueHint::Other)]
    pub platform: Option<String>,
    /// The task whose variables to take [default: the first]
    #[arg(long, value_name = "NAME", value_hint = clap::ValueHint::Other)]
    pub task: Option<String>,
    /// An input in the place of its sample; may be repeated
    #[arg(long = "input", value_name = "NAME=FILE", value_parser = parse_input)]
    pub inputs: Vec<(String, PathBuf)>,
    /// A program and its arguments [default: bash, or cmd for Windows]
    #[arg(last = true)]
    pub command: Vec<std::ffi::OsString>,
}

fn parse_input(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (name, file) = text.split_once('=').ok_or("write the input's name, `=`, and a file")?;
    Ok((name.to_owned(), file.into()))
}

#[derive(Args)]
pub struct UnpackFlags {
    /// The folder that holds an app version's version.xml
    pub version_dir: PathBuf,
    /// A new or empty folder for the environment
    #[arg(long, value_name = "DIR")]
    pub to: PathBuf,
    /// Also install the app's own files, here
    #[arg(long, value_name = "DIR")]
    pub app_to: Option<PathBuf>,
}

#[derive(Args)]
pub struct PatchFlags {
    /// Files, or folders to search
    #[arg(required = true)]
    pub paths: Vec<PathBuf>,
}

#[derive(Args)]
pub struct DiffFlags {
    /// The release that volunteers have
    pub old: PathBuf,
    /// The release that they will get
    pub new: PathBuf,
}

#[derive(Args)]
pub struct LaunchersFlags {
    /// The folder to put them in
    #[arg(long, value_name = "DIR")]
    pub out: PathBuf,
}

#[derive(Args)]
pub struct CleanFlags {
    /// Keep the most recently used entries, up to this size, such as "10 GB"
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    pub keep: Option<u64>,
}

#[derive(Args)]
pub struct BenchFlags {
    /// A name under recipes/, or a recipe's folder [default: this folder, or else recipes/xgboost]
    pub recipe: Option<PathBuf>,
    /// A Linux platform [default: the recipe's last by name]
    #[arg(long, value_name = "NAME")]
    pub platform: Option<String>,
    /// The peers to measure. A whole run adds txz, as its targets stand against that
    #[arg(long, value_delimiter = ',', default_value = "txz,zstd,conda-pack,uv", value_parser = ["txz", "zstd", "conda-pack", "uv"], conflicts_with_all = ["scaling", "wheels"])]
    pub peers: Vec<String>,
    /// Where the peers' archives are kept between runs
    #[arg(long, default_value = "target/bench", value_name = "DIR")]
    pub work: PathBuf,
    /// Keep our packs from the last run too, and measure only the rest again
    #[arg(long)]
    pub keep_packs: bool,
    /// Leave out the release with split GPU code
    #[arg(long, conflicts_with_all = ["same_files", "scaling"])]
    pub no_split: bool,
    /// Measure the quick preset
    #[arg(long)]
    pub quick: bool,
    /// Measure only how we stand against every peer on the same files
    #[arg(long, conflicts_with_all = ["scaling", "wheels"])]
    pub same_files: bool,
    /// Instead, compare made-up trees of 16,000 and 160,000 files
    #[arg(long, conflicts_with = "keep_packs")]
    pub scaling: bool,
    /// Instead, measure sets of data: two real models, and changes to 2 GB of made-up weights
    #[arg(long, conflicts_with_all = ["peers", "keep_packs", "no_split", "same_files", "scaling", "wheels", "submit", "results"])]
    pub data: bool,
    /// Instead, compare a split release with the wheels that it is made of
    #[arg(long, conflicts_with_all = ["scaling", "no_split"])]
    pub wheels: bool,
    /// Instead, submit 100,000 jobs to this project, which is here and has no hosts, for the recipe's beta app
    #[arg(long, value_name = "ROOT", conflicts_with_all = ["platform", "peers", "keep_packs", "no_split", "quick", "same_files", "scaling", "wheels"])]
    pub submit: Option<String>,
    /// Instead, put a million results into such a project, and time `status` and `failures`
    #[arg(long, value_name = "ROOT", conflicts_with_all = ["platform", "peers", "keep_packs", "no_split", "quick", "same_files", "scaling", "wheels", "submit"])]
    pub results: Option<String>,
}

/// An edit that a recipe's `[pack]` table decides on.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum PackEdit {
    SplitGpuCode,
    UnusedGpuCode,
    Strip,
    ClearExecutableStack,
}
