//! Storing once the files that several cells ship.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

/// The files that a release holds so far. Cells share most of theirs, by hard links.
#[derive(Default)]
pub struct SharedFiles(BTreeMap<OsString, PathBuf>);

impl SharedFiles {
    /// For a file that is named by its content.
    pub fn copy(&mut self, from: &Path, to: &Path) -> Result<()> {
        let first =
            self.0.entry(to.file_name().unwrap_or_default().to_owned()).or_insert(to.to_owned());
        if !to.exists() && std::fs::hard_link(first, to).is_err() {
            fs_err::copy(from, to)?;
        }
        Ok(())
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
