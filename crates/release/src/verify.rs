//! Checking a release from its files alone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::server::VERSION_FILE;
use boincpack_boinc::signing::{Md5Hex, PublicKey};
use boincpack_model::{Cell, Manifest, SignedWith};
use boincpack_pack::{Audit, Contents, Digest, Pack, SplitFiles};
use boincpack_support::decoding::read_limited;
use boincpack_support::files::is_executable;
use boincpack_support::progress::Reporter;
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::manifest::{
    self, FINGERPRINT_FILE, PUBLIC_KEY_FILE, is_release, read_manifest, signature_path,
};
use crate::shared_files::FileIdentity;
use crate::{VersionDir, consistency, keys};

/// Checks every hash and signature, and that every pack unpacks to the bytes that it lists.
/// `trusted` is the key to check against, in place of the release's own copy.
pub fn verify(
    folder: &Path,
    trusted: Option<&PublicKey>,
    split_files: SplitFiles,
    reporter: &dyn Reporter,
) -> Result<Manifest> {
    let manifest = read_manifest(folder)?;
    check_bytes(folder, &manifest, &manifest.cells, reporter)?;
    refuse_other_versions(folder, &manifest)?;
    ensure!(
        manifest.signed_with != SignedWith::Nothing,
        "{} has the right hashes but is not signed; run `sign` on it",
        folder.display()
    );
    let own_key = own_public_key(folder)?;
    let key = trusted.unwrap_or(&own_key);
    check_signatures(folder, &manifest.cells, key, reporter)?;
    let versions = manifest.cells.iter().map(|cell| VersionDir::open(&cell.folder.under(folder)));
    let versions: Vec<VersionDir> = versions.collect::<Result<_>>()?;
    for file in versions.iter().flat_map(VersionDir::programs) {
        ensure!(
            cfg!(windows) || is_executable(&fs_err::metadata(&file)?),
            "{} has lost its execute bit, which BOINC passes on; restore it with chmod +x",
            file.display()
        );
    }
    check_contents(&versions, split_files, reporter)?;
    ensure!(
        *key == own_key,
        "{} is not the key that signed the release; sign it again",
        folder.join(PUBLIC_KEY_FILE).display()
    );
    Ok(manifest)
}

/// Decodes each pack once. Its copies are known by now to have the same bytes.
fn check_contents(
    versions: &[VersionDir],
    split_files: SplitFiles,
    reporter: &dyn Reporter,
) -> Result<()> {
    let mut trees = Vec::new();
    let mut distinct = BTreeMap::new();
    for VersionDir { folder, index, .. } in versions {
        for tree in index.trees.values() {
            trees.push((tree, index.os));
            for pack in &tree.packs {
                distinct.entry(Digest::of_json(pack)).or_insert((pack, folder));
            }
        }
    }
    let packs = distinct
        .into_par_iter()
        .map(|(id, (pack, folder))| Ok((id, Pack::open(pack, folder.join(pack.file_name()))?)));
    let packs: BTreeMap<Digest, Arc<Pack>> = packs.collect::<Result<_>>()?;
    let opened = trees.into_par_iter().map(|(tree, os)| {
        let own = tree.packs.iter().map(|pack| packs[&Digest::of_json(pack)].clone());
        Ok((tree, Contents::of_packs(own.collect(), os)?))
    });
    let opened: Vec<_> = opened.collect::<Result<_>>()?;
    let mut audit = Audit::default();
    opened.iter().for_each(|(tree, contents)| audit.add(tree, contents));
    reporter.step("Checking the files within the packs", audit.size());
    Ok(audit.run(split_files, &|bytes| reporter.advance(bytes))?)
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
    check_signatures(folder, cells, &own_public_key(folder)?, reporter)
}

/// For a command that needs only `release.json`, which may have been kept without the rest.
pub fn check_if_present(folder: &Path, reporter: &dyn Reporter) -> Result<Manifest> {
    let manifest = read_manifest(folder)?;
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
    if let Some(folder) = whole_path.ancestors().nth(4).filter(|folder| is_release(folder)) {
        let manifest = read_manifest(folder)?;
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
    let listed = |path, sha256, size| ListedHash { path, sha256, size };
    let mut expected = Vec::from_iter(
        manifest.files.iter().map(|(path, sha256)| listed(path.under(folder), *sha256, None)),
    );
    for cell in cells {
        let place = cell.folder.under(folder);
        expected.push(listed(place.join(VERSION_FILE), cell.version_xml, None));
        let files = cell.files.iter();
        expected.extend(
            files.map(|(name, file)| listed(place.join(name), file.sha256, Some(file.size))),
        );
    }
    // Cells share most of their files through hard links, and such a file is read once.
    let mut by_file: BTreeMap<FileIdentity, Vec<&ListedHash>> = BTreeMap::new();
    for listed in &expected {
        by_file.entry(FileIdentity::of(&listed.path)).or_default().push(listed);
    }
    let size_of = |names: &[&ListedHash]| names[0].size.unwrap_or(0);
    let files = largest_first(by_file.into_values(), |names| size_of(names));
    let sizes = files.iter().map(|names| size_of(names));
    reporter.step("Checking hashes", sizes.fold(0, u64::saturating_add));
    let faults = files.into_iter().par_bridge().flat_map_iter(|names| {
        let path = &names[0].path;
        let found = fs_err::metadata(path).and_then(|found| {
            // A file that is larger than listed may be larger by any amount.
            let is_too_large =
                names.iter().all(|name| name.size.is_some_and(|size| found.len() > size));
            Ok(((!is_too_large).then(|| Digest::of_file(path)).transpose()?, found.len()))
        });
        reporter.advance(size_of(&names));
        names.into_iter().filter_map(move |listed| match &found {
            Ok((sha256, size)) => listed.fault(*sha256, *size),
            Err(error) => Some(error.to_string()),
        })
    });
    let mut faults: Vec<String> = faults.collect();
    faults.sort();
    faults
}

/// What `release.json` says of one path.
struct ListedHash {
    path: PathBuf,
    sha256: Digest,
    size: Option<u64>,
}

impl ListedHash {
    fn fault(&self, sha256: Option<Digest>, size: u64) -> Option<String> {
        let differing = match self.size {
            _ if sha256.is_some_and(|found| found != self.sha256) => "hash",
            Some(listed) if listed != size => "size",
            _ => return None,
        };
        let path = self.path.display();
        Some(format!("{path} does not have the {differing} that release.json lists"))
    }
}

/// The order in which threads end together.
fn largest_first<T>(items: impl Iterator<Item = T>, size: impl Fn(&T) -> u64) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort_by_key(|item| std::cmp::Reverse(size(item)));
    items
}

/// The release's own copy of the key that signed it.
pub fn own_public_key(folder: &Path) -> Result<PublicKey> {
    let path = folder.join(PUBLIC_KEY_FILE);
    ensure!(
        path.symlink_metadata().is_ok(),
        "{} is not signed, and a client takes only signed files; run `sign` first",
        folder.display()
    );
    keys::read_public(&path).context("sign the release again")
}

/// For cells whose hashes have been checked, so that files with one hash are the same.
fn check_signatures(
    folder: &Path,
    cells: &[Cell],
    key: &PublicKey,
    reporter: &dyn Reporter,
) -> Result<()> {
    let mut copies: BTreeMap<(Digest, u64), Vec<PathBuf>> = BTreeMap::new();
    for cell in cells {
        for (name, file) in &cell.files {
            let path = cell.folder.under(folder).join(name);
            copies.entry((file.sha256, file.size)).or_default().push(path);
        }
    }
    reporter.step("Checking signatures", copies.keys().map(|(_, size)| size).sum());
    let files = largest_first(copies.into_iter(), |((_, size), _)| *size);
    files.into_iter().par_bridge().try_for_each(|((_, size), paths)| {
        let md5 = Md5Hex::of_reader(fs_err::File::open(&paths[0])?)?;
        reporter.advance(size);
        let advice = "sign the release again";
        let mut accepted = None;
        for path in paths.iter().map(|path| signature_path(path)) {
            let signature = read_limited(&path).context(advice)?;
            ensure!(
                accepted.as_ref() == Some(&signature)
                    || key.accepts(&md5, &String::from_utf8_lossy(&signature)),
                "{} is not this key's signature of that file; {advice}",
                path.display()
            );
            accepted = Some(signature);
        }
        Ok(())
    })
}
