//! The output folder, which holds one whole release. Files that are not ours are never touched.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boincpack_boinc::server::PLAN_CLASS_FILE;
use boincpack_support::files::unless_missing;

use crate::manifest::{self, Manifest, PUBLIC_KEY_FILE, SignedWith};

/// BOINC's tools do not see names that start with a dot.
const STAGING: &str = ".staging";

pub struct Output {
    folder: PathBuf,
    /// What the release that is there now consists of.
    earlier: BTreeSet<String>,
    is_new: bool,
    _lock: Option<std::fs::File>,
}

fn parts(manifest: &Manifest) -> BTreeSet<String> {
    let listed = manifest.files.keys().chain(manifest.cells.iter().map(|cell| &cell.folder));
    let key = (manifest.signed_with != SignedWith::Nothing).then(|| PUBLIC_KEY_FILE.to_owned());
    listed.map(ToString::to_string).chain(key).collect()
}

impl Output {
    pub fn open(folder: &Path) -> Result<Self> {
        let is_new = !folder.exists();
        fs_err::create_dir_all(folder)?;
        // Windows cannot open a folder, and goes without the lock.
        let lock = std::fs::File::open(folder).ok();
        let is_busy = lock
            .as_ref()
            .is_some_and(|lock| matches!(lock.try_lock(), Err(std::fs::TryLockError::WouldBlock)));
        ensure!(
            !is_busy,
            "another release is writing to {}; wait for it, or give another --out",
            folder.display()
        );
        let earlier = match folder.join(manifest::FILE_NAME).exists() {
            true => parts(&Manifest::read(folder).context(
                "cannot replace the release that is there; remove it, or give another --out",
            )?),
            false => BTreeSet::new(),
        };
        let output = Self { folder: folder.to_owned(), earlier, is_new, _lock: lock };
        output.ensure_ours(PLAN_CLASS_FILE)?;
        unless_missing(fs_err::remove_dir_all(output.staging()))?;
        fs_err::create_dir(output.staging())?;
        Ok(output)
    }

    /// Where the new release is put together.
    pub fn staging(&self) -> PathBuf {
        self.folder.join(STAGING)
    }

    fn ensure_ours(&self, part: &str) -> Result<()> {
        let path = self.folder.join(part);
        ensure!(
            !path.exists() || self.earlier.contains(part),
            "{} is not from an earlier release, and would be overwritten; give another --out",
            path.display()
        );
        Ok(())
    }

    /// Replaces the earlier release. Each version appears or goes by one rename.
    pub fn commit(self, manifest: &Manifest) -> Result<()> {
        let new = parts(manifest);
        new.iter().try_for_each(|part| self.ensure_ours(part))?;
        for (number, part) in self.earlier.iter().enumerate() {
            let path = self.folder.join(part);
            unless_missing(fs_err::rename(
                &path,
                self.staging().join(format!("earlier-{number}")),
            ))?;
            let emptied = path.ancestors().skip(1).take(part.matches('/').count());
            emptied.for_each(|folder| drop(std::fs::remove_dir(folder)));
        }
        // First, so that after a crash the next release knows the rest for ours.
        manifest.write(&self.folder)?;
        for part in &new {
            let path = self.folder.join(part);
            fs_err::create_dir_all(path.parent().unwrap_or(&self.folder))?;
            fs_err::rename(self.staging().join(part), path)?;
        }
        Ok(())
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(self.staging());
        if self.is_new {
            let _ = std::fs::remove_dir(&self.folder);
        }
    }
}
