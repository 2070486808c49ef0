//! The `patch` command: the DLL patch, made to files that are not part of any release.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use boincpack_binaries::{Binary, cuda_patch};
use boincpack_model::Patched;
use boincpack_support::files::replace_with;
use boincpack_tree::Content;
use walkdir::WalkDir;

use crate::dll_patch::edit_for;

/// Patches each file that needs it, at or under `paths`, and goes on past those that fail.
pub fn patch_in_place(paths: &[PathBuf]) -> Vec<Result<Patched>> {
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
            true => patch_file(path)
                .with_context(|| format!("cannot patch {}, which is unchanged", path.display())),
            false => Ok(None),
        }
    });
    outcomes.filter_map(Result::transpose).collect()
}

/// A new file takes the old one's name, so a package cache that hard-links it keeps the original.
fn patch_file(named: &Path) -> Result<Option<Patched>> {
    let path = fs_err::canonicalize(named)?;
    let binary = Binary::read(fs_err::File::open(&path)?)?;
    let Some(headers) = binary.map_or(Ok(None), |binary| binary.dll_patch)? else {
        return Ok(None);
    };
    let original = Content::of_file(&path)?;
    let result = Content::edited(std::slice::from_ref(&original), edit_for(headers, &original)?)?;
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
