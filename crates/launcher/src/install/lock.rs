//! The lock that lets one task at a time work on an install.
//!
//! The worker holds a lock on the highest-numbered `turn-N` file, which the system frees if it dies.
//! If it only freezes, a waiter starts the next number, and the old worker stops when it sees that.

use std::path::{Path, PathBuf};
use std::{fs, io};

use boincpack_support::files::attempt;

use super::request::InstallHost;
use crate::{plain, sys};

/// How many polls without movement make a stall. Counting our own polls, and not the time, means
/// that a suspended host or a changed clock accuses nobody.
const STALL_POLLS: u64 = 200;

pub fn open_lock(path: &Path) -> io::Result<fs::File> {
    let mut options = fs::File::options();
    options.read(true).write(true).create(true).truncate(false);
    attempt("open", path, || plain::open_with(&options, path))
}

fn try_lock(path: &Path) -> io::Result<Option<fs::File>> {
    let file = open_lock(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(fs::TryLockError::WouldBlock) => Ok(None),
        Err(fs::TryLockError::Error(error)) => attempt("lock", path, || Err(error.kind().into())),
    }
}

fn lock_file(state: &Path, number: u64) -> PathBuf {
    state.join(format!("turn-{number}"))
}

/// One waiter's view of the others.
pub struct LockWaiter<'a> {
    state: &'a Path,
    last_seen: Option<(u64, Vec<u8>)>,
    polls_without_movement: u64,
}

impl<'a> LockWaiter<'a> {
    pub fn new(state: &'a Path) -> Self {
        Self { state, last_seen: None, polls_without_movement: 0 }
    }

    /// Takes the lock if it is free or stalled. Otherwise passes the worker's progress on.
    pub fn try_claim(&mut self, host: &dyn InstallHost) -> io::Result<Option<InstallLock>> {
        let state = self.state;
        attempt("create", state, || fs::create_dir_all(state))?;
        let number = (0..).find(|number| !lock_file(state, number + 1).exists()).unwrap_or(0);
        if let Some(lock) = InstallLock::try_take(state, number)? {
            return Ok(Some(lock));
        }
        if self.last_seen.is_none() {
            host.log("another task is working on the install; waiting for it");
        }
        let pulse = plain::read(&state.join("pulse")).unwrap_or_default();
        if let Some(fraction) = pulse.last_chunk() {
            host.progress(f64::from_le_bytes(*fraction));
        }
        let seen = Some((number, pulse));
        self.polls_without_movement =
            if seen == self.last_seen { self.polls_without_movement + 1 } else { 0 };
        self.last_seen = seen;
        // Patience grows with each takeover, so that a very slow disk still gets done.
        if self.polls_without_movement < STALL_POLLS << number.min(3) {
            return Ok(None);
        }
        host.log("the other task has stopped moving; taking over the install");
        InstallLock::try_take(state, number + 1)
    }
}

pub struct InstallLock {
    state: PathBuf,
    number: u64,
    next_lock: PathBuf,
    pulse: fs::File,
    _lock: fs::File,
}

impl InstallLock {
    fn try_take(state: &Path, number: u64) -> io::Result<Option<Self>> {
        let Some(lock) = try_lock(&lock_file(state, number))? else {
            return Ok(None);
        };
        let taken = Self {
            state: state.to_owned(),
            number,
            next_lock: lock_file(state, number + 1),
            pulse: open_lock(&state.join("pulse"))?,
            _lock: lock,
        };
        Ok((!taken.is_superseded()).then_some(taken))
    }

    pub fn is_superseded(&self) -> bool {
        self.next_lock.exists()
    }

    /// Whether an earlier worker is frozen rather than dead, and so may hold files open.
    pub fn has_frozen_predecessor(&self) -> bool {
        (0..self.number).any(|number| matches!(try_lock(&lock_file(&self.state, number)), Ok(None)))
    }

    /// Shows the waiters that work is moving, and how far it is.
    pub fn publish(&self, counter: u64, fraction: f64) {
        let pulse = [counter.to_le_bytes(), fraction.to_le_bytes()];
        let _ = sys::write_at(&self.pulse, pulse.as_flattened(), 0);
    }

    /// An empty folder of this worker's own. What earlier workers staged is dropped.
    pub fn fresh_staging(&self) -> io::Result<PathBuf> {
        let staging = self.state.join("staging");
        for entry in fs::read_dir(&staging).into_iter().flatten().flatten() {
            let number = entry
                .file_name()
                .to_string_lossy()
                .split('-')
                .next()
                .and_then(|n| n.parse::<u64>().ok());
            if number <= Some(self.number) {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let own = staging.join(format!("{}-{}", self.number, std::process::id()));
        attempt("create", &own, || fs::create_dir_all(&own))?;
        Ok(own)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::install::Unwatched;

    #[test]
    fn a_waiter_takes_over_by_its_own_polls_without_movement_and_not_by_the_clock() {
        let state = tempfile::tempdir().unwrap();
        let worker = LockWaiter::new(state.path()).try_claim(&Unwatched).unwrap().unwrap();
        let mut waiter = LockWaiter::new(state.path());
        let mut takes_over = || waiter.try_claim(&Unwatched).unwrap().is_some();
        for counter in 1..3 {
            worker.publish(counter, 0.5);
            assert!(!(0..STALL_POLLS).any(|_| takes_over()));
        }
        assert!(takes_over() && worker.is_superseded());
    }
}
