//! The flags of the commands that set a user up.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

#[derive(Args)]
pub struct InitFlags {
    /// The recipe's folder. Nothing in it is overwritten
    pub dir: PathBuf,
    /// A project file or lock of conda, pixi, uv, Poetry, PDM or pip, a setup.py, a job.xml, or an archive to start from;
    /// may be repeated [default: the usual ones that are in the folder]
    #[arg(long = "from", value_name = "FILE")]
    pub sources: Vec<PathBuf>,
    /// The BOINC app's name [default: the folder's]
    #[arg(long)]
    pub name: Option<String>,
    /// A platform; may be repeated [default: those that the packages call for]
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
    /// The kind of file
    pub kind: FileKind,
}

#[derive(Args)]
pub struct CompletionsFlags {
    /// The shell that will read it
    pub shell: clap_complete::Shell,
}
