//! A task's two installs, and what it does when the disk has no room for them.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use boincpack_pack::Index;
use boincpack_support::files::tree_size;

use super::Role;
use super::log::log;
use super::supervisor::{Ending, Supervisor};
use crate::install::{Depth, Flush, Host, Install, Lease, Shelf};
use crate::{Error, sys};

/// A day of these is 72, and the client fails a task at 100.
const POSTPONE_SECONDS: u64 = 1200;
const RETRY_ALONE_SECONDS: u64 = 5;
const PATIENCE_SECONDS: u64 = 24 * 3600;
/// Given back when the disk fills up, so that the notice about that can be written.
const RESERVE: usize = 64 << 10;

/// Where a task finds its environment and the app's files.
pub struct Places {
    pub environment: PathBuf,
    pub app: PathBuf,
}

pub struct Installs<'a> {
    supervisor: &'a Supervisor,
    index: &'a Index,
    index_folder: PathBuf,
    project_dir: PathBuf,
    shelf: Shelf,
    names: [String; 2],
    leases: Vec<Lease>,
    flushes: Vec<Flush>,
    repairs: u64,
    has_waited: bool,
}

impl<'a> Installs<'a> {
    pub fn new(
        supervisor: &'a Supervisor,
        index: &'a Index,
        index_path: &Path,
    ) -> Result<Self, Error> {
        let index_folder = index_path.parent().unwrap_or(index_path).to_owned();
        let project_dir = supervisor.slot.project_dir(&index_folder)?;
        let (shelf, names) = (Shelf::new(&project_dir), Shelf::names(index));
        Ok(Self {
            supervisor,
            index,
            index_folder,
            project_dir,
            shelf,
            names,
            leases: Vec::new(),
            flushes: Vec::new(),
            repairs: 0,
            has_waited: false,
        })
    }

    pub fn is_present(&self) -> bool {
        Install::is_present_at(&self.shelf.root(&self.names[0]), &self.shelf.state(&self.names[0]))
    }

    pub fn size_to_install(&self) -> u64 {
        if self.is_present() { 0 } else { self.index.environment.installed_size() }
    }

    /// Installs or checks both trees, and then removes the installs that are no longer needed.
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

    fn ensure(&mut self, depth: Depth, shows_progress: bool) -> Result<Places, Error> {
        let mut roots = Vec::new();
        self.repairs = 0;
        let slot = &self.supervisor.slot;
        let locate = |name: &str| {
            Some(slot.resolve(name))
                .filter(|path| path.exists())
                .unwrap_or(self.index_folder.join(name))
        };
        let sizes =
            [&self.index.environment, &self.index.app].map(|tree| tree.installed_size() as f64);
        let environment_share = sizes[0] / (sizes[0] + sizes[1]).max(1.0);
        let shares = [(0.0, environment_share), (environment_share, 1.0 - environment_share)];
        for (place, tree) in [&self.index.environment, &self.index.app].into_iter().enumerate() {
            let name = &self.names[place];
            let share = shows_progress.then_some(shares[place]);
            let host =
                TaskHost { supervisor: self.supervisor, project_dir: &self.project_dir, share };
            if self.leases.len() == place {
                let stuck =
                    || Error::Failed(format!("another task is stuck while removing {name}"));
                self.leases.push(self.shelf.lease(name, &host)?.ok_or_else(stuck)?);
            }
            let (root, state, donors) =
                (self.shelf.root(name), self.shelf.state(name), self.shelf.others(name));
            let install = Install { root, state, tree, os: self.index.os, locate: &locate, donors };
            let ready = install.ensure(depth, &host)?;
            roots.push(sys::roomy_path(&install.root, ready.longest_path));
            self.repairs += ready.repairs;
            self.flushes.push(ready.flush);
        }
        let (app, environment) = (roots.remove(1), roots.remove(0));
        Ok(Places { environment, app })
    }

    fn sweep(&self) -> usize {
        let host =
            TaskHost { supervisor: self.supervisor, project_dir: &self.project_dir, share: None };
        self.shelf.sweep(&[&self.project_dir, &self.index_folder], &host)
    }

    pub fn reserve_room(&self) {
        let _ = fs::write(self.supervisor.slot.work("reserve"), vec![b'.'; RESERVE]);
    }

    /// Returns when it is worth trying again. Under a client it postpones the task instead, unless
    /// an unused install could go. The day is counted in postponements, as a clock can jump.
    pub fn make_room(&mut self, shortage: &Error) -> Result<(), Error> {
        let supervisor = self.supervisor;
        let _ = fs::remove_file(supervisor.slot.work("reserve"));
        if self.sweep() > 0 {
            return Ok(());
        }
        let reason = shortage.to_string();
        if supervisor.role != Role::Main {
            return Err(Error::Failed(format!("{reason} BOINC's wrapper cannot postpone a task.")));
        }
        let seconds = if supervisor.has_client { POSTPONE_SECONDS } else { RETRY_ALONE_SECONDS };
        if supervisor.state().progress.milestones.postponed_seconds >= PATIENCE_SECONDS {
            return Err(Error::Failed(format!("there has been no room for a day. {reason}")));
        }
        let _ = supervisor.record(|milestones| milestones.postponed_seconds += seconds);
        if supervisor.has_client {
            supervisor.end(Ending::Postponed { seconds, reason, notice: true });
        }
        if !std::mem::replace(&mut self.has_waited, true) {
            log(&format!("waiting for room. {reason}"));
        }
        std::thread::sleep(Duration::from_secs(seconds));
        Ok(())
    }

    /// Waits until new installs are on disk, and marks both as used just now.
    pub fn release(&mut self) {
        for flush in self.flushes.drain(..) {
            if let Err(error) = flush.wait() {
                log(&format!("the next task will verify the install: {error}"));
            }
        }
        self.leases.iter().for_each(Lease::touch);
    }
}

struct TaskHost<'a> {
    supervisor: &'a Supervisor,
    project_dir: &'a Path,
    /// The part of the install step that this tree covers, if its progress is shown.
    share: Option<(f64, f64)>,
}

impl Host for TaskHost<'_> {
    fn progress(&self, fraction: f64) {
        let mut state = self.supervisor.state();
        // An install resumes, so each move is a checkpoint.
        if self.share.is_some_and(|(start, width)| state.progress.advance(start + width * fraction))
        {
            state.note_checkpoint();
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
        let data_dir = projects.and_then(Path::parent).unwrap_or(self.project_dir);
        (limits != Default::default()).then(|| limits.room(total, free, tree_size(data_dir)))
    }
}
