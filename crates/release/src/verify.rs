//! Checking a release from its files alone.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::server::VERSION_FILE;
use boincpack_boinc::signing::{Md5Hex, PublicKey};
use boincpack_pack::Digest;
use boincpack_support::files::is_executable;
use boincpack_support::progress::Reporter;
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::manifest::{
    self, Cell, FINGERPRINT_FILE, Manifest, PUBLIC_KEY_FILE, SignedWith, signature_path,
};
use crate::{VersionDir, consistency, keys};

/// Checks every hash and signature, and that every file unpacks to the bytes that its pack lists.
/// `trusted` is the key to check against, in place of the release's own copy.
pub fn verify(
    folder: &Path,
    trusted: Option<&PublicKey>,
    reporter: &dyn Reporter,
) -> Result<Manifest> {
    let manifest = Manifest::read(folder)?;
    check_bytes(folder, &manifest, &manifest.cells, reporter)?;
    refuse_other_versions(folder, &manifest)?;
    ensure!(
        manifest.signed_with != SignedWith::Nothing,
        "{} has the right hashes but is not signed; run `sign` on it",
        folder.display()
    );
    let own_key = own_public_key(folder)?;
    let key = trusted.unwrap_or(&own_key);
    for cell in &manifest.cells {
        let place = cell.folder.under(folder);
        reporter
            .step(&format!("Verifying {}", cell.name()), cell.download_size + cell.installed_size);
        signatures(&place, cell, key, reporter)?;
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
    ensure!(
        *key == own_key,
        "{} is not the key that signed the release; sign it again",
        folder.join(PUBLIC_KEY_FILE).display()
    );
    Ok(manifest)
}

/// What every command checks before it uses `cells` of a release: their hashes, what
/// `release.json` says of them, and their signatures if they have any.
pub fn check_cells(
    folder: &Path,
    manifest: &Manifest,
    cells: &[Cell],
    reporter: &dyn Reporter,
) -> Result<()> {
    check_bytes(folder, manifest, cells, reporter)?;
    if manifest.signed_with == SignedWith::Nothing {
        return Ok(());
    }
    let key = own_public_key(folder)?;
    reporter.step("Checking signatures", cells.iter().map(|cell| cell.download_size).sum());
    cells.iter().try_for_each(|cell| signatures(&cell.folder.under(folder), cell, &key, reporter))
}

/// For a command that needs only `release.json`, which may have been kept without the rest.
pub fn check_if_present(folder: &Path, reporter: &dyn Reporter) -> Result<Manifest> {
    let manifest = Manifest::read(folder)?;
    match manifest.cells.iter().any(|cell| cell.folder.under(folder).exists()) {
        true => check_cells(folder, &manifest, &manifest.cells, reporter)?,
        false => refuse_contradictions(folder, consistency::of_release(folder, &manifest)?)?,
    }
    Ok(manifest)
}

/// Checks one app version: as part of its release if it lies in one, or else by its files' names.
pub fn check_version(place: &Path, reporter: &dyn Reporter) -> Result<VersionDir> {
    // A version lies at apps/APP/VERSION/PLATFORM__CLASS.
    let whole_path = std::path::absolute(place)?;
    if let Some(folder) = whole_path.ancestors().nth(4).filter(|folder| Manifest::is_in(folder)) {
        let manifest = Manifest::read(folder)?;
        if let Some(cell) =
            manifest.cells.iter().find(|cell| cell.folder.under(folder) == whole_path)
        {
            check_cells(folder, &manifest, std::slice::from_ref(cell), reporter)?;
            return VersionDir::open(place);
        }
    }
    let version = VersionDir::open(place)?;
    version.files.par_iter().try_for_each(|file| {
        let path = place.join(&file.physical_name);
        let is_whole = file.physical_name.starts_with(&Digest::of_file(&path)?.shipped_name(""));
        ensure!(is_whole, "{} is damaged; copy or build the release again", path.display());
        Ok(())
    })?;
    Ok(version)
}

/// All of [`check_cells`] but the signatures.
pub(crate) fn check_bytes(
    folder: &Path,
    manifest: &Manifest,
    cells: &[Cell],
    reporter: &dyn Reporter,
) -> Result<()> {
    let mut faults = Vec::from_iter(unlisted(folder, manifest, cells)?.iter().map(|path| {
        format!("{} is not part of the release, and BOINC would ship it", path.display())
    }));
    faults.extend(wrong_hashes(folder, manifest, cells, reporter));
    if !faults.is_empty() {
        bail!("the release is damaged; copy or build it again\n  {}", faults.join("\n  "));
    }
    let mut wrong = consistency::of_release(folder, manifest)?;
    for cell in cells {
        wrong.extend(consistency::of_cell(
            manifest,
            cell,
            &VersionDir::open(&cell.folder.under(folder))?,
        ));
    }
    if folder.join(FINGERPRINT_FILE).exists() && !manifest.files.contains_key(FINGERPRINT_FILE) {
        wrong.push("`files`".to_owned());
    }
    refuse_contradictions(folder, wrong)
}

fn refuse_contradictions(folder: &Path, wrong: Vec<String>) -> Result<()> {
    ensure!(
        wrong.is_empty(),
        "{} has been edited or damaged; restore it, or change the recipe and build again. \
         The release's files contradict\n  {}",
        folder.join(manifest::MANIFEST_FILE).display(),
        wrong.join("\n  ")
    );
    Ok(())
}

/// Whoever copies `apps` into a project would ship them too.
fn refuse_other_versions(folder: &Path, manifest: &Manifest) -> Result<()> {
    let apps = folder.join("apps");
    // In a project's record of a release, this is a link to all of the project's apps.
    if apps.is_symlink() {
        return Ok(());
    }
    let own = apps.join(&manifest.app).join(manifest.version.to_string());
    for entry in WalkDir::new(&apps).min_depth(2).max_depth(2) {
        let path = entry?.into_path();
        ensure!(
            path == own || !path.is_dir(),
            "{} is not part of the release, and BOINC would ship it; move it away",
            path.display()
        );
    }
    Ok(())
}

/// What lies in or beside these cells' folders, and is not listed.
fn unlisted(folder: &Path, manifest: &Manifest, cells: &[Cell]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for cell in cells {
        for entry in fs_err::read_dir(cell.folder.under(folder))? {
            let entry = entry?;
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_listed = name == VERSION_FILE
                || cell.files.contains_key(name.strip_suffix(".sig").unwrap_or(&name));
            found.extend((!is_listed && !name.starts_with('.')).then(|| entry.path()));
        }
    }
    let versions = Vec::from_iter(manifest.cells.iter().map(|cell| cell.folder.under(folder)));
    for entry in fs_err::read_dir(versions[0].parent().unwrap_or(folder))? {
        let path = entry?.path();
        found.extend((path.is_dir() && !versions.contains(&path)).then_some(path));
    }
    Ok(found)
}

fn wrong_hashes(
    folder: &Path,
    manifest: &Manifest,
    cells: &[Cell],
    reporter: &dyn Reporter,
) -> Vec<String> {
    let mut expected = Vec::from_iter(
        manifest.files.iter().map(|(path, sha256)| (path.under(folder), *sha256, None)),
    );
    for cell in cells {
        let place = cell.folder.under(folder);
        expected.push((place.join(VERSION_FILE), cell.version_xml, None));
        expected.extend(
            cell.files.iter().map(|(name, file)| (place.join(name), file.sha256, Some(file.size))),
        );
    }
    let sizes = expected.iter().filter_map(|(_, _, size)| *size);
    reporter.step("Checking hashes", sizes.fold(0, u64::saturating_add));
    let faults = expected.par_iter().filter_map(|(path, sha256, size)| {
        let found =
            Digest::of_file(path).and_then(|found| Ok((found, fs_err::metadata(path)?.len())));
        reporter.advance(size.unwrap_or(0));
        let differing = match found {
            Ok((found, _)) if found != *sha256 => "hash",
            Ok((_, len)) if size.is_some_and(|size| size != len) => "size",
            Ok(_) => return None,
            Err(error) => return Some(error.to_string()),
        };
        Some(format!("{} does not have the {differing} that release.json lists", path.display()))
    });
    faults.collect()
}

/// The release's own copy of the key that signed it.
pub fn own_public_key(folder: &Path) -> Result<PublicKey> {
    keys::read_public(&folder.join(PUBLIC_KEY_FILE))
        .context("a client takes only signed files; run `sign` first")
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
