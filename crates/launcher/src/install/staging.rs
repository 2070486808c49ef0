//! Writing a file aside, and then giving it its name.

use std::fs;
use std::path::{Path, PathBuf};

use boincpack_support::files::{attempt, unless_missing};

use crate::Error;

pub fn staged_name(staging: &Path) -> PathBuf {
    boincpack_support::files::scratch_beside(&staging.join("file"))
}

/// Gives `staged` the name `path` in one step. What was there is never written to.
pub fn swap_in(staged: &Path, path: &Path) -> Result<(), Error> {
    if fs::rename(staged, path).is_err() {
        // Windows will not replace a DLL that is in use, but lets it be moved.
        let aside = staged.with_extension("old");
        unless_missing(attempt("move", path, || fs::rename(path, &aside)))?;
        attempt("replace", path, || fs::rename(staged, path))?;
    }
    Ok(())
}
