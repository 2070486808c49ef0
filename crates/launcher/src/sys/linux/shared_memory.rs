//! Removing what a task leaves in `/dev/shm`, which is the volunteer's memory.
//!
//! A task that is killed cannot do so itself. A file there is known as the task's by its inode,
//! as a semaphore is mapped under a name that it no longer has.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::processes::{all_ids, descendant_ids};

pub const FOLDER: &str = "/dev/shm";

pub fn own_user() -> u32 {
    // SAFETY: takes no argument.
    unsafe { libc::geteuid() }
}

pub struct Leftovers {
    /// The inodes that were there before the task.
    earlier: HashSet<u64>,
    /// Those that the task has been seen to use.
    used: Mutex<HashSet<u64>>,
}

impl Leftovers {
    pub fn before_task() -> Self {
        Self { earlier: own_files().into_keys().collect(), used: Mutex::default() }
    }

    fn used(&self) -> MutexGuard<'_, HashSet<u64>> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Notes the new files that the task's processes have open or mapped just now.
    pub fn look(&self) {
        let mut used = self.used();
        let mut unknown = own_files();
        unknown.retain(|inode, _| !self.earlier.contains(inode) && !used.contains(inode));
        if !unknown.is_empty() {
            let in_use = descendant_ids().flat_map(inodes_used_by);
            used.extend(in_use.filter(|inode| unknown.contains_key(inode)));
        }
    }

    /// For when the task's processes are gone. What another process still uses stays.
    pub fn remove(&self) {
        let mut left = own_files();
        left.retain(|inode, _| self.used().contains(inode));
        if left.is_empty() {
            return;
        }
        all_ids().flat_map(inodes_used_by).for_each(|inode| drop(left.remove(&inode)));
        for path in left.values() {
            let _ = fs::remove_file(path);
            let mut folders = path.ancestors().skip(1).take_while(|folder| *folder != FOLDER);
            let _ = folders.try_for_each(fs::remove_dir);
        }
    }
}

/// Our user's files there, by inode.
fn own_files() -> HashMap<u64, PathBuf> {
    let mut files = HashMap::new();
    let mut folders = vec![PathBuf::from(FOLDER)];
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.metadata().ok().filter(|found| found.uid() == own_user()) {
                // A volunteer may keep BOINC's whole data directory there.
                Some(found) if found.is_dir() && !holds_slot(&entry.path()) => {
                    folders.push(entry.path());
                }
                Some(found) if found.is_file() => drop(files.insert(found.ino(), entry.path())),
                _ => {}
            }
        }
    }
    files
}

fn holds_slot(folder: &Path) -> bool {
    std::env::current_dir().map_or(true, |slot| slot.starts_with(folder))
}

fn inodes_used_by(pid: i32) -> Vec<u64> {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let maps = String::from_utf8_lossy(&maps);
    let mapped = maps.lines().filter_map(|line| {
        let mut fields = line.split_ascii_whitespace().skip(4);
        let inode = fields.next()?.parse().ok();
        inode.filter(|_| fields.next().is_some_and(|path| Path::new(path).starts_with(FOLDER)))
    });
    let handles = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    let open = handles.filter_map(|handle| {
        fs::read_link(handle.path()).ok().filter(|path| path.starts_with(FOLDER))?;
        Some(fs::metadata(handle.path()).ok()?.ino())
    });
    mapped.chain(open).collect()
}
