//! Opening only plain files, as opening or reading a pipe or a device may never end.

use std::io::Read;
use std::path::Path;
use std::{fs, io};

/// Fails if something other than a plain file lies at `path`. Links are followed.
pub fn ensure_unless_missing(path: &Path) -> io::Result<()> {
    match fs::metadata(path) {
        Ok(found) if !found.is_file() => {
            Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a plain file; remove it"))
        }
        _ => Ok(()),
    }
}

pub fn open_with(options: &fs::OpenOptions, path: &Path) -> io::Result<fs::File> {
    ensure_unless_missing(path)?;
    options.open(path)
}

pub fn open(path: &Path) -> io::Result<fs::File> {
    open_with(fs::File::options().read(true), path)
}

/// Creates the file if need be.
pub fn open_to_append(path: &Path) -> io::Result<fs::File> {
    open_with(fs::File::options().append(true).create(true), path)
}

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes).map(|_| bytes)
}

pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    ensure_unless_missing(path)?;
    fs::write(path, bytes)
}
