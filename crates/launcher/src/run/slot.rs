//! The task's working directory, and what the client says about the task.

use std::path::{Path, PathBuf};

use boincpack_boinc::init_data::{self, InitData};
use boincpack_boinc::slot::resolve;
use boincpack_support::files::attempt;

use crate::{Error, sys};

/// The launcher's own folder in the slot.
pub const WORK_FOLDER: &str = "boincpack-work";

pub struct Slot {
    pub folder: PathBuf,
    pub init: InitData,
}

impl Slot {
    pub fn here() -> Self {
        let folder = std::env::current_dir().unwrap_or_default();
        let path = folder.join(init_data::FILE_NAME);
        let xml = attempt("read", &path, || std::fs::read(&path)).unwrap_or_default();
        Self { folder, init: InitData::parse(&xml) }
    }

    pub fn work(&self, name: &str) -> PathBuf {
        self.folder.join(WORK_FOLDER).join(name)
    }

    pub fn resolve(&self, logical_name: &str) -> PathBuf {
        resolve(&self.folder, logical_name)
    }

    /// The client's code page cannot spell every path, so where its word names no folder, the
    /// one that holds the index is taken.
    pub fn project_dir(&self, index_folder: &Path) -> Result<PathBuf, Error> {
        let stated = self.init.project_dir.as_deref().map(sys::decode_path).unwrap_or_default();
        let folder = stated.iter().find(|path| path.is_dir()).map_or(index_folder, |path| path);
        Ok(attempt("find the project directory", folder, || sys::real_path(folder))?)
    }

    /// The whole CPUs that BOINC reserved, and at least one.
    pub fn threads(&self, default_cpus: f64) -> u32 {
        (self.init.ncpus.unwrap_or(default_cpus) + 0.05).max(1.0) as u32
    }
}
