//! The installs of one project: where each stands, who uses it, and when it goes.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use boincpack_pack::{Digest, Index, Root, TreeRef};
use boincpack_support::files::{attempt, unless_missing};

use super::lock::{LockWaiter, open_lock};
use super::record::Markers;
use super::removal::{USABLE_FOLDER, grant, remove, unlock_all};
use super::repairs::{Repair, Repairs};
use super::request::{InstallHost, POLL, Unwatched};
use super::stamps::Stamps;
use crate::{plain, sys};

const IDLE_LIMIT: Duration = Duration::from_secs(30 * 24 * 3600);
const DATA: &str = "DATA";
const ID_DIGITS: usize = 12;
/// How the name of an install that is being removed starts.
const TRASH: &str = "trash";

/// The `boincpack` folder in a project directory. Nothing outside it is ever changed.
pub struct InstallStore {
    folder: PathBuf,
}

/// While a task holds this, its install is not removed. The file's time is the last use.
pub struct Lease(fs::File);

impl Lease {
    /// Marks the install as used just now.
    pub fn touch(&self) {
        let _ = self.0.set_modified(SystemTime::now());
    }
}

/// A task's hold on its installs, which it gives up however it ends.
pub struct Tenancy {
    pub(crate) store: InstallStore,
    /// The installs to tidy on leaving.
    pub(crate) names: Vec<String>,
    pub(crate) leases: Vec<Lease>,
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        self.leases.drain(..).for_each(|lease| lease.touch());
        self.names.iter().for_each(|name| self.store.vacate(name));
    }
}

impl InstallStore {
    /// The store of this project directory.
    pub fn new(project_dir: &Path) -> Self {
        Self { folder: project_dir.join("boincpack") }
    }

    /// The folder name of each of an index's trees.
    pub fn names(index: &Index) -> BTreeMap<Root, String> {
        let name = |root: Root, tree: &TreeRef| {
            // Without a set's own name, so that apps which call it otherwise share it too.
            let kind = if root.is_data() { DATA } else { root.name() };
            format!("{}-{}", kind.to_lowercase(), tree.id().short(ID_DIGITS))
        };
        index.trees.iter().map(|(&root, tree)| (root, name(root, tree))).collect()
    }

    /// The folder of the install with this name.
    pub fn root(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// The folder of its locks and markers.
    pub fn state(&self, name: &str) -> PathBuf {
        self.folder.join("state").join(name)
    }

    /// The folder of the code that its tasks have compiled. It goes with the rest of the state.
    pub fn compiled_code(&self, name: &str) -> PathBuf {
        self.state(name).join("compiled")
    }

    fn lease_file(&self, name: &str) -> PathBuf {
        self.state(name).with_extension("lease")
    }

    fn installs(&self) -> Vec<String> {
        let is_ours = |name: &str| {
            name.split_once('-').is_some_and(|(kind, id)| {
                [Root::Env.name(), Root::App.name(), DATA]
                    .iter()
                    .any(|own| own.to_lowercase() == kind)
                    && id.len() == ID_DIGITS
                    && id.bytes().all(|b| b.is_ascii_hexdigit())
            })
        };
        let leased = file_names(&self.folder.join("state"))
            .filter_map(|name| name.strip_suffix(".lease").map(str::to_owned));
        // A project reset that could not remove all of an install leaves it with no lease.
        let names: BTreeSet<String> = leased.chain(file_names(&self.folder)).collect();
        names.into_iter().filter(|name| is_ours(name)).collect()
    }

    /// The root and state folders of every install but `name`.
    pub fn others(&self, name: &str) -> Vec<(PathBuf, PathBuf)> {
        let others =
            self.installs().into_iter().filter(|other| other != name && other[..3] == name[..3]);
        others.map(|other| (self.root(&other), self.state(&other))).collect()
    }

    /// `None` if another task has been stuck for a minute in the instant of removing the install.
    pub fn lease(&self, name: &str, host: &dyn InstallHost) -> io::Result<Option<Lease>> {
        let path = self.lease_file(name);
        let state = self.folder.join("state");
        attempt("create", &state, || fs::create_dir_all(&state))?;
        for _ in 0..600 {
            let lease = Lease(open_lock(&path)?);
            lease.touch();
            if lease.0.try_lock_shared().is_ok() && is_locked(&path)? {
                return Ok(Some(lease));
            }
            host.wait_while_suspended();
            std::thread::sleep(POLL);
        }
        Ok(None)
    }

    /// Lets the owner change the store and its state again. Says whether that changed anything.
    pub fn unlock(&self) -> bool {
        grant(&self.folder, USABLE_FOLDER) | unlock_all(&self.folder.join("state"))
    }

    fn last_use(&self, name: &str) -> Option<SystemTime> {
        fs::metadata(self.lease_file(name)).and_then(|lease| lease.modified()).ok()
    }

    /// Removes the installs that no task uses, if they are long idle or no index in
    /// `index_folders` refers to them. What cannot go now is tried again by a later task.
    /// Says whether anything went.
    pub fn sweep(&self, index_folders: &[&Path], host: &dyn InstallHost) -> bool {
        let wanted = referred_to(index_folders);
        let mut has_removed = false;
        for name in file_names(&self.folder).filter(|name| name.starts_with(TRASH)) {
            has_removed |= remove(&self.folder.join(name)).is_ok();
        }
        for name in self.installs() {
            let idle = self.last_use(&name).and_then(|time| time.elapsed().ok());
            let is_unwanted = wanted.as_ref().is_some_and(|wanted| !wanted.contains(&name));
            if idle > Some(IDLE_LIMIT) || is_unwanted {
                has_removed |= self.discard(&name, false, host);
            }
        }
        has_removed
    }

    /// Frees `needed` bytes by removing installs that no task is running from, the longest unused
    /// first. Their packs stay, so a task can install them again. If all together would not be
    /// enough, none goes. Says whether anything went.
    pub fn evict(&self, needed: u64, host: &dyn InstallHost) -> bool {
        let mut idle = self.installs();
        idle.retain(|name| self.lock_unused(name).is_some());
        let mut doomed = Vec::new();
        let mut freed = 0;
        while freed < needed {
            let Some(oldest) = (0..idle.len()).min_by_key(|place| self.last_use(&idle[*place]))
            else {
                return false;
            };
            freed += sys::disk_use(&self.root(&idle[oldest]));
            doomed.push(idle.remove(oldest));
        }
        doomed.iter().filter(|name| self.discard(name, true, host)).count() > 0
    }

    /// Keeps tasks away from an install, unless one is using it.
    fn lock_unused(&self, name: &str) -> Option<fs::File> {
        let path = self.lease_file(name);
        let lease = plain::open(&path).or_else(|_| open_lock(&path)).ok()?;
        (lease.try_lock().is_ok() && is_locked(&path).ok()?).then_some(lease)
    }

    /// Once no task uses an install, takes away what a project reset could not: its name outside
    /// the project, and its paths that are too long for the client. The next task puts both back.
    pub fn vacate(&self, name: &str) {
        let root = self.root(name);
        let state = self.state(name);
        let Some(_unused) = state.is_dir().then(|| self.lock_unused(name)).flatten() else {
            return;
        };
        sys::forget_plain_name(&root);
        let Some(room) = sys::room_for_removal(&root) else {
            return;
        };
        let Ok(Some(_turn)) = LockWaiter::new(&state).try_claim(&Unwatched) else {
            return;
        };
        let is_too_long = |path: &str| path.encode_utf16().count() > room;
        let Some(stamps) = Stamps::read(&state).filter(|stamps| stamps.paths().any(is_too_long))
        else {
            return;
        };
        let stamps = stamps.setting_aside(&root, is_too_long);
        if stamps.write(&state).is_ok() {
            // In this order a folder is empty when its turn comes, unless something was added.
            for path in BTreeSet::from_iter(stamps.set_aside()).into_iter().rev() {
                let place = root.join(path);
                let _ = fs::remove_file(&place).or_else(|_| fs::remove_dir(&place));
            }
        }
    }

    /// Says whether the install is gone. With `may_have_jobs`, a stopped job may come back to it.
    fn discard(&self, name: &str, may_have_jobs: bool, host: &dyn InstallHost) -> bool {
        let Some(lock) = self.lock_unused(name) else {
            return false;
        };
        let trash = self.folder.join(format!("{TRASH}-{name}-{}", std::process::id()));
        let state = self.state(name);
        let is_touched =
            || Stamps::read(&state).is_some_and(|stamps| !stamps.hold(&self.root(name)));
        // Such a job must still learn of any damage, and of no more.
        let damages = match may_have_jobs {
            true => Repairs::read(&state).of_damage + u64::from(is_touched()),
            false => 0,
        };
        let set_aside = self.set_aside(name, &trash);
        let outcome = set_aside.and_then(|()| {
            let has_state = damages > 0 && fs::create_dir(&state).is_ok();
            (0..damages).filter(|_| has_state).for_each(|_| drop(Repair::Damage.count(&state)));
            drop(lock);
            remove(&trash)
        });
        host.log(&match &outcome {
            Ok(()) => format!("removed the unused install {name}"),
            Err(error) => format!("cannot remove the unused install {name}: {error}"),
        });
        outcome.is_ok()
    }

    /// Takes only an instant, as a task that wants this install waits for it. Makes no file or
    /// folder, as the disk may have no free block.
    fn set_aside(&self, name: &str, trash: &Path) -> io::Result<()> {
        let root = self.root(name);
        self.unlock();
        // Should the tree refuse to move, a task that returns to it verifies it in full.
        let moved = Markers::new(&self.state(name))
            .distrust()
            .and_then(|()| unless_missing(fs::rename(&root, trash)));
        match moved {
            Err(error) if error.kind() == io::ErrorKind::StorageFull => remove(&root)?,
            moved => moved?,
        }
        let _ = fs::rename(self.compiled_code(name), trash.join("boincpack-compiled"));
        remove(&self.state(name))?;
        remove(&self.lease_file(name))
    }
}

/// A sweep may have unlinked the lease that we opened. If not, a second lock on its name fails.
fn is_locked(lease_file: &Path) -> io::Result<bool> {
    match attempt("open", lease_file, || plain::open(lease_file)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        again => Ok(again?.try_lock().is_err()),
    }
}

/// `None` if an index cannot be read, as it may be from a newer launcher or still downloading.
fn referred_to(folders: &[&Path]) -> Option<HashSet<String>> {
    let mut names = HashSet::new();
    for folder in folders {
        for name in file_names(folder) {
            let is_ours = name.starts_with(Digest::SHIPPED_PREFIX) || name == Index::LOGICAL_NAME;
            if is_ours && name.ends_with(Index::EXTENSION) {
                let json = plain::read(&folder.join(&name)).ok()?;
                names.extend(InstallStore::names(&Index::parse(&name, &json).ok()?).into_values());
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
