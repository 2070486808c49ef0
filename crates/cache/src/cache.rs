//! The cache that all recipes share. Each entry is a folder that appears whole or not at all.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use boincpack_pack::Digest;
use boincpack_support::decoding::ensure_plain_file;
use boincpack_support::files::{tree_size, unless_missing};
use boincpack_support::process::variable;
use boincpack_tree::{Content, ContentError};

use crate::known_files::KnownFiles;

/// What an entry holds. Every one can be made again.
#[derive(Clone, Copy)]
pub enum Area {
    /// Packages as their servers have them.
    Downloads,
    /// The starts of downloads that broke off.
    Partial,
    /// The files of archives.
    Unpacked,
    /// Compiled Python.
    Bytecode,
    /// Which wheel among the downloads each source has given.
    Builds,
    /// Finished packs.
    Packs,
    /// What was learnt by reading many bytes, such as the hash of an edited file.
    Results,
}

impl Area {
    const ALL: [Self; 7] = [
        Self::Downloads,
        Self::Partial,
        Self::Unpacked,
        Self::Bytecode,
        Self::Builds,
        Self::Packs,
        Self::Results,
    ];

    fn name(self) -> &'static str {
        match self {
            Self::Downloads => "downloads",
            Self::Partial => "partial",
            Self::Unpacked => "unpacked",
            Self::Bytecode => "bytecode",
            Self::Builds => "builds",
            Self::Packs => "packs",
            Self::Results => "results",
        }
    }
}

/// An open cache.
pub struct Cache {
    root: PathBuf,
    /// Locked as shared by every run, so that nothing is evicted from under one.
    in_use: std::fs::File,
    opened: SystemTime,
    known_files: KnownFiles,
    usage: Mutex<CacheUsage>,
}

/// The entries that a stretch of work has used.
#[derive(Default)]
pub(crate) struct CacheUsage {
    /// Those that were there already.
    pub found: HashSet<PathBuf>,
    /// Those that had to be made.
    pub made: HashSet<PathBuf>,
}

/// What trimming the cache has done.
#[derive(serde::Serialize)]
pub struct Trimmed {
    /// The bytes that went.
    pub freed: u64,
    /// The bytes that stay.
    pub kept: u64,
}

/// A temporary folder in the cache. It borrows the cache, whose lock keeps other runs from clearing it.
pub struct Scratch<'a> {
    folder: tempfile::TempDir,
    _cache: &'a Cache,
}

impl Scratch<'_> {
    /// Where the folder is.
    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Leaves the folder until the cache is next trimmed, and gives its path.
    pub fn keep(self) -> PathBuf {
        self.folder.keep()
    }
}

impl Cache {
    /// `BOINCPACK_CACHE`, or `boincpack` in the user's cache folder.
    pub fn default_root() -> Result<PathBuf> {
        (variable("BOINCPACK_CACHE").map(PathBuf::from))
            .or_else(|| Some(dirs::cache_dir()?.join("boincpack")))
            .context("there is no home folder for the cache; set BOINCPACK_CACHE")
    }

    /// Opens the user's cache.
    pub fn open_default() -> Result<Self> {
        Self::open(&Self::default_root()?)
    }

    /// Opens the cache under `root`, and makes it if need be.
    pub fn open(root: &Path) -> Result<Self> {
        let root = std::path::absolute(root)?.join("v1");
        fs_err::create_dir_all(root.join("scratch"))
            .context("cannot make the cache; set BOINCPACK_CACHE to a writable folder")?;
        let in_use = open_lock(&root.join("in-use"))?;
        in_use.lock_shared()?;
        let opened = SystemTime::now();
        Ok(Self {
            root,
            in_use,
            opened,
            known_files: KnownFiles::default(),
            usage: Mutex::default(),
        })
    }

    /// The folder that holds the entries and tools.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A folder that is removed when dropped, on the cache's own file system.
    pub fn scratch(&self) -> Result<Scratch<'_>> {
        Ok(Scratch { folder: tempfile::tempdir_in(self.root.join("scratch"))?, _cache: self })
    }

    /// The content of a file outside the cache. A large one is hashed only once in a run.
    pub fn content_of(
        &self,
        path: &Path,
        metadata: &std::fs::Metadata,
    ) -> std::io::Result<Content> {
        if !metadata.is_file() {
            ensure_plain_file(path)?;
        }
        self.known_files.content(path, metadata)
    }

    pub(crate) fn usage(&self) -> MutexGuard<'_, CacheUsage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn path(&self, area: Area, key: Digest) -> PathBuf {
        self.root.join(area.name()).join(key.to_string())
    }

    /// The folder of the entry for `key`, which now counts as just used.
    pub fn find(&self, area: Area, key: Digest) -> Option<PathBuf> {
        let path = self.path(area, key);
        let stamp = std::fs::File::create(path.join("used")).ok()?;
        let _ = stamp.set_modified(SystemTime::now());
        self.usage().found.insert(path.clone());
        Some(path)
    }

    /// Makes a filled scratch folder the entry for `key`, unless another run was first.
    pub fn put(&self, area: Area, key: Digest, filled: Scratch) -> Result<PathBuf> {
        let path = self.path(area, key);
        self.usage().made.insert(path.clone());
        fs_err::create_dir_all(self.root.join(area.name()))?;
        fs_err::File::create(filled.path().join("used"))?;
        match fs_err::rename(filled.path(), &path) {
            Err(error) if !path.is_dir() => Err(error.into()),
            _ => Ok(path),
        }
    }

    /// Removes the entry for `key`.
    pub fn evict(&self, area: Area, key: Digest) -> Result<()> {
        self.remove(&self.path(area, key))
    }

    /// Removes every entry of an area.
    pub fn evict_all(&self, area: Area) -> Result<()> {
        self.remove(&self.root.join(area.name()))
    }

    /// Runs `work`, and again each time that it meets a damaged entry, which is then evicted.
    pub fn recovering<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let mut evicted = Vec::new();
        loop {
            let outcome = work();
            let changed = outcome.as_ref().err().and_then(|error| match error.downcast_ref() {
                Some(ContentError::SourceChanged(file)) => file.parent(),
                _ => None,
            });
            match changed.map(Path::to_owned) {
                Some(entry) if entry.starts_with(&self.root) && !evicted.contains(&entry) => {
                    self.remove(&entry)?;
                    evicted.push(entry);
                }
                _ => return outcome,
            }
        }
    }

    fn remove(&self, entry: &Path) -> Result<()> {
        let trash = self.scratch()?;
        Ok(unless_missing(fs_err::rename(entry, trash.path().join("entry")))?)
    }

    /// Waits until no other run is working on `name`, and keeps it until the result is dropped.
    pub fn exclusive(&self, name: &str) -> Result<std::fs::File> {
        let lock = open_lock(&self.root.join(format!("{name}.lock")))?;
        lock.lock()?;
        Ok(lock)
    }

    /// The folder for an unfinished download, and the lock that keeps other runs out of it.
    pub(crate) fn partial(&self, key: Digest) -> Result<(PathBuf, std::fs::File)> {
        fs_err::create_dir_all(self.root.join("locks"))?;
        // Downloads share 256 locks, so that their files do not pile up.
        let lock = self.exclusive(&format!("locks/{:02x}", key.0[0]))?;
        let folder = self.path(Area::Partial, key);
        fs_err::create_dir_all(&folder)?;
        fs_err::File::create(folder.join("used"))?;
        Ok((folder, lock))
    }

    fn children(&self, folder: &str) -> impl Iterator<Item = std::fs::DirEntry> + use<> {
        std::fs::read_dir(self.root.join(folder)).into_iter().flatten().flatten()
    }

    fn clear_scratch(&self) -> std::io::Result<()> {
        self.children("scratch").try_for_each(|leftover| fs_err::remove_dir_all(leftover.path()))
    }

    /// Removes what interrupted runs left, unless another run is active. Call it before any work.
    pub fn clear_scratch_if_alone(&self) -> Result<()> {
        self.in_use.unlock()?;
        if self.in_use.try_lock().is_ok() {
            // A client that is still quitting may be writing there; a later run then gets it.
            let _ = self.clear_scratch();
            self.in_use.unlock()?;
        }
        Ok(self.in_use.lock_shared()?)
    }

    /// Evicts the entries unused for longest until the rest fit in `limit` bytes, sparing those
    /// that this run used. Gives `None` if another run is active.
    pub fn trim(self, limit: u64) -> Result<Option<Trimmed>> {
        self.in_use.unlock()?;
        if self.in_use.try_lock().is_err() {
            return Ok(None);
        }
        self.clear_scratch()?;
        let mut entries = Vec::new();
        for entry in Area::ALL.into_iter().flat_map(|area| self.children(area.name())) {
            let used = std::fs::metadata(entry.path().join("used")).and_then(|m| m.modified());
            let used = used.unwrap_or(SystemTime::UNIX_EPOCH);
            entries.push((used, tree_size(&entry.path()), entry.path()));
        }
        entries.sort();
        let total: u64 = entries.iter().map(|(_, size, _)| size).sum();
        // File times lag the clock by a tick.
        let spared_from = self.opened - Duration::from_millis(20);
        let mut freed = 0;
        for (used, size, path) in entries {
            if total - freed > limit && (limit == 0 || used < spared_from) {
                self.remove(&path)?;
                freed += size;
            }
        }
        Ok(Some(Trimmed { freed, kept: total - freed }))
    }
}

fn open_lock(path: &Path) -> Result<std::fs::File> {
    let mut options = fs_err::OpenOptions::new();
    Ok(options.read(true).append(true).create(true).open(path)?.into())
}
