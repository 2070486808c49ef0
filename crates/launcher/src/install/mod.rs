//! Installing a tree of packs into a folder, once, whatever happens. See `docs/host.md`.

mod frames;
mod journal;
mod lock;
mod mend;
mod plan;
mod progress;
mod record;
mod removal;
mod repairs;
mod request;
mod reuse;
mod staging;
mod stamps;
mod store;
mod survey;
mod unpack;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use boincpack_pack::{Contents, Pack};
use boincpack_support::files::tree_size;
use boincpack_target::Os;

use crate::{Error, sys};
pub(crate) use lock::open_lock;
use lock::{InstallLock, LockWaiter};
use mend::{Doubt, Mender};
use plan::InstallPlan;
use progress::{HASHING_THREADS, InstallProgress, filter_in_parallel};
pub use record::Flush;
use record::{InstallRecord, Markers};
pub(crate) use removal::remove;
use repairs::Repair;
pub use repairs::Repairs;
use request::POLL;
pub use request::{Depth, Install, InstallHost, Unwatched};
use stamps::Stamps;
pub use store::{InstallStore, Lease, Tenancy};

/// An install that is whole.
pub struct Ready {
    /// The length of the longest path in the tree.
    pub longest_path: usize,
    /// How often the tree has been repaired, by any task.
    pub repairs: Repairs,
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
                && let Some(ready) = self.quick_check(host)?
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

    fn quick_check(&self, host: &dyn InstallHost) -> Result<Option<Ready>, Error> {
        let repairs = Repairs::read(&self.state);
        let Some(record) = Markers::new(&self.state).trusted()? else {
            return Ok(None);
        };
        let is_whole = record.prefix == self.prefix(host)
            && Stamps::read(&self.state).is_some_and(|stamps| stamps.hold(&self.root))
            // Otherwise the caller could not tell whether that repair came before this check.
            && Repairs::read(&self.state) == repairs;
        Ok(is_whole.then(|| Ready {
            longest_path: record.longest_path(),
            repairs,
            caches: Vec::new(),
            flush: Flush::default(),
        }))
    }

    /// What relocated files hold. conda's Windows files expect forward slashes.
    fn prefix(&self, host: &dyn InstallHost) -> Vec<u8> {
        let name = host.name_of(&self.root);
        match self.os {
            Os::Linux => name.as_os_str().as_encoded_bytes().to_vec(),
            Os::Windows => name.to_string_lossy().replace('\\', "/").into_bytes(),
        }
    }

    fn work(
        &self,
        lock: &InstallLock,
        depth: Depth,
        host: &dyn InstallHost,
    ) -> Result<Ready, Error> {
        if depth == Depth::Quick
            && let Some(ready) = self.quick_check(host)?
        {
            return Ok(ready);
        }
        let prefix = self.prefix(host);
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
        let mender = Mender { install: self, plan: &plan, staging: &staging, progress: &progress };
        let mut caches = Vec::new();
        if is_present {
            let doubt = match markers.last_prefix()? {
                _ if is_trusted && depth == Depth::Quick => Doubt::Touched,
                _ if is_trusted => Doubt::TaskFailed,
                Some(prefix) if prefix != record.prefix => Doubt::Moved,
                _ => Doubt::Unflushed,
            };
            if !is_trusted {
                markers.distrust()?;
            }
            caches = mender.mend(doubt)?;
        } else {
            if markers.exist() {
                Repair::Damage.count(&self.state)?;
            }
            markers.remove()?;
            self.unpack(&plan, &staging, &progress)?;
            mender.vouch_for_new()?;
        }
        progress.advance(0)?;
        let flush = match is_trusted {
            true => Flush::default(),
            false => markers.commit(&record, &self.root, &progress)?,
        };
        let _ = fs::remove_dir_all(staging);
        host.progress(1.0);
        let repairs = Repairs::read(&self.state);
        Ok(Ready { longest_path: record.longest_path(), repairs, caches, flush })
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
