//! The cache that all recipes share. Each entry is a folder that appears whole or not at all.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use boincpack_pack::Digest;
use boincpack_support::files::{tree_size, unless_missing, write_atomic};
use boincpack_support::process::variable;
use walkdir::{DirEntry, WalkDir};

use crate::known_files::KnownFiles;

/// What an entry holds. Every one can be made again.
#[derive(Clone, Copy)]
pub enum Shelf {
    Downloads,
    Unpacked,
    Bytecode,
    Packs,
}

impl Shelf {
    const ALL: [Self; 4] = [Self::Downloads, Self::Unpacked, Self::Bytecode, Self::Packs];

    fn name(self) -> &'static str {
        match self {
            Self::Downloads => "downloads",
            Self::Unpacked => "unpacked",
            Self::Bytecode => "bytecode",
            Self::Packs => "packs",
        }
    }
}

pub struct Cache {
    root: PathBuf,
    /// Locked as shared by every run, so that nothing is evicted from under one.
    in_use: std::fs::File,
    opened: SystemTime,
    pub(crate) known_files: KnownFiles,
}

/// A temporary folder in the cache. It borrows the cache, whose lock keeps other runs from clearing it.
pub struct Scratch<'a> {
    folder: tempfile::TempDir,
    _cache: &'a Cache,
}

impl Scratch<'_> {
    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Cache {
    /// `BOINCPACK_CACHE`, or `boincpack` in the user's cache folder.
    pub fn default_root() -> Result<PathBuf> {
        (variable("BOINCPACK_CACHE").map(PathBuf::from))
            .or_else(|| Some(dirs::cache_dir()?.join("boincpack")))
            .context("there is no home folder for the cache; set BOINCPACK_CACHE")
    }

    pub fn open(root: &Path) -> Result<Self> {
        let root = std::path::absolute(root)?.join("v1");
        fs_err::create_dir_all(root.join("scratch"))
            .context("cannot make the cache; set BOINCPACK_CACHE to a writable folder")?;
        let in_use = open_lock(&root.join("in-use"))?;
        in_use.lock_shared()?;
        let opened = SystemTime::now();
        Ok(Self { root, in_use, opened, known_files: KnownFiles::default() })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A folder that is removed when dropped, on the cache's own file system.
    pub fn scratch(&self) -> Result<Scratch<'_>> {
        Ok(Scratch { folder: tempfile::tempdir_in(self.root.join("scratch"))?, _cache: self })
    }

    fn path(&self, shelf: Shelf, key: Digest) -> PathBuf {
        self.root.join(shelf.name()).join(key.to_string())
    }

    pub fn get(&self, shelf: Shelf, key: Digest) -> Option<PathBuf> {
        let path = self.path(shelf, key);
        let stamp = std::fs::File::create(path.join("used")).ok()?;
        let _ = stamp.set_modified(SystemTime::now());
        Some(path)
    }

    /// Makes a filled scratch folder the entry for `key`, unless another run was first.
    pub fn put(&self, shelf: Shelf, key: Digest, filled: Scratch) -> Result<PathBuf> {
        let path = self.path(shelf, key);
        fs_err::create_dir_all(self.root.join(shelf.name()))?;
        fs_err::File::create(filled.path().join("used"))?;
        match fs_err::rename(filled.path(), &path) {
            Err(error) if !path.is_dir() => Err(error.into()),
            _ => Ok(path),
        }
    }

    pub fn evict(&self, shelf: Shelf, key: Digest) -> Result<()> {
        self.remove(&self.path(shelf, key))
    }

    /// Runs `work`, and again each time that it meets a damaged entry, which is then evicted.
    pub fn recovering<T>(&self, mut work: impl FnMut() -> Result<T>) -> Result<T> {
        let mut evicted = Vec::new();
        loop {
            let outcome = work();
            let changed = outcome.as_ref().err().and_then(|error| match error.downcast_ref() {
                Some(boincpack_pack::Error::SourceChanged(file)) => file.parent(),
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
    /// that this run used. Gives the bytes freed and left, or `None` if another run is active.
    pub fn trim(self, limit: u64) -> Result<Option<(u64, u64)>> {
        self.in_use.unlock()?;
        if self.in_use.try_lock().is_err() {
            return Ok(None);
        }
        self.clear_scratch()?;
        let mut entries = Vec::new();
        for entry in Shelf::ALL.into_iter().flat_map(|shelf| self.children(shelf.name())) {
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
        Ok(Some((freed, total - freed)))
    }
}

fn open_lock(path: &Path) -> Result<std::fs::File> {
    let mut options = fs_err::OpenOptions::new();
    Ok(options.read(true).append(true).create(true).open(path)?.into())
}

/// Writes a file of the cache, and beside it the hash by which [`read_sealed`] knows it.
pub fn write_sealed(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomic(path, bytes)?;
    Ok(write_atomic(&seal_of(path), Digest::of(bytes).to_string().as_bytes())?)
}

/// Fails unless the file has the very bytes that [`write_sealed`] gave it.
pub fn read_sealed(path: &Path) -> Result<Vec<u8>> {
    let (bytes, seal) = (fs_err::read(path)?, fs_err::read_to_string(seal_of(path))?);
    ensure!(Digest::of(&bytes).to_string() == seal, "{} is damaged", path.display());
    Ok(bytes)
}

/// Notes the hash of all that a program has left in `folder`, for [`is_as_sealed`].
pub fn seal_folder(folder: &Path) -> Result<()> {
    Ok(write_atomic(&seal_of(folder), hash_folder(folder)?.to_string().as_bytes())?)
}

/// Whether nothing in `folder` has changed since [`seal_folder`].
pub fn is_as_sealed(folder: &Path) -> bool {
    let seal = std::fs::read_to_string(seal_of(folder));
    seal.is_ok_and(|seal| hash_folder(folder).is_ok_and(|found| found.to_string() == seal))
}

fn seal_of(path: &Path) -> PathBuf {
    path.with_added_extension("sha256")
}

/// Covers the folder's own path too, which installed files may hold. Python's caches come and go.
fn hash_folder(folder: &Path) -> Result<Digest> {
    let walk = WalkDir::new(folder).sort_by_file_name().into_iter();
    let entries: Vec<DirEntry> =
        walk.filter_entry(|entry| entry.file_name() != "__pycache__").collect::<Result<_, _>>()?;
    // With no rayon: the caller may hold a lock that a stolen job would wait for.
    let hashes = entries.iter().map(|entry| {
        let content = match entry.file_type() {
            kind if kind.is_file() => Digest::of_file(entry.path())?,
            kind if kind.is_symlink() => {
                Digest::of(fs_err::read_link(entry.path())?.as_os_str().as_encoded_bytes())
            }
            _ => Digest::of(&[]),
        };
        Ok((entry.path().to_string_lossy(), content))
    });
    Ok(Digest::of_json(&hashes.collect::<Result<Vec<_>>>()?))
}
