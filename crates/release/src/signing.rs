//! Signing the shipped files of a release.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_boinc::signing::Md5Hex;
use boincpack_support::files::write_atomic;
use boincpack_support::progress::Reporter;
use rayon::prelude::*;

use crate::keys::SigningKey;
use crate::manifest::{Manifest, PUBLIC_KEY_FILE};
use crate::verify;

/// Signs a finished release, with no recipe, cache or network. A file that is not as it was built
/// is never signed.
pub fn sign(folder: &Path, key: &SigningKey, reporter: &dyn Reporter) -> Result<Manifest> {
    let mut manifest = Manifest::read(folder)?;
    verify::hashes(folder, &manifest, reporter)?;
    write_signatures(folder, &mut manifest, key, reporter)?;
    manifest.write(folder)?;
    Ok(manifest)
}

pub fn signature_path(file: &Path) -> PathBuf {
    file.with_added_extension("sig")
}

pub fn write_signatures(
    folder: &Path,
    manifest: &mut Manifest,
    key: &SigningKey,
    reporter: &dyn Reporter,
) -> Result<()> {
    // Cells share files, and a name stands for one content.
    let mut copies: BTreeMap<(&str, u64), Vec<PathBuf>> = BTreeMap::new();
    for cell in &manifest.cells {
        for (name, file) in &cell.files {
            copies.entry((name, file.size)).or_default().push(cell.folder.under(folder).join(name));
        }
    }
    reporter.step("Signing", copies.keys().map(|(_, size)| size).sum());
    copies.par_iter().try_for_each(|((_, size), paths)| -> Result<()> {
        let signature = key.key.sign(&Md5Hex::of_reader(fs_err::File::open(&paths[0])?)?)?;
        reporter.advance(*size);
        Ok(paths
            .iter()
            .try_for_each(|path| write_atomic(&signature_path(path), signature.as_bytes()))?)
    })?;
    write_atomic(&folder.join(PUBLIC_KEY_FILE), key.key.public().to_text().as_bytes())?;
    manifest.signed_with = key.kind;
    Ok(())
}
