//! What a tree holds once it stands in a given folder.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use boincpack_pack::{Contents, Kind, Placed, TreePath};
use boincpack_support::files::{attempt, is_executable, symlink, unless_missing};

use super::meter::Meter;
use crate::{Error, sys};

pub struct PlannedFile<'a> {
    pub path: &'a TreePath,
    pub placed: Placed<'a>,
}

pub struct Plan<'a> {
    pub contents: &'a Contents,
    pub root: &'a Path,
    pub files: Vec<PlannedFile<'a>>,
    pub links: Vec<(&'a TreePath, &'a str)>,
    folders: BTreeSet<&'a str>,
}

impl<'a> Plan<'a> {
    /// Fails, before anything is written, if `prefix` does not fit a placeholder.
    pub fn new(contents: &'a Contents, root: &'a Path, prefix: &[u8]) -> Result<Self, Error> {
        let mut plan =
            Self { contents, root, files: Vec::new(), links: Vec::new(), folders: BTreeSet::new() };
        for entry in contents.entries() {
            let path = &entry.path;
            plan.folders.extend(path.parent());
            match &entry.is {
                Kind::File(file) => {
                    plan.files.push(PlannedFile { path, placed: Placed::new(path, file, prefix)? })
                }
                Kind::Symlink(target) => plan.links.push((path, target)),
                Kind::Folder => drop(plan.folders.insert(path.as_str())),
            }
        }
        Ok(plan)
    }

    pub fn size(&self) -> u64 {
        self.files.iter().map(|file| file.placed.size()).sum()
    }

    pub fn place_of(&self, file: &PlannedFile) -> PathBuf {
        file.path.under(self.root)
    }

    /// Makes the folders and links that are not there yet.
    pub fn make_skeleton(&self, meter: &Meter) -> Result<(), Error> {
        for folder in [""].iter().chain(&self.folders) {
            let folder = self.root.join(folder);
            attempt("create", &folder, || fs::create_dir_all(&folder))?;
            meter.advance(0)?;
        }
        for (path, target) in &self.links {
            let link = path.under(self.root);
            if !fs::read_link(&link).is_ok_and(|found| found == Path::new(target)) {
                meter.advance(0)?;
                unless_missing(attempt("replace", &link, || fs::remove_file(&link)))?;
                attempt("create the link", &link, || symlink(target, &link))?;
            }
        }
        Ok(())
    }
}

impl PlannedFile<'_> {
    pub fn is_executable(&self) -> bool {
        self.placed.file.mode & 0o100 != 0
    }

    pub fn has_shape_at(&self, place: &Path) -> bool {
        has_shape(place, self.placed.size(), self.is_executable())
    }

    /// Copies `original` to a new file with this one's mode.
    pub fn copy(&self, original: fs::File, to: &Path, meter: &Meter) -> Result<(), Error> {
        let mut copy = attempt("write", to, || sys::open_for_writing(to, self.placed.file.mode))?;
        io::copy(&mut io::BufReader::with_capacity(1 << 20, meter.watch(original)), &mut copy)?;
        meter.advance(0)
    }

    /// Whether the file at `place` is exactly this one. An unreadable file is not.
    pub fn is_at(&self, place: &Path, meter: &Meter) -> Result<bool, Error> {
        let is_equal = self.has_shape_at(place)
            && attempt("read", place, || fs::File::open(place))
                .and_then(|file| self.placed.matches(&mut meter.watch(file)))
                .unwrap_or(false);
        meter.advance(0).map(|()| is_equal)
    }
}

/// The cheap check: a plain file of this size, which can run if it must.
pub fn has_shape(place: &Path, size: u64, executable: bool) -> bool {
    fs::symlink_metadata(place).is_ok_and(|found| {
        found.is_file()
            && found.len() == size
            && (!executable || cfg!(windows) || is_executable(&found))
    })
}
