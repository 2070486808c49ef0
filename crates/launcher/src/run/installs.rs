//! A task's installs, and what it can do itself when they cannot be made ready.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use boincpack_pack::{Index, Root};

use super::compiled_code::CompiledCode;
use super::downloads;
use super::log::log;
use super::role::{JobStep, Role};
use super::supervisor::Supervisor;
use crate::error::passing_cause;
use crate::events::Event;
use crate::install::{Depth, Flush, Install, InstallHost, InstallStore, Repairs, Tenancy};
use crate::{Error, sys};

/// In the environment's state folder while the last task that used it has failed.
const LAST_TASK_FAILED: &str = "last-task-failed";

/// Where a task finds its trees.
pub struct Places {
    pub roots: BTreeMap<Root, PathBuf>,
    pub compiled_code: PathBuf,
}

pub struct Installs<'a> {
    supervisor: &'a Supervisor,
    index: &'a Index,
    index_folder: PathBuf,
    project_dir: PathBuf,
    store: InstallStore,
    names: BTreeMap<Root, String>,
    flushes: Vec<Flush>,
    /// Of all trees together, as of the last check. `None` before the first.
    repairs: Option<Repairs>,
    /// Whether the whole store was removed between two checks, and its count of repairs with it.
    was_removed: bool,
    /// What packages have cached in them, as of the last verification.
    caches: Vec<PathBuf>,
}

impl<'a> Installs<'a> {
    pub fn new(
        supervisor: &'a Supervisor,
        index: &'a Index,
        index_path: &Path,
    ) -> Result<Self, Error> {
        let index_folder = index_path.parent().unwrap_or(index_path).to_owned();
        let project_dir = supervisor.slot.project_dir(&index_folder)?;
        let store = InstallStore::new(&project_dir);
        let names = InstallStore::names(index);
        Ok(Self {
            supervisor,
            index,
            index_folder,
            project_dir,
            store,
            names,
            flushes: Vec::new(),
            repairs: None,
            was_removed: false,
            caches: Vec::new(),
        })
    }

    /// Whether all is there that takes time to install.
    pub fn is_present(&self) -> bool {
        self.absent().next().is_none()
    }

    /// The app's own files change with each version, and are few.
    fn absent(&self) -> impl Iterator<Item = &Root> {
        let is_there =
            |name| Install::is_present_at(&self.store.root(name), &self.store.state(name));
        self.names
            .iter()
            .filter(move |(root, name)| **root != Root::App && !is_there(name))
            .map(|(root, _)| root)
    }

    fn size_to_install(&self) -> u64 {
        self.absent().map(|root| self.index.trees[root].installed_size()).sum()
    }

    /// Installs or checks all trees, and then removes the installs that are no longer needed.
    pub fn make_ready(&mut self, shows_progress: bool) -> Result<Places, Error> {
        let places = self.ensure(Depth::Quick, shows_progress)?;
        self.sweep();
        Ok(places)
    }

    /// Checks and repairs every file. Says whether this task or another has found damage since
    /// this one last looked.
    pub fn verify(&mut self) -> Result<bool, Error> {
        let before = self.repairs;
        self.ensure(Depth::Full, false)?;
        Ok(self.repairs != before)
    }

    /// A number that has changed if any tree has been damaged.
    pub fn damages(&self) -> u64 {
        self.repairs.unwrap_or_default().of_damage + u64::from(self.was_removed)
    }

    fn ensure(&mut self, depth: Depth, shows_progress: bool) -> Result<Places, Error> {
        self.lease_all()?;
        let is_there = |name: &String| self.store.state(name).is_dir();
        self.was_removed |= self.repairs.is_some() && !self.names.values().all(is_there);
        let mut roots = BTreeMap::new();
        let mut repairs = Repairs::default();
        let slot = &self.supervisor.slot;
        self.caches.clear();
        let locate = |name: &str| downloads::locate(slot, &self.index_folder, name);
        let total = self.index.installed_size().max(1) as f64;
        let mut start = 0.0;
        for (&tree_name, tree) in &self.index.trees {
            let name = &self.names[&tree_name];
            let width = tree.installed_size() as f64 / total;
            let host = TaskHost {
                share: shows_progress.then_some((start, width)),
                tree_name,
                ..self.host()
            };
            start += width;
            let root = self.store.root(name);
            let state = self.store.state(name);
            let donors = self.store.others(name);
            let install = Install { root, state, tree, os: self.index.os, locate: &locate, donors };
            let ready = install.ensure(depth, &host)?;
            roots.insert(
                tree_name,
                sys::usable_path(&host.name_of(&install.root), ready.longest_path),
            );
            repairs.all += ready.repairs.all;
            repairs.of_damage += ready.repairs.of_damage;
            self.caches.extend(ready.caches);
            self.flushes.push(ready.flush);
        }
        if self.repairs.replace(repairs).is_some_and(|before| before.of_damage != repairs.of_damage)
        {
            CompiledCode::clear(&self.store.compiled_code(&self.names[&Root::Env]));
        }
        Ok(Places { roots, compiled_code: self.store.compiled_code(&self.names[&Root::Env]) })
    }

    /// All come first, so that making room for one never removes another.
    fn lease_all(&self) -> Result<(), Error> {
        if self.supervisor.state().tenancy.is_some() {
            return Ok(());
        }
        let lease = |name: &String| {
            let stuck = || Error::Failed(format!("another task is stuck while removing {name}"));
            self.store.lease(name, &self.host())?.ok_or_else(stuck)
        };
        let leases = self.names.values().map(lease).collect::<Result<_, _>>()?;
        // Under the stock wrapper, a task follows the install at once.
        let is_needed_next = self.supervisor.role == Role::Wrapped(JobStep::Install);
        let names =
            if is_needed_next { Vec::new() } else { self.names.values().cloned().collect() };
        let store = InstallStore::new(&self.project_dir);
        self.supervisor.state().tenancy = Some(Tenancy { store, names, leases });
        Ok(())
    }

    fn host(&self) -> TaskHost<'_> {
        TaskHost {
            supervisor: self.supervisor,
            project_dir: &self.project_dir,
            writable: &self.index.job.writable,
            tree_name: Root::Env,
            share: None,
        }
    }

    fn sweep(&self) -> bool {
        self.store.sweep(&[&self.project_dir, &self.index_folder], &self.host())
    }

    /// Removes the cause of `error` if that is in our power, or else names it more exactly.
    pub fn remedy(&self, error: Error) -> Error {
        let error = error.or_disk_full(|| self.size_to_install());
        if let Some(needed) = error.room_wanted() {
            let has_made_room = self.sweep() || self.store.evict(needed, &self.host());
            return if has_made_room {
                Error::TryAgain("there is more room now".into())
            } else {
                error
            };
        }
        let is_denied =
            error.io().is_some_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
        if is_denied && self.store.unlock() {
            return Error::TryAgain("the installs' state was read-only".into());
        }
        if matches!(error, Error::Pack(_)) && error.io().and_then(passing_cause).is_none() {
            return downloads::audit(&self.supervisor.slot, self.index, &self.index_folder)
                .unwrap_or(error);
        }
        error
    }

    /// A cache is no damage, but a broken one would fail every later task. So the caches go
    /// when two tasks in a row have failed.
    pub fn note_outcome(&self, has_failed: bool) {
        let marker = self.store.state(&self.names[&Root::Env]).join(LAST_TASK_FAILED);
        let has_failed_before = fs::remove_file(&marker).is_ok();
        if has_failed && !has_failed_before {
            let _ = fs::write(marker, "");
        } else if has_failed {
            log("two tasks in a row have failed; removing the caches that packages keep");
            CompiledCode::clear(&self.store.compiled_code(&self.names[&Root::Env]));
            self.caches.iter().for_each(|cache| drop(crate::install::remove(cache)));
        }
    }

    /// Waits until new installs are on disk, and lets go of them.
    pub fn release(&mut self) {
        for flush in self.flushes.drain(..) {
            if let Err(error) = flush.wait() {
                log(&format!("the next task will verify the install: {error}"));
            }
        }
        let tenancy = self.supervisor.state().tenancy.take();
        drop(tenancy);
    }
}

struct TaskHost<'a> {
    supervisor: &'a Supervisor,
    project_dir: &'a Path,
    writable: &'a [String],
    tree_name: Root,
    /// The part of the install step that this tree covers, if its progress is shown.
    share: Option<(f64, f64)>,
}

impl InstallHost for TaskHost<'_> {
    fn progress(&self, fraction: f64) {
        if let Some((start, width)) = self.share {
            self.supervisor.state().progress.advance(start + width * fraction);
        }
    }

    fn log(&self, message: &str) {
        log(message);
    }

    fn wait_while_suspended(&self) {
        self.supervisor.wait_while_suspended();
    }

    fn allowance(&self, total: u64, free: u64) -> Option<u64> {
        let limits = self.supervisor.slot.init.disk_limits;
        let projects = self.project_dir.parent().filter(|folder| folder.ends_with("projects"));
        let used = || match projects.and_then(Path::parent) {
            Some(data_dir) => used_by_boinc(data_dir),
            None => sys::disk_use(self.project_dir),
        };
        (limits != Default::default()).then(|| limits.room(total, free, used()))
    }

    fn name_of(&self, root: &Path) -> PathBuf {
        sys::plain_name(root)
    }

    fn may_write(&self, path: &str) -> bool {
        let is_within = |allowed: &String| {
            Path::new(&self.tree_name.join(path).to_string()).starts_with(allowed)
        };
        self.writable.iter().any(is_within)
    }

    fn note_change(&self, path: &str) {
        let path = format!("${}/{}", self.tree_name.name(), path.replace('\n', " "));
        Event::InstallChanged(&path).record(&self.supervisor.slot.folder());
    }
}

/// What a client counts: each project's folder, each slot, and the files at the top.
fn used_by_boinc(data_dir: &Path) -> u64 {
    let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = ["projects", "slots"].into_iter().flat_map(|name| entries(&data_dir.join(name)));
    let top_files = entries(data_dir).filter_map(|entry| {
        let file = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        Some(sys::allocated_size(&entry.path(), &file))
    });
    folders.map(|folder| sys::disk_use(&folder.path())).chain(top_files).sum()
}
