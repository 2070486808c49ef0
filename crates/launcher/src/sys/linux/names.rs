//! Other names for folders whose own would break a script, a list such as `PATH`, or a socket.

use std::fs;
use std::os::fd::IntoRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use boincpack_pack::Digest;

use super::shared_memory::{FOLDER, own_user};
use crate::sys::is_plain_name;

/// A spelling of a folder that a script can use with no quotes. It is written into an install's
/// files and into checkpoints, so it must be the same at each start: a link in the one folder with
/// a plain name that even a confined service may write to.
pub fn plain_name(root: &Path) -> PathBuf {
    if is_plain_name(root) {
        return root.to_owned();
    }
    let link = link_for(root);
    let _ = symlink(root, &link);
    // Another user could change a link of theirs at any time.
    let is_ours = fs::symlink_metadata(&link).is_ok_and(|found| found.uid() == own_user());
    if is_ours && fs::read_link(&link).is_ok_and(|to| to == root) { link } else { root.to_owned() }
}

/// For when no task uses the folder.
pub fn forget_plain_name(root: &Path) {
    if !is_plain_name(root) {
        let _ = fs::remove_file(link_for(root));
    }
}

fn link_for(root: &Path) -> PathBuf {
    let id = Digest::of(root.as_os_str().as_bytes()).short(12);
    format!("{FOLDER}/boincpack-{}-{id}", own_user()).into()
}

/// A spelling of `folder` that this task can use anywhere. One with an awkward name is reached
/// through a handle that stays open.
pub fn usable_path(folder: &Path, _longest: usize) -> PathBuf {
    match (!is_plain_name(folder)).then(|| fs::File::open(folder)) {
        Some(Ok(open)) => format!("/proc/{}/fd/{}", std::process::id(), open.into_raw_fd()).into(),
        _ => folder.to_owned(),
    }
}

/// A socket's path holds 107 bytes, and workers make theirs under the temporary folder. So all but
/// the shallowest slots are reached through our own working directory.
pub fn temporary_folder(slot: &Path, relative: &str) -> PathBuf {
    /// Ray adds 68 bytes.
    const LONGEST: usize = 107 - 68;
    let direct = slot.join(relative);
    let alias = PathBuf::from(format!("/proc/{}/cwd/{relative}", std::process::id()));
    if direct.as_os_str().len() > LONGEST && alias.is_dir() { alias } else { direct }
}
