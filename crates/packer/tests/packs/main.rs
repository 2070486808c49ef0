//! Packs written by the writer, or forged, and installed by the launcher's code.
#![cfg(unix)]

mod forged;
mod round_trip;

use std::path::Path;

use boincpack_launcher::Error;
use boincpack_launcher::install::{Depth, Install, Unwatched};
use boincpack_pack::{Audit, Contents, PackError, SplitFiles, TreeRef};
use boincpack_target::Os;

/// Installs the packs in `folder` at `folder/deep/root`, and gives how often they have been repaired.
fn install(folder: &Path, tree: &TreeRef, os: Os, depth: Depth) -> Result<u64, Error> {
    let locate = |name: &str| folder.join(name);
    let root = folder.join("deep/root");
    let state = folder.join("state");
    let ready = Install { root, state, tree, os, locate: &locate, donors: Vec::new() }
        .ensure(depth, &Unwatched)?;
    ready.flush.wait()?;
    Ok(ready.repairs.all)
}

fn audit(folder: &Path, tree: &TreeRef, split_files: SplitFiles) -> Result<(), PackError> {
    let contents = Contents::open(tree, Os::Linux, &|name| folder.join(name))?;
    let mut audit = Audit::default();
    audit.add(tree, &contents);
    audit.run(split_files, &|_| {})
}

/// In memory where there is such a place, as each install ends by flushing its file system.
fn scratch() -> tempfile::TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}
