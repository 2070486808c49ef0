//! File operations that leave either the old state or the new one.

use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

/// Both traits in one, for a `dyn` reader that can seek.
pub trait ReadSeek: Read + Seek {}

impl<T: Read + Seek> ReadSeek for T {}

/// A name beside `path` that no other process or thread is using.
pub fn scratch_beside(path: &Path) -> PathBuf {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let serial = NEXT.fetch_add(1, Ordering::Relaxed);
    path.with_file_name(format!(".{}-{serial}.tmp", std::process::id()))
}

/// Replaces `path` in one step, so that no reader sees half of it.
pub fn write_atomic(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_with(path, |file| file.write_all(bytes))
}

/// Like [`write_atomic`], and the bytes are on disk before the name is.
pub fn write_durable(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace_with(path, |file| {
        file.write_all(bytes)?;
        file.sync_all()
    })
}

/// Has `fill` write a new file, which then takes the place of `path`.
pub fn replace_with(
    path: &Path,
    fill: impl FnOnce(&mut std::fs::File) -> io::Result<()>,
) -> io::Result<()> {
    let scratch = scratch_beside(path);
    let outcome = std::fs::File::create(&scratch)
        .and_then(|mut file| fill(&mut file))
        .and_then(|()| patiently(|| std::fs::rename(&scratch, path)));
    outcome.map_err(|error| {
        let _ = std::fs::remove_file(&scratch);
        described("write", path, &error)
    })
}

/// Retries for about 20 seconds while another program, such as a virus scanner, holds the file.
pub fn patiently<T>(mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for round in 1..=60 {
        match attempt() {
            Err(error) if is_busy(&error) => std::thread::sleep(Duration::from_millis(11 * round)),
            outcome => return outcome,
        }
    }
    attempt()
}

/// Runs `action` [`patiently`], and names the action and file in its error.
pub fn attempt<T>(verb: &str, path: &Path, action: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    patiently(action).map_err(|error| described(verb, path, &error))
}

/// A failed action on a file. It keeps the system's own error, so that callers can judge it.
#[derive(Debug)]
struct FileError {
    message: String,
    code: Option<i32>,
}

impl std::fmt::Display for FileError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for FileError {}

fn described(verb: &str, path: &Path, error: &io::Error) -> io::Error {
    let message = format!("cannot {verb} {}: {error}", path.display());
    io::Error::new(error.kind(), FileError { message, code: system_code(error) })
}

/// The system's number for an error, also after [`attempt`] has described it.
pub fn system_code(error: &io::Error) -> Option<i32> {
    error.raw_os_error().or_else(|| error.get_ref()?.downcast_ref::<FileError>()?.code)
}

/// Whether another program holds the file, and may let go of it.
pub fn is_busy(error: &io::Error) -> bool {
    // Access denied (also a pending delete), sharing and lock violations, a mapped section.
    const WINDOWS_BUSY: [i32; 4] = [5, 32, 33, 1224];
    match system_code(error) {
        Some(code) if cfg!(windows) => WINDOWS_BUSY.contains(&code),
        _ => error.kind() == io::ErrorKind::ExecutableFileBusy,
    }
}

/// Treats "it was not there" as success.
pub fn unless_missing(outcome: io::Result<()>) -> io::Result<()> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Whether the owner may execute the file. Always false on Windows.
pub fn is_executable(metadata: &std::fs::Metadata) -> bool {
    #[cfg(unix)]
    return std::os::unix::fs::PermissionsExt::mode(&metadata.permissions()) & 0o100 != 0;
    #[cfg(not(unix))]
    {
        let _ = metadata;
        false
    }
}

/// Sets Unix permission bits. Does nothing on Windows.
pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    #[cfg(unix)]
    return fs_err::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode));
    #[cfg(not(unix))]
    {
        let _ = (path, mode);
        Ok(())
    }
}

/// Has `fill` write a program, and returns once it can be started. A child that another thread
/// forks meanwhile holds the file open for writing until it starts its own program, and Linux
/// refuses to run a file in that state. The child shares our lock too, so we wait for that.
pub fn write_program(
    path: &Path,
    fill: impl FnOnce(&mut fs_err::File) -> io::Result<()>,
) -> io::Result<()> {
    let mut file = fs_err::File::create(path)?;
    fill(&mut file)?;
    set_mode(path, 0o755)?;
    if cfg!(unix) && file.file().lock().is_ok() {
        drop(file);
        fs_err::File::open(path)?.file().lock_shared()?;
    }
    Ok(())
}

/// Makes a symbolic link. Windows trees hold none, so there it is an error.
pub fn symlink(target: &str, link: &Path) -> io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, link);
    #[cfg(not(unix))]
    Err(io::Error::other(format!("Windows cannot hold the link {} -> {target}", link.display())))
}

/// The bytes in all files under `path`, as BOINC counts a slot: links are not followed.
pub fn tree_size(path: &Path) -> u64 {
    sum_over_files(path, |_, metadata| metadata.len())
}

/// The sum of what `size` says of each plain file under `path`.
pub fn sum_over_files(path: &Path, size: fn(&Path, &std::fs::Metadata) -> u64) -> u64 {
    let entries = std::fs::read_dir(path).into_iter().flatten().flatten();
    entries
        .map(|entry| match entry.metadata() {
            Ok(metadata) if metadata.is_dir() => sum_over_files(&entry.path(), size),
            Ok(metadata) if metadata.is_file() => size(&entry.path(), &metadata),
            _ => 0,
        })
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_replacement_keeps_the_old_file_and_no_scratch() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        write_atomic(&path, b"old").unwrap();
        let error = replace_with(&path, |_| Err(io::ErrorKind::StorageFull.into())).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
        assert_eq!(std::fs::read(&path).unwrap(), b"old");
        assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[cfg(unix)]
    #[test]
    fn a_program_starts_though_a_forked_child_had_it_open() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("program");
        let mut holder = None;
        write_program(&path, |file| {
            let inherited = file.file().try_clone()?;
            holder = Some(std::process::Command::new("sleep").arg("1").stdout(inherited).spawn()?);
            file.write_all(b"#!/bin/sh\n")
        })
        .unwrap();
        assert!(std::process::Command::new(&path).status().unwrap().success());
        holder.unwrap().wait().unwrap();
    }
}
