//! Installing a tree of packs into a folder, once, whatever happens. See `docs/host.md`.

mod frames;
mod journal;
mod lock;
mod mend;
mod plan;
mod progress;
mod record;
mod removal;
mod reuse;
mod store;
mod survey;
mod unpack;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use boincpack_pack::{Contents, Pack, TreeRef};
use boincpack_support::files::{attempt, tree_size, unless_missing};
use boincpack_target::Os;

use crate::{Error, sys};
pub(crate) use lock::open_lock;
use lock::{InstallLock, LockWaiter};
use plan::InstallPlan;
use progress::{HASHING_THREADS, InstallProgress, filter_in_parallel};
pub use record::Flush;
use record::{InstallRecord, Markers};
pub(crate) use removal::remove;
pub use store::{InstallStore, Lease};

const POLL: Duration = Duration::from_millis(100);
const WHY_DAMAGED: &str = "If this recurs, the app may be writing to them, or a virus scanner \
                           removing them: exclude BOINC's data directory from its scans";

/// What an install needs from the program around it.
pub trait InstallHost: Sync {
    /// Is told how far the install is, from 0 to 1.
    fn progress(&self, _fraction: f64) {}
    /// Takes a line for the log.
    fn log(&self, _message: &str) {}
    /// Blocks while the task is suspended.
    fn wait_while_suspended(&self) {}
    /// How many more bytes the volunteer allows, given the disk's size and free space.
    fn allowance(&self, _total: u64, _free: u64) -> Option<u64> {
        None
    }
}

/// How closely an existing install is checked.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Every file is there and has its size.
    Quick,
    /// Every file has its hash.
    Full,
}

/// A tree of packs, and where it is to stand.
pub struct Install<'a> {
    /// The folder that it is installed into.
    pub root: PathBuf,
    /// A folder outside the tree, for locks and markers.
    pub state: PathBuf,
    /// Its packs.
    pub tree: &'a TreeRef,
    /// The system that it is for.
    pub os: Os,
    /// Turns a pack's file name into its path.
    pub locate: &'a (dyn Fn(&str) -> PathBuf + Sync),
    /// The root and state folders of other installs, whose files may be copied.
    pub donors: Vec<(PathBuf, PathBuf)>,
}

/// An install that is whole.
pub struct Ready {
    /// The length of the longest path in the tree.
    pub longest_path: usize,
    /// How often the tree has been repaired, by any task.
    pub repairs: u64,
    /// What packages have cached within the tree, as far as it was looked through.
    pub caches: Vec<PathBuf>,
    /// Lets a caller wait until it is on disk.
    pub flush: Flush,
}

impl Install<'_> {
    /// Whether a tree has been complete at some time.
    pub fn is_present_at(root: &Path, state: &Path) -> bool {
        Markers::new(state).exist() && root.is_dir()
    }

    /// Returns once the tree is whole, whether this process made it so or waited for another.
    pub fn ensure(&self, depth: Depth, host: &dyn InstallHost) -> Result<Ready, Error> {
        let mut queue = LockWaiter::new(&self.state);
        loop {
            host.wait_while_suspended();
            if depth == Depth::Quick
                && let Some(ready) = self.quick_check()?
            {
                return Ok(ready);
            }
            let outcome = match queue.try_claim(host) {
                Ok(Some(lock)) => match self.work(&lock, depth, host) {
                    // Whatever went wrong, the task that took over is the one to judge.
                    Err(_) if lock.is_superseded() => continue,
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
        let record = Markers::new(&self.state).trusted()?;
        let whole = record.filter(|found| found.prefix == self.prefix() && found.fits(&self.root));
        Ok(whole.map(|record| Ready {
            longest_path: record.longest_path(),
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

    fn work(
        &self,
        lock: &InstallLock,
        depth: Depth,
        host: &dyn InstallHost,
    ) -> Result<Ready, Error> {
        if depth == Depth::Quick
            && let Some(ready) = self.quick_check()?
        {
            return Ok(ready);
        }
        let prefix = self.prefix();
        let contents = self.open_packs()?;
        let plan = InstallPlan::new(&contents, &self.root, &prefix)?;
        let record = InstallRecord::of(&plan, prefix);
        let progress = InstallProgress::new(host, lock);
        let markers = Markers::new(&self.state);
        progress.advance(0)?;
        let staging = lock.fresh_staging()?;

        let is_present = Self::is_present_at(&self.root, &self.state);
        let earlier = if is_present { markers.trusted()? } else { None };
        let is_trusted = earlier.as_ref().is_some_and(|old| old.prefix == record.prefix);
        progress.advance(0)?;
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
            caches = self.mend_shape(&plan, &staging, &progress)?;
            self.mend_files(&plan, depth, why, &staging, &progress)?;
            self.unshare(&plan, &staging, &progress);
        } else {
            markers.remove()?;
            self.unpack(&plan, &staging, &progress)?;
            self.mend_files(&plan, Depth::Quick, WHY_DAMAGED, &staging, &progress)?;
        }
        progress.advance(0)?;
        let flush = match is_trusted {
            true => Flush::default(),
            false => markers.commit(&record, &self.root, &progress)?,
        };
        let _ = fs::remove_dir_all(staging);
        host.progress(1.0);
        Ok(Ready { longest_path: record.longest_path(), repairs: self.repairs(), caches, flush })
    }

    fn open_packs(&self) -> Result<Contents, Error> {
        let slots = Vec::from_iter(self.tree.packs.iter().map(|pack| (pack, OnceLock::new())));
        filter_in_parallel(&slots, HASHING_THREADS, |(pack, slot)| {
            Ok(slot.set(Pack::open(pack, (self.locate)(&pack.file_name()))?).is_ok())
        })?;
        let packs = slots.into_iter().filter_map(|(_, slot)| slot.into_inner());
        Ok(Contents::of_packs(packs.collect(), self.os)?)
    }

    /// `counted` is the part of `needed` that stays, and so counts against BOINC's allowance.
    fn check_room(&self, needed: u64, counted: u64, host: &dyn InstallHost) -> Result<(), Error> {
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
