//! What is to be installed, and what that needs from the program around it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use boincpack_pack::TreeRef;
use boincpack_target::Os;

pub const POLL: Duration = Duration::from_millis(100);

/// What an install needs from the program around it.
pub trait InstallHost: Sync {
    /// Is told how far the install is, from 0 to 1.
    fn progress(&self, _fraction: f64) {}
    /// Takes a line for the log.
    fn log(&self, _message: &str) {}
    /// Blocks while the task is suspended.
    fn wait_while_suspended(&self) {}
    /// How many more bytes the volunteer allows, given the disk's size and free space.
    fn allowance(&self, _total: u64, _free: u64) -> Option<u64> {
        None
    }
    /// The spelling of the install's folder that is written into its files.
    fn name_of(&self, root: &Path) -> PathBuf {
        root.to_owned()
    }
    /// Whether the recipe lets tasks write at this path of the tree.
    fn may_write(&self, _path: &str) -> bool {
        false
    }
    /// Hears of each path of the tree that was changed, added or missing, or that is a folder in
    /// which a file has come and gone.
    fn note_change(&self, _path: &str) {}
}

/// For an install that nobody follows.
pub struct Unwatched;

impl InstallHost for Unwatched {}

/// How closely an existing install is checked.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Nothing has been added or lost, and each file whose times have changed has its hash.
    Quick,
    /// Every file has its hash.
    Full,
}

/// A tree of packs, and where it is to stand.
pub struct Install<'a> {
    /// The folder that it is installed into.
    pub root: PathBuf,
    /// A folder outside the tree, for locks and markers.
    pub state: PathBuf,
    /// Its packs.
    pub tree: &'a TreeRef,
    /// The system that it is for.
    pub os: Os,
    /// Turns a pack's file name into its path.
    pub locate: &'a (dyn Fn(&str) -> PathBuf + Sync),
    /// The root and state folders of other installs, whose files may be copied.
    pub donors: Vec<(PathBuf, PathBuf)>,
}
