//! Noticing that a file or folder in the cache has been damaged, by a hash that is kept beside it.

use anyhow::{Result, ensure};
use boincpack_pack::Digest;
use boincpack_support::files::write_atomic;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

/// Writes a file of the cache, and beside it the hash by which [`read_sealed`] knows it.
pub fn write_sealed(path: &Path, bytes: &[u8]) -> Result<()> {
    write_atomic(path, bytes)?;
    Ok(write_atomic(&seal_of(path), Digest::of(bytes).to_string().as_bytes())?)
}

/// Fails unless the file has the very bytes that [`write_sealed`] gave it.
pub fn read_sealed(path: &Path) -> Result<Vec<u8>> {
    let bytes = fs_err::read(path)?;
    let seal = fs_err::read_to_string(seal_of(path))?;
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
