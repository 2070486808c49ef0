//! The task's working directory, and what the client says about the task.

use std::io;
use std::path::{Path, PathBuf};

use boincpack_boinc::init_data::{self, InitData};
use boincpack_boinc::slot::link_target;
use boincpack_support::files::attempt;

use crate::{Error, plain, sys};

/// The launcher's own folder in the slot.
pub const WORK_FOLDER: &str = "boincpack-work";
/// Given back when the disk fills up, so that the notice about that can be written.
pub const RESERVE_FILE: &str = "reserve";

pub struct Slot {
    first_folder: PathBuf,
    pub init: InitData,
}

impl Slot {
    /// A task's home and its temporary folder, within the launcher's own.
    pub const TASK_FOLDERS: [&str; 2] = ["home", "tmp"];
    /// Beside those, for the compiled code that a job shares with no other.
    pub const COMPILED_FOLDER: &str = "compiled";

    pub fn here() -> Self {
        let first_folder = std::env::current_dir().unwrap_or_default();
        let path = first_folder.join(init_data::FILE_NAME);
        let xml = attempt("read", &path, || plain::read(&path)).unwrap_or_default();
        Self { first_folder, init: InitData::parse(&xml) }
    }

    /// Where the slot is now: the data directory can move while we run.
    pub fn folder(&self) -> PathBuf {
        std::env::current_dir().unwrap_or_else(|_| self.first_folder.clone())
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn work_folder(&self) -> PathBuf {
        self.file(WORK_FOLDER)
    }

    pub fn work(&self, name: &str) -> PathBuf {
        self.work_folder().join(name)
    }

    /// The real file behind a logical name.
    pub fn resolve(&self, logical_name: &str) -> io::Result<PathBuf> {
        let path = self.file(logical_name);
        Ok(attempt("read", &path, || link_target(&path))?.unwrap_or(path))
    }

    /// The client's code page cannot spell every path, so where its word names no folder, the
    /// one that holds the index is taken.
    pub fn project_dir(&self, index_folder: &Path) -> Result<PathBuf, Error> {
        let stated = self.init.project_dir.as_deref().map(sys::decode_path).unwrap_or_default();
        let folder = stated.iter().find(|path| path.is_dir()).map_or(index_folder, |path| path);
        Ok(attempt("find the project directory", folder, || sys::real_path(folder))?)
    }

    /// Whether a client has downloaded the file at `path`, and so can fetch it again.
    pub fn has_downloaded(&self, path: &Path) -> bool {
        let folder = path.parent().unwrap_or(path);
        self.init.project_dir.is_some()
            && self
                .project_dir(folder)
                .is_ok_and(|project| sys::real_path(folder).is_ok_and(|real| real == project))
    }

    /// The whole CPUs that BOINC reserved, and at least one.
    pub fn threads(&self, default_cpus: f64) -> u32 {
        (self.init.ncpus.unwrap_or(default_cpus) + 0.05).max(1.0) as u32
    }
}
