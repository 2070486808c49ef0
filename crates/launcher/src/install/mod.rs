//! Installing a tree of packs into a folder, once, whatever happens. See `docs/host.md`.

mod frames;
mod journal;
mod manifest;
mod mend;
mod meter;
mod plan;
mod removal;
mod reuse;
mod shelf;
mod survey;
mod turn;
mod unpack;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use boincpack_pack::{Contents, Os, TreeRef};
use boincpack_support::files::{attempt, tree_size, unless_missing};

use crate::{Error, sys};
pub use manifest::Flush;
use manifest::{Manifest, Markers};
use meter::Meter;
use plan::Plan;
pub(crate) use removal::remove;
pub use shelf::{Lease, Shelf};
use turn::{Queue, Turn};

const POLL: Duration = Duration::from_millis(100);
const WHY_DAMAGED: &str = "If this recurs, the app may be writing to them, or a virus scanner \
                           removing them: exclude BOINC's data directory from its scans";

/// What an install needs from the program around it.
pub trait Host: Sync {
    fn progress(&self, _fraction: f64) {}
    fn log(&self, _message: &str) {}
    /// Blocks while the task is suspended.
    fn wait_while_suspended(&self) {}
    /// How many more bytes the volunteer allows, given the disk's size and free space.
    fn allowance(&self, _total: u64, _free: u64) -> Option<u64> {
        None
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Every file is there and has its size.
    Quick,
    /// Every file has its hash.
    Full,
}

pub struct Install<'a> {
    pub root: PathBuf,
    /// A folder outside the tree, for locks and markers.
    pub state: PathBuf,
    pub tree: &'a TreeRef,
    pub os: Os,
    /// Turns a pack's file name into its path.
    pub locate: &'a (dyn Fn(&str) -> PathBuf + Sync),
    /// The root and state folders of other installs, whose files may be copied.
    pub donors: Vec<(PathBuf, PathBuf)>,
}

pub struct Ready {
    /// The length of the longest path in the tree.
    pub longest_path: usize,
    /// How often the tree has been repaired, by any task.
    pub repairs: u64,
    /// What packages have cached within the tree, as far as it was looked through.
    pub caches: Vec<PathBuf>,
    pub flush: Flush,
}

impl Install<'_> {
    /// Whether a tree has been complete at some time.
    pub fn is_present_at(root: &Path, state: &Path) -> bool {
        Markers::new(state).exist() && root.is_dir()
    }

    /// Returns once the tree is whole, whether this process made it so or waited for another.
    pub fn ensure(&self, depth: Depth, host: &dyn Host) -> Result<Ready, Error> {
        let mut queue = Queue::new(&self.state);
        loop {
            host.wait_while_suspended();
            if depth == Depth::Quick
                && let Some(ready) = self.quick_check()?
            {
                return Ok(ready);
            }
            let outcome = match queue.try_claim(host) {
                Ok(Some(turn)) => match self.work(&turn, depth, host) {
                    // Whatever went wrong, the task that took over is the one to judge.
                    Err(_) if turn.is_superseded() => continue,
                    outcome => outcome,
                },
                Ok(None) => {
                    std::thread::sleep(POLL);
                    continue;
                }
                Err(error) => Err(error.into()),
            };
            let left = || self.tree.installed_size().saturating_sub(tree_size(&self.root));
            return outcome.map_err(|error| error.or_disk_full(left));
        }
    }

    fn quick_check(&self) -> Result<Option<Ready>, Error> {
        let repairs = self.repairs();
        let manifest = Markers::new(&self.state).trusted()?;
        let whole =
            manifest.filter(|found| found.prefix == self.prefix() && found.fits(&self.root));
        Ok(whole.map(|manifest| Ready {
            longest_path: manifest.longest_path(),
            repairs,
            caches: Vec::new(),
            flush: Flush::default(),
        }))
    }

    /// What relocated files hold. conda's Windows files expect forward slashes.
    fn prefix(&self) -> Vec<u8> {
        match self.os {
            Os::Linux => self.root.as_os_str().as_encoded_bytes().to_vec(),
            Os::Windows => self.root.to_string_lossy().replace('\\', "/").into_bytes(),
        }
    }

    fn work(&self, turn: &Turn, depth: Depth, host: &dyn Host) -> Result<Ready, Error> {
        if depth == Depth::Quick
            && let Some(ready) = self.quick_check()?
        {
            return Ok(ready);
        }
        let prefix = self.prefix();
        let contents = Contents::open(self.tree, self.os, self.locate)?;
        let plan = Plan::new(&contents, &self.root, &prefix)?;
        let manifest = Manifest::of(&plan, prefix);
        let meter = Meter::new(host, turn);
        let markers = Markers::new(&self.state);
        meter.advance(0)?;
        let staging = turn.fresh_staging()?;

        let is_present = Self::is_present_at(&self.root, &self.state);
        let earlier = if is_present { markers.trusted()? } else { None };
        let is_trusted = earlier.as_ref().is_some_and(|old| old.prefix == manifest.prefix);
        meter.advance(0)?;
        let mut caches = Vec::new();
        if is_present {
            let (depth, why) = match earlier {
                _ if is_trusted => (depth, WHY_DAMAGED),
                Some(_) => (Depth::Full, "The data directory has moved"),
                None => (Depth::Full, "The host may have lost power just after installing"),
            };
            if !is_trusted {
                markers.distrust()?;
            }
            caches = self.mend_shape(&plan, &staging, &meter)?;
            self.mend_files(&plan, depth, why, &staging, &meter)?;
            self.unshare(&plan, &staging, &meter);
        } else {
            markers.remove()?;
            self.unpack(&plan, &staging, &meter)?;
            self.mend_files(&plan, Depth::Quick, WHY_DAMAGED, &staging, &meter)?;
        }
        meter.advance(0)?;
        let flush = match is_trusted {
            true => Flush::default(),
            false => markers.commit(&manifest, &self.root, &meter)?,
        };
        let _ = fs::remove_dir_all(staging);
        host.progress(1.0);
        Ok(Ready { longest_path: manifest.longest_path(), repairs: self.repairs(), caches, flush })
    }

    /// `counted` is the part of `needed` that stays, and so counts against BOINC's allowance.
    fn check_room(&self, needed: u64, counted: u64, host: &dyn Host) -> Result<(), Error> {
        let (total, free) = sys::disk_space(&self.state)?;
        if needed > free {
            return Err(Error::DiskFull { needed, available: free });
        }
        match host.allowance(total, free) {
            Some(available) if counted > available => {
                Err(Error::AllowanceShort { needed: counted, available })
            }
            _ => Ok(()),
        }
    }
}

fn staged_name(staging: &Path) -> PathBuf {
    boincpack_support::files::scratch_beside(&staging.join("file"))
}

/// Gives `staged` the name `path` in one step. What was there is never written to.
fn swap_in(staged: &Path, path: &Path) -> Result<(), Error> {
    if fs::rename(staged, path).is_err() {
        // Windows will not replace a DLL that is in use, but lets it be moved.
        let aside = staged.with_extension("old");
        unless_missing(attempt("move", path, || fs::rename(path, &aside)))?;
        attempt("replace", path, || fs::rename(staged, path))?;
    }
    Ok(())
}
