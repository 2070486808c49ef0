//! The output folder, which holds one whole release. Files that are not ours are never touched.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boincpack_boinc::server::PLAN_CLASS_FILE;
use boincpack_model::{Manifest, SignedWith};
use boincpack_pack::TreePath;

use crate::manifest::{self, PUBLIC_KEY_FILE, own_path, write_manifest};
use crate::replacement::{Moves, Replacement};

/// An output folder that no other command is writing to.
pub struct Output {
    replacement: Replacement,
    /// After `replacement`, so that it is dropped once the staging folder has gone.
    folder: OutputFolder,
    /// What the release that is there now consists of.
    earlier: BTreeSet<TreePath>,
}

/// If we made it, it goes again unless it holds something.
struct OutputFolder {
    path: PathBuf,
    is_new: bool,
}

fn parts(manifest: &Manifest) -> BTreeSet<TreePath> {
    let listed = manifest.files.keys().chain(manifest.cells.iter().map(|cell| &cell.folder));
    let key = (manifest.signed_with != SignedWith::Nothing).then(|| own_path(PUBLIC_KEY_FILE));
    listed.cloned().chain(key).collect()
}

impl Output {
    /// Takes the folder, and makes it if need be. Nothing in it changes until [`Self::commit`].
    pub fn open(path: &Path) -> Result<Self> {
        let folder = OutputFolder { path: path.to_owned(), is_new: !path.exists() };
        fs_err::create_dir_all(path)?;
        let replacement = Replacement::begin(path)?.with_context(|| {
            format!(
                "another release is writing to {}; wait for it, or give another --out",
                path.display()
            )
        })?;
        let earlier = match path.join(manifest::MANIFEST_FILE).exists() {
            true => parts(&manifest::read_alone(path).context(
                "cannot replace the release that is there; remove it, or give another --out",
            )?),
            false => BTreeSet::new(),
        };
        let output = Self { replacement, folder, earlier };
        output.ensure_ours(&own_path(PLAN_CLASS_FILE))?;
        Ok(output)
    }

    /// Where the new release is put together.
    pub fn staging(&self) -> PathBuf {
        self.replacement.staging()
    }

    /// Where the release that is there now has a shipped file of this name, if it has one.
    pub fn earlier_file(&self, name: &str) -> Option<PathBuf> {
        let mut places = self.earlier.iter().map(|part| part.under(&self.folder.path).join(name));
        places.find(|path| path.is_file())
    }

    fn ensure_ours(&self, part: &TreePath) -> Result<()> {
        let path = part.under(&self.folder.path);
        ensure!(
            !path.exists() || self.earlier.contains(part),
            "{} is not from an earlier release, and would be overwritten; give another --out",
            path.display()
        );
        Ok(())
    }

    /// Replaces the earlier release with the one in the staging folder.
    pub fn commit(self, manifest: &Manifest) -> Result<()> {
        let new = parts(manifest);
        new.iter().try_for_each(|part| self.ensure_ours(part))?;
        write_manifest(&self.staging(), manifest)?;
        self.replacement.commit(&Moves {
            removed: self.earlier.difference(&new).cloned().collect(),
            placed: new.into_iter().chain([own_path(manifest::MANIFEST_FILE)]).collect(),
        })
    }
}

impl Drop for OutputFolder {
    fn drop(&mut self) {
        if self.is_new {
            let _ = std::fs::remove_dir(&self.path);
        }
    }
}
