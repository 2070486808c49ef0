//! What a tree holds once it stands in a given folder.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use boincpack_pack::{Contents, EntryKind, Extent, RelocatedFile, TreePath};
use boincpack_support::files::{attempt, symlink, unless_missing};

use super::progress::InstallProgress;
use crate::error::shortage;
use crate::{Error, sys};

const OWNER_MAY_RUN: u32 = 0o100;

pub struct PlannedFile<'a> {
    pub path: &'a TreePath,
    pub placed: RelocatedFile<'a>,
}

pub struct InstallPlan<'a> {
    pub contents: &'a Contents,
    pub root: &'a Path,
    pub files: Vec<PlannedFile<'a>>,
    pub links: Vec<(&'a TreePath, &'a str)>,
    pub folders: BTreeSet<&'a str>,
}

impl<'a> InstallPlan<'a> {
    /// Fails, before anything is written, if `prefix` does not fit a placeholder.
    pub fn new(contents: &'a Contents, root: &'a Path, prefix: &[u8]) -> Result<Self, Error> {
        let mut plan =
            Self { contents, root, files: Vec::new(), links: Vec::new(), folders: BTreeSet::new() };
        for entry in contents.entries() {
            let path = &entry.path;
            if path.parent().is_some_and(|parent| !plan.folders.contains(parent)) {
                plan.folders.extend(path.ancestors());
            }
            match &entry.is {
                EntryKind::File(file) => plan
                    .files
                    .push(PlannedFile { path, placed: RelocatedFile::new(path, file, prefix)? }),
                EntryKind::Symlink(target) => plan.links.push((path, target)),
                EntryKind::Folder => drop(plan.folders.insert(path.as_str())),
            }
        }
        Ok(plan)
    }

    pub fn size(&self) -> u64 {
        self.files.iter().map(|file| file.placed.size()).sum()
    }

    /// The path of every file, link and folder. The root's is empty.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        let files = self.files.iter().map(|file| file.path.as_str());
        let links = self.links.iter().map(|(path, _)| path.as_str());
        [""].into_iter().chain(self.folders.iter().copied()).chain(files).chain(links)
    }

    pub fn place_of(&self, file: &PlannedFile) -> PathBuf {
        file.path.under(self.root)
    }

    /// Makes the folders and links that are not there yet.
    pub fn make_skeleton(&self, progress: &InstallProgress) -> Result<(), Error> {
        for folder in [""].iter().chain(&self.folders) {
            let folder = self.root.join(folder);
            attempt("create", &folder, || fs::create_dir_all(&folder))?;
            progress.advance(0)?;
        }
        for (path, target) in &self.links {
            let link = path.under(self.root);
            if !fs::read_link(&link).is_ok_and(|found| found == Path::new(target)) {
                progress.advance(0)?;
                unless_missing(attempt("replace", &link, || fs::remove_file(&link)))?;
                attempt("create the link", &link, || symlink(target, &link))?;
            }
        }
        Ok(())
    }
}

impl PlannedFile<'_> {
    pub fn is_executable(&self) -> bool {
        self.placed.file.mode & OWNER_MAY_RUN != 0
    }

    /// The cheap check: a plain file of this size, which can run if it must.
    pub fn has_shape_at(&self, place: &Path) -> bool {
        sys::file_facts(place).is_ok_and(|found| {
            let can_run = !self.is_executable() || found.mode & OWNER_MAY_RUN != 0;
            found.is_plain_file && found.size == self.placed.size() && can_run
        })
    }

    /// Copies `original` to a new file with this one's mode and holes. A file system that can
    /// share blocks until they are written, as Btrfs and XFS can, then uses no more disk.
    pub fn copy(
        &self,
        mut original: fs::File,
        to: &Path,
        progress: &InstallProgress,
    ) -> Result<(), Error> {
        /// The most that is copied between two signs of life.
        const STEP: u64 = 32 << 20;
        let mut copy = attempt("write", to, || sys::open_for_writing(to, self.placed.file.mode))?;
        let is_hole = |extent: &Extent| matches!(extent, Extent::Hole(_));
        let mut position = 0;
        for run in self.placed.extents.chunk_by(|a, b| is_hole(a) == is_hole(b)) {
            let end = position + run.iter().map(Extent::size).sum::<u64>();
            if is_hole(&run[0]) {
                sys::allow_holes(&copy);
                copy.set_len(end)?;
                copy.seek(SeekFrom::Start(end))?;
                position = original.seek(SeekFrom::Start(end))?;
            }
            while position < end {
                let len = STEP.min(end - position);
                let mut part = io::BufReader::with_capacity(
                    len.min(1 << 20) as usize,
                    (&mut original).take(len),
                );
                io::copy(&mut part, &mut copy)?;
                progress.advance(0)?;
                position += len;
            }
        }
        Ok(())
    }

    /// Whether the file at `place` is exactly this one. An unreadable file is not.
    pub fn is_at(&self, place: &Path, progress: &InstallProgress) -> Result<bool, Error> {
        if !self.has_shape_at(place) {
            return progress.advance(0).map(|()| false);
        }
        let file = attempt("read", place, || fs::File::open(place));
        match file.and_then(|file| self.placed.matches(&mut progress.watch(file))) {
            Err(error) if shortage(&error).is_some() => Err(error.into()),
            verdict => progress.advance(0).map(|()| verdict.unwrap_or(false)),
        }
    }
}
