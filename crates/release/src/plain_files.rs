//! Refusing whatever lies in the place of a release's file and is none. Opening a pipe would wait
//! for ever, and reading a device need never end.

use std::path::Path;

use anyhow::{Result, ensure};
use boincpack_boinc::server::VERSION_FILE;

use crate::manifest::{FINGERPRINT_FILE, Manifest, PUBLIC_KEY_FILE, signature_path};

/// What is missing, or cannot be reached, fails at once when it is opened.
pub fn check(path: &Path) -> Result<()> {
    ensure!(
        path.metadata().ok().is_none_or(|found| found.is_file()),
        "{} is not a plain file, so the release is damaged; copy or build it again",
        path.display()
    );
    Ok(())
}

/// Checks each file that a command may open in the release.
pub fn check_release(folder: &Path, manifest: &Manifest) -> Result<()> {
    let mut paths = Vec::from_iter(manifest.files.keys().map(|path| path.under(folder)));
    paths.extend([PUBLIC_KEY_FILE, FINGERPRINT_FILE].map(|name| folder.join(name)));
    for cell in &manifest.cells {
        let place = cell.folder.under(folder);
        let shipped = cell.files.keys().map(|name| place.join(name));
        paths.extend(shipped.flat_map(|path| [signature_path(&path), path]));
        paths.push(place.join(VERSION_FILE));
    }
    paths.iter().try_for_each(|path| check(path))
}
