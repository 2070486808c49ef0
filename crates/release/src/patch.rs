//! Applying the CUDA DLL patch: to a tree on its way into packs, or to files in place.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use boincpack_binaries::cuda_patch;
use boincpack_environment::Tree;
use boincpack_environment::recipe::PatchDlls;
use boincpack_pack::Digest;
use boincpack_pack::write::{Content, Edits, Input};
use boincpack_support::files::replace_with;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Patched {
    pub path: String,
    pub original_sha256: Digest,
    pub patched_sha256: Digest,
}

fn plan(file: impl io::Read + io::Seek) -> Result<Option<Edits>> {
    Ok(cuda_patch::plan(file)?.map(|patch| Edits { writes: patch.writes, len: patch.len }))
}

/// The edits are laid over the cached bytes as they are read, so the cache never changes.
pub(crate) fn tree(tree: &mut Tree, when: PatchDlls) -> Result<Vec<Patched>> {
    let mut patched = Vec::new();
    for (path, node) in &mut tree.nodes {
        let Input::File(file) = &mut node.input else {
            continue;
        };
        if when == PatchDlls::Off || !cuda_patch::is_candidate(path.file_name()) {
            continue;
        }
        let edits = plan(file.content.open()?);
        if !matches!(edits, Ok(None)) {
            // The result gets a hash of its own, behind which damage to the original would hide.
            file.content.check()?;
        }
        let Some(edits) = edits.with_context(|| {
            format!("cannot patch {path} of {}; exclude or replace it", node.owner)
        })?
        else {
            continue;
        };
        let result = file.content.edited(edits.clone())?;
        patched.push(Patched {
            path: path.to_string(),
            original_sha256: file.content.sha256,
            patched_sha256: result.sha256,
        });
        match when {
            PatchDlls::Host => file.host_edits = Some((edits, result.sha256)),
            _ => file.content = result,
        }
    }
    Ok(patched)
}

/// Patches each file that needs it, at or under `paths`, and goes on past those that fail.
pub fn in_place(paths: &[PathBuf]) -> Vec<Result<Patched>> {
    let entries = paths.iter().flat_map(|path| WalkDir::new(path).sort_by_file_name());
    let outcomes = entries.map(|entry| {
        let entry = entry?;
        let path = entry.path();
        // A file named outright is patched whatever it is called, and through a link.
        let is_wanted = match entry.depth() {
            0 => path.is_file(),
            _ => {
                entry.file_type().is_file()
                    && cuda_patch::is_candidate(&entry.file_name().to_string_lossy())
            }
        };
        match is_wanted {
            true => one_file(path)
                .with_context(|| format!("cannot patch {}, which is unchanged", path.display())),
            false => Ok(None),
        }
    });
    outcomes.filter_map(Result::transpose).collect()
}

/// A new file takes the old one's name, so a package cache that hard-links it keeps the original.
fn one_file(named: &Path) -> Result<Option<Patched>> {
    let path = fs_err::canonicalize(named)?;
    let Some(edits) = plan(fs_err::File::open(&path)?)? else {
        return Ok(None);
    };
    let original = Content::of_file(&path)?;
    let result = original.edited(edits)?;
    let permissions = fs_err::metadata(&path)?.permissions();
    replace_with(&path, |file| {
        io::copy(&mut io::BufReader::with_capacity(1 << 20, result.open()?), file)?;
        file.set_permissions(permissions)?;
        file.sync_all()
    })?;
    Ok(Some(Patched {
        path: named.display().to_string(),
        original_sha256: original.sha256,
        patched_sha256: result.sha256,
    }))
}
