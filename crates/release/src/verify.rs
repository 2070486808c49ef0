//! Checking a release from its files alone.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::server::VERSION_FILE;
use boincpack_boinc::signing::{Md5Hex, PublicKey};
use boincpack_pack::Digest;
use boincpack_support::files::is_executable;
use boincpack_support::progress::{Reporter, Silent};
use rayon::prelude::*;

use crate::manifest::{Cell, Manifest, PUBLIC_KEY_FILE, SignedWith};
use crate::signing::signature_path;
use crate::{VersionDir, keys};

/// Checks every hash and signature, and that every file unpacks to the bytes that its pack lists.
/// `trusted` is the key to check against, in place of the release's own copy.
pub fn verify(
    folder: &Path,
    trusted: Option<&PublicKey>,
    reporter: &dyn Reporter,
) -> Result<Manifest> {
    let manifest = Manifest::read(folder)?;
    hashes(folder, &manifest, reporter)?;
    ensure!(
        manifest.signed_with != SignedWith::Nothing,
        "{} has the right hashes but is not signed; run `sign` on it",
        folder.display()
    );
    let key = trusted.cloned().map_or_else(|| own_public_key(folder), Ok)?;
    for cell in &manifest.cells {
        let place = cell.folder.under(folder);
        reporter
            .step(&format!("Verifying {}", cell.name()), cell.download_size + cell.installed_size);
        signatures(&place, cell, &key, reporter)?;
        let version = VersionDir::open(&place)?;
        for file in version.programs() {
            let is_marked = cfg!(windows) || is_executable(&fs_err::metadata(&file)?);
            ensure!(
                is_marked,
                "{} has lost its execute bit, which BOINC passes on; restore it with chmod +x",
                file.display()
            );
        }
        version.check_contents(reporter)?;
    }
    Ok(manifest)
}

/// Every listed file has its hash, and no version holds a file that BOINC would ship unlisted.
pub(crate) fn hashes(folder: &Path, manifest: &Manifest, reporter: &dyn Reporter) -> Result<()> {
    let mut expected: Vec<_> =
        manifest.files.iter().map(|(path, sha256)| (path.under(folder), *sha256, 0)).collect();
    let mut faults = Vec::new();
    for cell in &manifest.cells {
        let place = cell.folder.under(folder);
        expected.push((place.join(VERSION_FILE), cell.version_xml, 0));
        expected.extend(
            cell.files.iter().map(|(name, file)| (place.join(name), file.sha256, file.size)),
        );
        for entry in fs_err::read_dir(&place)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            let is_listed =
                name == VERSION_FILE || cell.files.contains_key(name.trim_end_matches(".sig"));
            if !is_listed && !name.starts_with('.') {
                faults.push(unlisted(&place.join(name)));
            }
        }
    }
    let versions: Vec<_> = manifest.cells.iter().map(|cell| cell.folder.under(folder)).collect();
    for entry in versions
        .first()
        .and_then(|first| first.parent())
        .map(fs_err::read_dir)
        .transpose()?
        .into_iter()
        .flatten()
    {
        let path = entry?.path();
        if path.is_dir() && !versions.contains(&path) {
            faults.push(unlisted(&path));
        }
    }
    reporter.step("Checking hashes", expected.iter().map(|(_, _, size)| size).sum());
    faults.par_extend(expected.par_iter().filter_map(|(path, sha256, size)| {
        let found = Digest::of_file(path);
        reporter.advance(*size);
        match found {
            Ok(found) if found == *sha256 => None,
            Ok(_) => {
                Some(format!("{} does not have the hash that release.json lists", path.display()))
            }
            Err(error) => Some(error.to_string()),
        }
    }));
    if !faults.is_empty() {
        bail!("the release is damaged; copy or build it again\n  {}", faults.join("\n  "));
    }
    Ok(())
}

fn unlisted(path: &Path) -> String {
    format!("{} is not part of the release, and BOINC would ship it", path.display())
}

/// The release's own copy of the key that signed it.
pub fn own_public_key(folder: &Path) -> Result<PublicKey> {
    keys::read_public(&folder.join(PUBLIC_KEY_FILE))
        .context("a client takes only signed files; run `sign` first")
}

/// Checks one cell as a client does, against the release's own public key.
pub fn verify_signatures(folder: &Path, cell: &Cell) -> Result<()> {
    signatures(&cell.folder.under(folder), cell, &own_public_key(folder)?, &Silent)
}

fn signatures(place: &Path, cell: &Cell, key: &PublicKey, reporter: &dyn Reporter) -> Result<()> {
    cell.files.par_iter().try_for_each(|(name, file)| {
        let (path, advice) = (place.join(name), "sign the release again");
        let signature = fs_err::read(signature_path(&path)).context(advice)?;
        let is_accepted = key.accepts(
            &Md5Hex::of_reader(fs_err::File::open(&path)?)?,
            &String::from_utf8_lossy(&signature),
        );
        reporter.advance(file.size);
        ensure!(
            is_accepted,
            "{} is not this key's signature of that file; {advice}",
            signature_path(&path).display()
        );
        Ok(())
    })
}
