//! Signing the shipped files of a release.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use boincpack_boinc::signing::{Md5Hex, PublicKey};
use boincpack_model::{Manifest, SignedWith};
use boincpack_pack::TreePath;
use boincpack_support::progress::Reporter;
use rayon::prelude::*;

use crate::keys::SigningKey;
use crate::manifest::{
    self, FINGERPRINT_FILE, PUBLIC_KEY_FILE, own_path, read_manifest, write_manifest,
};
use crate::replacement::{Moves, Replacement};
use crate::{project_files, verify};

const NO_KEY: &str = "there is no key; give --key, or put the key's text in BOINCPACK_KEY";

/// What a project already has.
pub struct Published {
    /// The project's public key.
    pub key: PublicKey,
    /// By the signed file's name.
    pub signatures: BTreeMap<String, String>,
}

/// Takes a published signature where there is one, and the key for the rest.
pub struct Signer<'a> {
    /// The private key, if one was given.
    pub key: Option<&'a SigningKey>,
    /// The project's signatures, if they are to be reused.
    pub published: Option<&'a Published>,
}

impl Signer<'_> {
    /// Signs a finished release, with no recipe, cache or network. A file that is not as it was
    /// built is never signed.
    pub fn sign(&self, folder: &Path, reporter: &dyn Reporter) -> Result<Manifest> {
        // Says so if this is no release, before anything is made in it.
        read_manifest(folder)?;
        let replacement = Replacement::begin(folder)?.with_context(|| {
            format!("another command is writing to {}; wait for it", folder.display())
        })?;
        let mut manifest = read_manifest(folder)?;
        let staging = replacement.staging();
        verify::check_bytes(folder, &manifest, &manifest.cells, reporter)?;
        let mut placed = self.write(folder, &staging, &mut manifest, &BTreeMap::new(), reporter)?;
        write_manifest(&staging, &manifest)?;
        placed.push(own_path(manifest::MANIFEST_FILE));
        replacement.commit(&Moves { removed: Vec::new(), placed })?;
        Ok(manifest)
    }

    /// Signs a release that is being put together in `folder`, and has no `release.json` yet.
    /// The files that `known` has the MD5 of, by name, are not read.
    pub fn sign_staged(
        &self,
        folder: &Path,
        manifest: &mut Manifest,
        known: &BTreeMap<String, Md5Hex>,
        reporter: &dyn Reporter,
    ) -> Result<()> {
        self.write(folder, folder, manifest, known, reporter).map(drop)
    }

    /// Writes the signatures of the release in `folder`, and the public key, at their paths under
    /// `to`. Gives those paths.
    fn write(
        &self,
        folder: &Path,
        to: &Path,
        manifest: &mut Manifest,
        known: &BTreeMap<String, Md5Hex>,
        reporter: &dyn Reporter,
    ) -> Result<Vec<TreePath>> {
        let trusted = self.published.map(|published| published.key.clone());
        let public = self.key.map(|key| key.key.public()).or(trusted.clone()).context(NO_KEY)?;
        ensure!(
            trusted.is_none_or(|trusted| trusted == public),
            "this is not the project's key; sign with that one"
        );
        // Cells share files, and a name stands for one content.
        let mut copies: BTreeMap<(&str, u64), Vec<&TreePath>> = BTreeMap::new();
        for cell in &manifest.cells {
            for (name, file) in &cell.files {
                copies.entry((name, file.size)).or_default().push(&cell.folder);
            }
        }
        reporter.step("Signing", copies.keys().map(|(_, size)| size).sum());
        let signed = copies.par_iter().map(|((name, size), cells)| {
            let md5 = match known.get(*name) {
                Some(md5) => md5.clone(),
                None => Md5Hex::of_reader(fs_err::File::open(cells[0].under(folder).join(name))?)?,
            };
            reporter.advance(*size);
            let paths = Vec::from_iter(cells.iter().map(|cell| format!("{cell}/{name}.sig")));
            let published = self.published.and_then(|published| published.signatures.get(*name));
            Ok(match published.filter(|signature| public.accepts(&md5, signature)) {
                Some(signature) => (paths, signature.clone(), true),
                None => {
                    let key = self
                        .key
                        .with_context(|| format!("{name} is new to the project, and {NO_KEY}"))?;
                    (paths, key.key.sign(&md5)?, false)
                }
            })
        });
        let signed: Vec<_> = signed.collect::<Result<_>>()?;
        let mut written = vec![own_path(PUBLIC_KEY_FILE)];
        for (paths, signature, _) in &signed {
            for path in paths {
                let path = TreePath::new(path).map_err(anyhow::Error::msg)?;
                fs_err::create_dir_all(to.join(path.parent().unwrap_or_default()))?;
                fs_err::write(path.under(to), signature)?;
                written.push(path);
            }
        }
        if self.published.is_some() {
            let reused = signed.iter().filter(|(_, _, is_reused)| *is_reused).count();
            reporter
                .note(&format!("{reused} of {} signatures are the published ones.", signed.len()));
        }
        fs_err::write(to.join(PUBLIC_KEY_FILE), public.to_text())?;
        manifest.signed_with = self.key.map_or(SignedWith::ProjectKey, |key| key.kind);
        if manifest.files.contains_key(FINGERPRINT_FILE) {
            project_files::write_fingerprint(to, manifest)?;
            written.push(own_path(FINGERPRINT_FILE));
        }
        Ok(written)
    }
}
