//! Comparing an install's names, types, links and modes with its listing. Contents are not read.

use std::collections::HashMap;
use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};

use boincpack_support::files::attempt;

use super::plan::{InstallPlan, PlannedFile};
use super::progress::InstallProgress;
use super::removal::{USABLE_FOLDER, grant, remove};
use super::staged_name;
use crate::{Error, sys};

/// Where packages keep what they compile or download, beside their source.
const CACHE_FOLDERS: [&str; 3] = ["/__pycache__/", "/.cache/", "/var/cache/"];

enum Listed<'a> {
    Folder,
    File(&'a PlannedFile<'a>),
    Link(&'a str),
}

/// One walk through an install, which puts right all that needs no bytes from a pack.
struct TreeWalk<'a> {
    /// What the walk has not met yet.
    unseen: HashMap<&'a str, Listed<'a>>,
    /// Under `unpack`, the state folder lies within the tree.
    state: &'a Path,
    plain_mode: u32,
    program_mode: u32,
    folder_mode: u32,
    progress: &'a InstallProgress<'a>,
    tidied: Tidied,
}

/// What [`tidy`] found.
#[derive(Default)]
pub struct Tidied {
    /// A phrase for each difference from the listing.
    pub differences: Vec<String>,
    /// Caches that packages have added, which are no difference and stay.
    pub caches: Vec<PathBuf>,
}

/// Removes what the listing lacks or has as another type, and restores modes, folders and links.
/// Missing and changed files are left to the caller.
pub fn tidy(
    plan: &InstallPlan,
    state: &Path,
    staging: &Path,
    progress: &InstallProgress,
) -> Result<Tidied, Error> {
    // What a link in the install's place leads to is not ours. Only `unpack` may be given one.
    let is_folder = fs::symlink_metadata(plan.root).is_ok_and(|found| found.is_dir());
    if !is_folder && !state.starts_with(plan.root) {
        remove(plan.root)?;
        return plan.make_skeleton(progress).map(|()| Tidied::default());
    }
    let folders = plan.folders.iter().map(|path| (*path, Listed::Folder));
    let files = plan.files.iter().map(|file| (file.path.as_str(), Listed::File(file)));
    let links = plan.links.iter().map(|(path, target)| (path.as_str(), Listed::Link(target)));
    let mut survey = TreeWalk {
        unseen: folders.chain(files).chain(links).collect(),
        state,
        plain_mode: mode_of_new_file(staging, 0o644)?,
        program_mode: mode_of_new_file(staging, 0o755)?,
        folder_mode: sys::file_facts(staging)?.mode,
        progress,
        tidied: Tidied::default(),
    };
    survey.enter(plan.root, "")?;
    let lost = survey.unseen.iter().filter(|(_, listed)| !matches!(listed, Listed::File(_)));
    survey.tidied.differences.extend(lost.map(|(path, _)| format!("{path} was missing")));
    plan.make_skeleton(progress)?;
    Ok(survey.tidied)
}

/// The client's umask and the file system both have a say in it.
fn mode_of_new_file(staging: &Path, asked_for: u32) -> io::Result<u32> {
    let sample = staged_name(staging);
    attempt("write", &sample, || sys::open_for_writing(&sample, asked_for))?;
    Ok(sys::file_facts(&sample)?.mode)
}

impl TreeWalk<'_> {
    /// `start` is the folder's path in the tree, with a slash after it.
    fn enter(&mut self, folder: &Path, start: &str) -> Result<(), Error> {
        // Under `unpack` the root is the user's own folder.
        let was_reset = !start.is_empty() && set_mode_if_other(folder, self.folder_mode);
        if was_reset | grant(folder, USABLE_FOLDER) {
            self.tidied.differences.push(format!("./{start} had another mode"));
        }
        let entries: Vec<DirEntry> = attempt("read", folder, || fs::read_dir(folder)?.collect())?;
        for entry in entries {
            self.progress.advance(0)?;
            self.visit(&entry, &format!("{start}{}", entry.file_name().to_string_lossy()))?;
        }
        Ok(())
    }

    fn visit(&mut self, entry: &DirEntry, path: &str) -> Result<(), Error> {
        let (place, kind) = (entry.path(), entry.file_type()?);
        let difference = match self.unseen.remove(path) {
            Some(Listed::Folder) if kind.is_dir() => {
                return self.enter(&place, &format!("{path}/"));
            }
            Some(Listed::File(file)) if kind.is_file() => {
                self.restore_mode(&place, file);
                return Ok(());
            }
            Some(Listed::Link(target)) if fs::read_link(&place).is_ok_and(|to| to == *target) => {
                return Ok(());
            }
            Some(Listed::Link(_)) if kind.is_symlink() => "led elsewhere",
            Some(_) => "was of another type",
            None if place == self.state => return Ok(()),
            None if is_cache(path) => {
                self.tidied.caches.push(place);
                return Ok(());
            }
            None => "was added",
        };
        match remove(&place) {
            Ok(()) => self.tidied.differences.push(format!("{path} {difference}")),
            Err(error) => self
                .progress
                .host
                .log(&format!("{path} {difference}, and cannot be removed: {error}")),
        }
        Ok(())
    }

    /// A file with a second name is left alone here, as it is replaced later.
    fn restore_mode(&mut self, place: &Path, file: &PlannedFile) {
        let mode = if file.is_executable() { self.program_mode } else { self.plain_mode };
        let has_one_name = sys::file_facts(place).is_ok_and(|found| found.names == 1);
        if has_one_name && set_mode_if_other(place, mode) {
            self.tidied.differences.push(format!("{} had another mode", file.path));
        }
    }
}

/// Says whether that changed the mode.
fn set_mode_if_other(place: &Path, mode: u32) -> bool {
    let is_other = || sys::file_facts(place).is_ok_and(|found| found.mode != mode);
    is_other() && sys::set_mode(place, mode).is_ok() && !is_other()
}

fn is_cache(path: &str) -> bool {
    let between_slashes = format!("/{path}/");
    CACHE_FOLDERS.iter().any(|folder| between_slashes.contains(folder))
}
