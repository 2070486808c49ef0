//! Refusing a command line on which one value would silently take the place of another.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

use super::{CheckFlags, Cli, Command, LockFlags, PackEdit, ReleaseFlags};

/// What clap's own rules cannot say. `words` are those that `cli` was parsed from.
pub fn check(cli: &Cli, words: impl Iterator<Item = OsString>) -> Result<(), String> {
    let own_words = Vec::from_iter(words.take_while(|word| word != "--"));
    let count = |flag: &str| {
        let is_it = |word: &&OsString| word.to_string_lossy().split('=').next() == Some(flag);
        own_words.iter().filter(is_it).count()
    };
    // clap lets a flag after the command win over the same flag before it.
    refuse_if(count("--threads") > 1, "--threads is given twice; give it once")?;
    match &cli.command {
        Command::Release(ReleaseFlags { split_gpu_code, without, .. }) => refuse_if(
            *split_gpu_code && without.iter().any(|edit| matches!(edit, PackEdit::SplitGpuCode)),
            "--split-gpu-code cannot be used with --without split-gpu-code; give one of them",
        ),
        Command::Lock(LockFlags { upgrade: Some(names), .. }) => refuse_if(
            !names.is_empty() && count("--upgrade") > names.len(),
            "--upgrade is given both for all packages and for some; give one or the other",
        ),
        Command::Check(CheckFlags { inputs, .. }) => each_once(inputs),
        #[cfg(unix)]
        Command::Try(flags) => each_once(&flags.inputs),
        #[cfg(unix)]
        Command::Shell(flags) => {
            refuse_if(cli.json, "shell has no result to print; drop --json")?;
            each_once(&flags.inputs)
        }
        _ => Ok(()),
    }
}

fn refuse_if(is_wrong: bool, message: &str) -> Result<(), String> {
    if is_wrong { Err(message.to_owned()) } else { Ok(()) }
}

fn each_once(inputs: &[(String, PathBuf)]) -> Result<(), String> {
    let mut names = BTreeSet::new();
    match inputs.iter().find(|(name, _)| !names.insert(name)) {
        Some((name, _)) => Err(format!("--input gives {name} twice; a job has one file for each")),
        None => Ok(()),
    }
}
