//! The installs of one project: where each stands, who uses it, and when it goes.

use std::collections::HashSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use boincpack_pack::{Digest, Index, TreeRef};
use boincpack_support::files::{attempt, unless_missing};

use super::manifest::Markers;
use super::turn::open_lock;
use super::{Host, POLL};

const IDLE_LIMIT: Duration = Duration::from_secs(30 * 24 * 3600);
const ID_DIGITS: usize = 12;
const KINDS: [&str; 2] = ["env", "app"];

/// The `boincpack` folder in a project directory. Nothing outside it is ever changed.
pub struct Shelf {
    folder: PathBuf,
}

/// While a task holds this, its install is not removed. The file's time is the last use.
pub struct Lease(fs::File);

impl Lease {
    pub fn touch(&self) {
        let _ = self.0.set_modified(SystemTime::now());
    }
}

impl Shelf {
    pub fn new(project_dir: &Path) -> Self {
        Self { folder: project_dir.join("boincpack") }
    }

    /// The folder names of an index's environment and app files.
    pub fn names(index: &Index) -> [String; 2] {
        let name = |kind, tree: &TreeRef| format!("{kind}-{}", tree.id().short(ID_DIGITS));
        [name(KINDS[0], &index.environment), name(KINDS[1], &index.app)]
    }

    pub fn root(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn state(&self, name: &str) -> PathBuf {
        self.folder.join("state").join(name)
    }

    fn lease_file(&self, name: &str) -> PathBuf {
        self.state(name).with_extension("lease")
    }

    fn installs(&self) -> Vec<String> {
        let is_ours = |name: &str| {
            name.split_once('-').is_some_and(|(kind, id)| {
                KINDS.contains(&kind)
                    && id.len() == ID_DIGITS
                    && id.bytes().all(|b| b.is_ascii_hexdigit())
            })
        };
        let names = file_names(&self.folder.join("state"));
        names
            .filter_map(|name| {
                name.strip_suffix(".lease").filter(|n| is_ours(n)).map(str::to_owned)
            })
            .collect()
    }

    /// The root and state folders of every install but `name`.
    pub fn others(&self, name: &str) -> Vec<(PathBuf, PathBuf)> {
        let others =
            self.installs().into_iter().filter(|other| other != name && other[..3] == name[..3]);
        others.map(|other| (self.root(&other), self.state(&other))).collect()
    }

    /// `None` if another task has been stuck for a minute in the instant of removing the install.
    pub fn lease(&self, name: &str, host: &dyn Host) -> io::Result<Option<Lease>> {
        let (path, state) = (self.lease_file(name), self.folder.join("state"));
        attempt("create", &state, || fs::create_dir_all(&state))?;
        for _ in 0..600 {
            let lease = Lease(open_lock(&path)?);
            lease.touch();
            // A sweep may have unlinked the file that we opened. If not, a second lock must fail.
            if lease.0.try_lock_shared().is_ok()
                && fs::File::open(&path).is_ok_and(|again| again.try_lock().is_err())
            {
                return Ok(Some(lease));
            }
            host.wait_while_suspended();
            std::thread::sleep(POLL);
        }
        Ok(None)
    }

    /// Removes the installs that no task uses, if they are long idle or no index in
    /// `index_folders` refers to them. What cannot go now is tried again by a later task.
    /// Gives the number removed.
    pub fn sweep(&self, index_folders: &[&Path], host: &dyn Host) -> usize {
        let wanted = referred_to(index_folders);
        let mut removed = 0;
        for name in self.installs() {
            let last_use = fs::metadata(self.lease_file(&name)).and_then(|lease| lease.modified());
            let is_idle =
                last_use.is_ok_and(|time| time.elapsed().is_ok_and(|idle| idle > IDLE_LIMIT));
            let is_unwanted = wanted.as_ref().is_some_and(|wanted| !wanted.contains(&name));
            if (is_idle || is_unwanted) && self.discard(&name).is_ok() {
                host.log(&format!("removed the unused install {name}"));
                removed += 1;
            }
        }
        let _ = fs::remove_dir_all(self.folder.join("trash"));
        removed
    }

    /// Only renames happen under the lock, so a task that wants this install waits for an instant.
    fn discard(&self, name: &str) -> io::Result<()> {
        let lease = fs::File::open(self.lease_file(name))?;
        lease.try_lock()?;
        let trash = self.folder.join("trash").join(format!("{name}-{}", std::process::id()));
        fs::create_dir_all(&trash)?;
        // Should the tree refuse to move, a task that returns to it verifies it in full.
        Markers::new(&self.state(name)).distrust()?;
        unless_missing(fs::rename(self.root(name), trash.join("tree")))?;
        unless_missing(fs::rename(self.state(name), trash.join("state")))?;
        fs::remove_file(self.lease_file(name))
    }
}

/// `None` if an index cannot be read, as it may be from a newer launcher or still downloading.
fn referred_to(folders: &[&Path]) -> Option<HashSet<String>> {
    let mut names = HashSet::new();
    for folder in folders {
        for name in file_names(folder) {
            let is_ours = name.starts_with(Digest::SHIPPED_PREFIX) || name == Index::LOGICAL_NAME;
            if is_ours && name.ends_with(Index::EXTENSION) {
                names.extend(Shelf::names(&Index::read(&folder.join(name)).ok()?));
            }
        }
    }
    Some(names)
}

fn file_names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok())
}
