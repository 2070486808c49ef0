//! Storing once the files that several cells ship.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

/// The files that a release holds so far. Cells share most of theirs, by hard links.
#[derive(Default)]
pub struct SharedFiles(BTreeMap<OsString, PathBuf>);

impl SharedFiles {
    /// Lets the release link to `existing` in the place of a new copy of the file of that name.
    pub fn reuse(&mut self, existing: PathBuf) {
        self.0.entry(existing.file_name().unwrap_or_default().to_owned()).or_insert(existing);
    }

    /// For a file that is named by its content.
    pub fn copy(&mut self, from: &Path, to: &Path) -> Result<()> {
        let first =
            self.0.entry(to.file_name().unwrap_or_default().to_owned()).or_insert(to.to_owned());
        if !to.exists() && std::fs::hard_link(&*first, to).is_err() {
            fs_err::copy(from, to)?;
            *first = to.to_owned();
        }
        Ok(())
    }
}

/// Equal for the names of one file, as far as the system tells.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FileIdentity {
    #[cfg(unix)]
    Inode {
        device: u64,
        inode: u64,
    },
    Path(PathBuf),
}

impl FileIdentity {
    pub fn of(path: &Path) -> Self {
        #[cfg(unix)]
        if let Ok(found) = path.metadata() {
            use std::os::unix::fs::MetadataExt;
            return Self::Inode { device: found.dev(), inode: found.ino() };
        }
        Self::Path(path.to_owned())
    }
}

/// Makes the folder `to`, with the files of `from`.
pub(crate) fn link_files(from: &Path, to: &Path) -> Result<()> {
    fs_err::create_dir_all(to)?;
    for entry in fs_err::read_dir(from)? {
        let name = entry?.file_name();
        if std::fs::hard_link(from.join(&name), to.join(&name)).is_err() {
            fs_err::copy(from.join(&name), to.join(&name))?;
        }
    }
    Ok(())
}
