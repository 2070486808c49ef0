//! Comparing an install's names, types, links and modes with its listing. Contents are not read.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirEntry};
use std::io;
use std::path::{Path, PathBuf};

use boincpack_support::files::attempt;

use super::plan::{InstallPlan, PlannedFile};
use super::progress::InstallProgress;
use super::removal::{USABLE_FOLDER, grant, remove};
use super::staging::staged_name;
use crate::{Error, sys};

/// fontconfig has no variable that moves this folder.
const FONT_CACHE: &str = "var/cache/fontconfig/";
/// What fontconfig and file managers leave in folders that they have read.
const TRACES: [&str; 4] = [".uuid", "Thumbs.db", "desktop.ini", ".DS_Store"];

enum Listed<'a> {
    Folder,
    File(&'a PlannedFile<'a>),
    Link(&'a str),
}

/// One walk through an install. It restores modes as it goes, so that it can enter every folder.
struct TreeWalk<'a> {
    /// What the walk has not met yet.
    unseen: HashMap<&'a str, Listed<'a>>,
    /// Under `unpack`, the state folder lies within the tree.
    state: &'a Path,
    plain_mode: u32,
    program_mode: u32,
    folder_mode: u32,
    progress: &'a InstallProgress<'a>,
    survey: Survey,
}

/// How an install differs from its listing. Missing and changed files are left to the caller.
#[derive(Default)]
pub struct Survey {
    /// Each path that was added, lost or replaced, with a phrase for what befell it.
    pub differences: Vec<(String, &'static str)>,
    /// What stands where the listing has nothing, or something else.
    strangers: Vec<PathBuf>,
    /// How many modes have been restored.
    pub modes: usize,
    /// What was added and may stay, as no result can depend on it or the recipe allows it.
    pub caches: Vec<PathBuf>,
    /// The added folders among those that must still be watched for other files.
    pub cache_folders: Vec<String>,
}

impl Survey {
    pub fn of(
        plan: &InstallPlan,
        state: &Path,
        staging: &Path,
        progress: &InstallProgress,
    ) -> Result<Self, Error> {
        // What a link in the install's place leads to is not ours. Only `unpack` may be given one.
        let is_folder = fs::symlink_metadata(plan.root).is_ok_and(|found| found.is_dir());
        if !is_folder && !state.starts_with(plan.root) {
            return Ok(Self { strangers: vec![plan.root.to_owned()], ..Self::default() });
        }
        let folders = plan.folders.iter().map(|path| (*path, Listed::Folder));
        let files = plan.files.iter().map(|file| (file.path.as_str(), Listed::File(file)));
        let links = plan.links.iter().map(|(path, target)| (path.as_str(), Listed::Link(target)));
        let mut walk = TreeWalk {
            unseen: folders.chain(files).chain(links).collect(),
            state,
            plain_mode: mode_of_new_file(staging, 0o644)?,
            program_mode: mode_of_new_file(staging, 0o755)?,
            folder_mode: sys::file_facts(staging)?.mode,
            progress,
            survey: Self::default(),
        };
        walk.enter(plan.root, "")?;
        let lost = walk.unseen.iter().filter(|(_, listed)| !matches!(listed, Listed::File(_)));
        walk.survey.differences.extend(lost.map(|(path, _)| (path.to_string(), "was missing")));
        walk.survey.differences.sort();
        Ok(walk.survey)
    }

    /// The folders that hold a cache or a difference, which is why their times have changed.
    pub fn explained_folders(&self, root: &Path) -> HashSet<PathBuf> {
        let named = self.differences.iter().map(|(path, _)| path).chain(&self.cache_folders);
        let places = named.map(|path| root.join(path)).chain(self.caches.iter().cloned());
        places.filter_map(|place| Some(place.parent()?.to_owned())).collect()
    }

    /// Removes the strangers, and restores folders and links.
    pub fn tidy(&self, plan: &InstallPlan, progress: &InstallProgress) -> Result<(), Error> {
        for place in &self.strangers {
            progress.advance(0)?;
            attempt("remove", place, || remove(place))?;
        }
        plan.make_skeleton(progress)
    }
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
        self.survey.modes += usize::from(was_reset | grant(folder, USABLE_FOLDER));
        let entries: Vec<DirEntry> = attempt("read", folder, || fs::read_dir(folder)?.collect())?;
        for entry in entries {
            self.progress.advance(0)?;
            self.visit(&entry, &format!("{start}{}", entry.file_name().to_string_lossy()))?;
        }
        Ok(())
    }

    fn visit(&mut self, entry: &DirEntry, path: &str) -> Result<(), Error> {
        let place = entry.path();
        let kind = entry.file_type()?;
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
            None if self.progress.host.may_write(path) || !kind.is_dir() && is_cache_file(path) => {
                self.survey.caches.push(place);
                return Ok(());
            }
            None if kind.is_dir() && is_cache_folder(path) => {
                self.survey.cache_folders.push(path.to_owned());
                return self.enter(&place, &format!("{path}/"));
            }
            None => "was added",
        };
        self.survey.differences.push((path.to_owned(), difference));
        self.survey.strangers.push(place);
        Ok(())
    }

    /// A file with a second name is left alone here, as it is replaced later.
    fn restore_mode(&mut self, place: &Path, file: &PlannedFile) {
        let mode = if file.is_executable() { self.program_mode } else { self.plain_mode };
        let has_one_name = sys::file_facts(place).is_ok_and(|found| found.names == 1);
        self.survey.modes += usize::from(has_one_name && set_mode_if_other(place, mode));
    }
}

/// Says whether that changed the mode.
fn set_mode_if_other(place: &Path, mode: u32) -> bool {
    let is_other = || sys::file_facts(place).is_ok_and(|found| found.mode != mode);
    is_other() && sys::set_mode(place, mode).is_ok() && !is_other()
}

pub fn is_cache_folder(path: &str) -> bool {
    path.rsplit('/').next() == Some("__pycache__") || FONT_CACHE.starts_with(&format!("{path}/"))
}

/// Only what is made from the install alone. Numba's files in `__pycache__`, for one, are not.
fn is_cache_file(path: &str) -> bool {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    // Python writes bytecode under a name that ends in a number, and then renames it.
    let is_bytecode = folder.rsplit('/').next() == Some("__pycache__")
        && name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').ends_with(".pyc");
    // NFS keeps a replaced file under such a name for as long as a task has it open.
    is_bytecode
        || path.starts_with(FONT_CACHE)
        || TRACES.contains(&name)
        || name.starts_with(".nfs")
}
