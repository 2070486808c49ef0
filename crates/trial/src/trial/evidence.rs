//! What a failed trial leaves for the engineer to look at.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_cache::Cache;
use boincpack_launcher::run::is_clients_or_ours;
use walkdir::WalkDir;

const MOST_LISTED: usize = 20;

/// The files in a slot, without those of the client and the launcher.
pub fn files_in(slot: &Path) -> BTreeSet<String> {
    let entries =
        WalkDir::new(slot).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
    let paths = entries
        .filter_map(|entry| Some(entry.path().strip_prefix(slot).ok()?.display().to_string()));
    paths.filter_map(as_the_task_knows_it).collect()
}

/// `None` for a file of the client's or the launcher's.
fn as_the_task_knows_it(path: String) -> Option<String> {
    let Some(within) = path.strip_prefix("boincpack-work/") else {
        return (!is_clients_or_ours(&path)).then_some(path);
    };
    let (folder, name) = within.split_once('/')?;
    let (_, variable) =
        [("home", "$HOME"), ("tmp", "$TMPDIR")].into_iter().find(|(own, _)| *own == folder)?;
    Some(format!("{variable}/{name}"))
}

/// The text of a file, unless it is large or holds none.
pub fn small_text(path: &Path) -> Option<String> {
    const LARGEST: u64 = 1_000_000;
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= LARGEST)?;
    std::fs::read_to_string(path).ok()
}

/// If one of `outputs` is missing, a sentence that names the files which have come since `before`.
pub fn what_was_written(
    slot: &Path,
    before: &BTreeSet<String>,
    outputs: &[String],
) -> Option<String> {
    if outputs.iter().all(|name| slot.join(name).exists()) {
        return None;
    }
    let after = files_in(slot);
    let new = Vec::from_iter(after.difference(before).map(String::as_str));
    Some(match new.len() {
        0 => "It wrote no file.".to_owned(),
        1..=MOST_LISTED => format!("It wrote {}.", new.join(", ")),
        count => {
            format!("It wrote {} and {} more.", new[..MOST_LISTED].join(", "), count - MOST_LISTED)
        }
    })
}

/// Moves a slot to where it stays until the cache is next trimmed, as after a good release.
pub fn keep(slot: &Path, cache: &Cache) -> Result<PathBuf> {
    let kept = cache.scratch()?.keep().join("slot");
    fs_err::rename(slot, &kept)?;
    Ok(kept)
}
