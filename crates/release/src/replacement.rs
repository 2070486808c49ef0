//! Replacing several things in a folder as one step, which no interruption can leave half made.
//!
//! The new things are put together in `.staging`. Renaming that to `.incoming` decides the matter:
//! if the process then dies, the next command that opens the folder finishes the moves.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use boincpack_pack::TreePath;
use boincpack_support::files::{unless_missing, write_durable};
use boincpack_support::interrupts::uninterrupted;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

/// BOINC's tools do not see names that start with a dot.
const STAGING: &str = ".staging";
const INCOMING: &str = ".incoming";
const MOVES_FILE: &str = ".moves.json";

/// The right to change a folder. Dropping it discards what was staged.
pub struct Replacement {
    folder: PathBuf,
    _lock: Option<std::fs::File>,
}

#[derive(Serialize, Deserialize)]
pub struct Moves {
    /// What goes, with nothing in its place.
    pub removed: Vec<TreePath>,
    /// What comes from the staging folder, in this order.
    pub placed: Vec<TreePath>,
}

impl Replacement {
    /// `None` if another command is changing the folder.
    pub fn begin(folder: &Path) -> Result<Option<Self>> {
        // Windows cannot open a folder, and goes without the lock.
        let lock = std::fs::File::open(folder).ok();
        if lock
            .as_ref()
            .is_some_and(|lock| matches!(lock.try_lock(), Err(std::fs::TryLockError::WouldBlock)))
        {
            return Ok(None);
        }
        make_moves(folder)?;
        let replacement = Self { folder: folder.to_owned(), _lock: lock };
        unless_missing(fs_err::remove_dir_all(replacement.staging()))?;
        fs_err::create_dir(replacement.staging())?;
        Ok(Some(replacement))
    }

    /// Whether a replacement has been decided, and is not yet finished.
    pub fn is_pending(folder: &Path) -> bool {
        folder.join(INCOMING).join(MOVES_FILE).is_file()
    }

    /// Finishes a replacement whose process died, if there is one.
    pub fn recover(folder: &Path) -> Result<()> {
        if Self::is_pending(folder) && Self::begin(folder)?.is_none() {
            bail!("another command is writing to {}; wait for it", folder.display());
        }
        Ok(())
    }

    pub fn staging(&self) -> PathBuf {
        self.folder.join(STAGING)
    }

    pub fn commit(&self, moves: &Moves) -> Result<()> {
        write_durable(&self.staging().join(MOVES_FILE), &serde_json::to_vec(moves)?)?;
        for entry in WalkDir::new(self.staging()).contents_first(true) {
            flush(entry?.path())?;
        }
        uninterrupted(|| {
            fs_err::rename(self.staging(), self.folder.join(INCOMING))?;
            flush(&self.folder)?;
            make_moves(&self.folder)
        })
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(self.staging());
    }
}

/// Can be cut short and run again. What is replaced goes by one rename, into the incoming folder.
fn make_moves(folder: &Path) -> Result<()> {
    let incoming = folder.join(INCOMING);
    let list = incoming.join(MOVES_FILE);
    if list.is_file() {
        let moves: Moves = serde_json::from_slice(&fs_err::read(&list)?).with_context(|| {
            format!("{} is damaged; build the release again, into an empty folder", list.display())
        })?;
        let mut names_aside = (0..)
            .map(|number| incoming.join(format!(".earlier-{number}")))
            .filter(|name| !name.exists());
        let mut set_aside = |path: &Path| {
            unless_missing(fs_err::rename(path, names_aside.next().unwrap_or_default()))
        };
        for part in &moves.removed {
            let path = part.under(folder);
            set_aside(&path)?;
            let emptied = path.ancestors().skip(1).take(part.ancestors().count());
            emptied.for_each(|folder| drop(std::fs::remove_dir(folder)));
        }
        for part in moves.placed.iter().filter(|part| part.under(&incoming).exists()) {
            let path = part.under(folder);
            if path.is_dir() || part.under(&incoming).is_dir() {
                set_aside(&path)?;
            }
            fs_err::create_dir_all(path.parent().unwrap_or(folder))?;
            fs_err::rename(part.under(&incoming), path)?;
        }
        flush(folder)?;
        fs_err::remove_file(list)?;
    }
    Ok(unless_missing(fs_err::remove_dir_all(incoming))?)
}

/// Puts a file or folder on disk, where the system allows that through a handle for reading.
fn flush(path: &Path) -> Result<()> {
    if cfg!(unix) {
        match fs_err::File::open(path)?.sync_all() {
            // Some network file systems flush no folder.
            Err(_) if path.is_dir() => {}
            outcome => outcome?,
        }
    }
    Ok(())
}
