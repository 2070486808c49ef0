//! A release's `release.json`, and the names of the files beside it.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use boincpack_boinc::server::VERSION_FILE;
use boincpack_model::Manifest;
use boincpack_pack::{Digest, TreePath};
use boincpack_support::decoding::read_text;
use boincpack_support::files::write_atomic;

use crate::replacement::Replacement;

/// The manifest's name in a release's folder.
pub const MANIFEST_FILE: &str = "release.json";
/// The name of the key that the signatures are checked with.
pub const PUBLIC_KEY_FILE: &str = "code_sign_public";
/// Holds the hash of what `release.json` said when it was made. Earlier releases have none.
pub const FINGERPRINT_FILE: &str = "release.fingerprint";

/// One of the names that we give to a release's files.
pub(crate) fn own_path(name: &str) -> TreePath {
    TreePath::new(name).expect("our own names are plain")
}

/// Where a shipped file's signature lies.
pub(crate) fn signature_path(file: &Path) -> PathBuf {
    file.with_added_extension("sig")
}

/// Covers all of a manifest but the entry for this hash itself.
pub(crate) fn fingerprint(mut manifest: serde_json::Value) -> String {
    if let Some(files) = manifest.get_mut("files").and_then(|files| files.as_object_mut()) {
        files.remove(FINGERPRINT_FILE);
    }
    manifest.sort_all_objects();
    format!("{}\n", Digest::of_json(&manifest))
}

/// Whether `folder` holds a release.
pub fn is_release(folder: &Path) -> bool {
    folder.join(MANIFEST_FILE).is_file() || Replacement::is_pending(folder)
}

/// Reads the manifest of the release in `folder`, once any interrupted write there is finished.
/// Each file that it lists can then be opened without waiting.
pub fn read_manifest(folder: &Path) -> Result<Manifest> {
    let manifest = read_alone(folder)?;
    let mut paths = Vec::from_iter(manifest.files.keys().map(|path| path.under(folder)));
    paths.extend([PUBLIC_KEY_FILE, FINGERPRINT_FILE].map(|name| folder.join(name)));
    for cell in &manifest.cells {
        let place = cell.folder.under(folder);
        let shipped = cell.files.keys().map(|name| place.join(name));
        paths.extend(shipped.flat_map(|path| [signature_path(&path), path]));
        paths.push(place.join(VERSION_FILE));
    }
    paths.iter().try_for_each(|path| ensure_plain(path)).map(|()| manifest)
}

/// Like [`read_manifest`], whatever has become of the other files.
pub(crate) fn read_alone(folder: &Path) -> Result<Manifest> {
    Replacement::recover(folder)?;
    let path = folder.join(MANIFEST_FILE);
    ensure!(
        is_release(folder),
        "{} holds no {MANIFEST_FILE}; name the output folder of `release`",
        folder.display()
    );
    Manifest::parse(&path.display().to_string(), &read_text(&path)?)
}

/// Writes it into `folder`.
pub fn write_manifest(folder: &Path, manifest: &Manifest) -> Result<()> {
    let json = serde_json::to_string_pretty(manifest)? + "\n";
    Ok(write_atomic(&folder.join(MANIFEST_FILE), json.as_bytes())?)
}

/// Opening a pipe would wait for ever. What is missing fails at once when it is opened.
pub(crate) fn ensure_plain(path: &Path) -> Result<()> {
    ensure!(
        path.metadata().ok().is_none_or(|found| found.is_file()),
        "{} is not a plain file, so the release is damaged; copy or build it again",
        path.display()
    );
    Ok(())
}
