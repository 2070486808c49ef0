//! The times of an install's files and folders, as they were when it was last found whole.
//!
//! What still has its stamp is not read again. A folder's stamp changes when a name is added to it.

use std::collections::HashMap;
use std::fmt::Write;
use std::io;
use std::path::Path;

use boincpack_support::files::write_atomic;

use super::progress::{HASHING_THREADS, filter_in_parallel};
use crate::{plain, sys};

const FILE: &str = "stamps";
const HEADER: &str = "boincpack stamps 1\n";
const END: &str = "end\n";
/// In the place of a stamp: the next check must look at this path.
const UNKNOWN: &str = "?";
/// In the place of a stamp: we removed this path ourselves, while it was whole.
const SET_ASIDE: &str = "-";

/// A line for each path: its stamp in hex, then the path. The root's path is empty.
#[derive(Default)]
pub struct Stamps(String);

impl Stamps {
    /// Returns once any further change would give another stamp.
    pub fn take<'a>(root: &Path, paths: impl Iterator<Item = &'a str>, staging: &Path) -> Self {
        let mut lines = String::new();
        for path in paths {
            let _ = match sys::change_stamp(&root.join(path)) {
                Some(stamp) => writeln!(lines, "{stamp:x} {path}"),
                None => writeln!(lines, "{UNKNOWN} {path}"),
            };
        }
        sys::await_next_file_time(&staging.join("clock"));
        Self(lines)
    }

    /// `None` if there are none, as after an earlier launcher's install, or if they are damaged.
    pub fn read(state: &Path) -> Option<Self> {
        let text = String::from_utf8(plain::read(&state.join(FILE)).ok()?).ok()?;
        Some(Self(text.strip_prefix(HEADER)?.strip_suffix(END)?.to_owned()))
    }

    pub fn write(&self, state: &Path) -> io::Result<()> {
        write_atomic(&state.join(FILE), format!("{HEADER}{}{END}", self.0).as_bytes())
    }

    /// Each path with its stamp.
    fn entries(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.lines().filter_map(|line| line.split_once(' ')).map(|(stamp, path)| (path, stamp))
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.entries().map(|(path, _)| path)
    }

    /// Whether nothing under `root` has been touched since these were taken.
    pub fn hold(&self, root: &Path) -> bool {
        /// Fewer files are checked sooner than a thread is started.
        const BATCH: usize = 512;
        let entries = Vec::from_iter(self.entries());
        let batches = Vec::from_iter(entries.chunks(BATCH));
        let has_change = |batch: &&[(&str, &str)]| {
            Ok(!batch.iter().all(|(path, stamp)| has_stamp(&root.join(path), stamp)))
        };
        filter_in_parallel(&batches, HASHING_THREADS, has_change)
            .is_ok_and(|changed| changed.is_empty())
    }

    /// The paths whose stamps are not those of `earlier`.
    pub fn changed_since<'a>(&'a self, earlier: &Self) -> impl Iterator<Item = &'a str> {
        let earlier: HashMap<&str, &str> = earlier.entries().collect();
        let is_changed =
            |(path, stamp): &(&str, &str)| *stamp == UNKNOWN || earlier.get(path) != Some(stamp);
        Vec::from_iter(self.entries().filter(is_changed).map(|(path, _)| path)).into_iter()
    }

    pub fn add_unknown(&mut self, path: &str) {
        let _ = writeln!(self.0, "{UNKNOWN} {path}");
    }

    /// These stamps, with each untouched path that `is_chosen` marked as set aside.
    pub fn setting_aside(&self, root: &Path, is_chosen: impl Fn(&str) -> bool) -> Self {
        let mut lines = String::new();
        for (path, stamp) in self.entries() {
            let goes = is_chosen(path) && has_stamp(&root.join(path), stamp);
            let _ = writeln!(lines, "{} {path}", if goes { SET_ASIDE } else { stamp });
        }
        Self(lines)
    }

    pub fn set_aside(&self) -> impl Iterator<Item = &str> {
        self.entries().filter(|(_, stamp)| *stamp == SET_ASIDE).map(|(path, _)| path)
    }
}

fn has_stamp(place: &Path, stamp: &str) -> bool {
    u64::from_str_radix(stamp, 16).is_ok_and(|stamp| sys::change_stamp(place) == Some(stamp))
}
