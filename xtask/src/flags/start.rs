//! The flags of the commands that set a user up.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

#[derive(Args)]
pub struct InitFlags {
    /// The recipe's folder. Nothing in it is overwritten
    pub dir: PathBuf,
    /// An environment.yml, requirements.txt, job.xml or archive to start from; may be repeated
    /// [default: those of the first three that are in the folder]
    #[arg(long = "from", value_name = "FILE")]
    pub sources: Vec<PathBuf>,
    /// The BOINC app's name [default: the folder's]
    #[arg(long)]
    pub name: Option<String>,
    /// A platform; may be repeated [default: those that the packages call for, or the CUDA 10.2 and 11.3 ones]
    #[arg(long = "platform", value_name = "NAME", value_hint = clap::ValueHint::Other)]
    pub platforms: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum FileKind {
    Recipe,
    Platform,
}

#[derive(Args)]
pub struct SchemaFlags {
    pub kind: FileKind,
}

#[derive(Args)]
pub struct CompletionsFlags {
    pub shell: clap_complete::Shell,
}
