//! The programs that this machine has.

use std::path::PathBuf;

/// The program of this name in `PATH`.
pub fn find(program: &str) -> Option<PathBuf> {
    let searched = std::env::var_os("PATH")?;
    std::env::split_paths(&searched).map(|folder| folder.join(program)).find(|path| path.is_file())
}

/// Whether `PATH` holds a program of this name.
pub fn is_installed(program: &str) -> bool {
    find(program).is_some()
}
