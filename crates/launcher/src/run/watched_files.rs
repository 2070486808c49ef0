//! The files in which a task shows its work. None is removed, as it may hold more than that.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use super::progress::Checkpoint;
use super::slot::Slot;
use super::stdout::{self, Seam};
use crate::plain;
use crate::sys::{self, ProcessTree, Stamp};

/// A task's `fraction_done` file.
pub struct ProgressFile<'a> {
    slot: &'a Slot,
    name: &'a str,
    /// As it was when the task started: what an earlier run left is not this one's figure.
    first_stamp: Option<Stamp>,
    /// The stamp and the figure at the last read.
    last_read: Option<(Option<Stamp>, f64)>,
    polls_since_read: u32,
}

impl<'a> ProgressFile<'a> {
    pub fn new(slot: &'a Slot, name: &'a str) -> Self {
        let first_stamp = sys::stamp(&slot.file(name));
        Self { slot, name, first_stamp, last_read: None, polls_since_read: u32::MAX }
    }

    /// A file caught half written can read high, so a figure counts once it is seen twice.
    /// `is_wanted_now` is for a checkpoint or the task's end, when there is no second look.
    pub fn fraction(&mut self, tree: &mut ProcessTree, is_wanted_now: bool) -> Option<f64> {
        let path = self.slot.file(self.name);
        let stamp = sys::stamp(&path);
        if self.last_read.is_none() && stamp == self.first_stamp {
            return None;
        }
        self.polls_since_read = self.polls_since_read.saturating_add(1);
        // A second write in the same instant leaves the stamp as it was, so reading never quite stops.
        let is_unchanged = self.last_read.is_some_and(|(then, _)| then == stamp);
        let polls = ProcessTree::POLLS_PER_READ.pow(if is_unchanged { 3 } else { 1 });
        if self.polls_since_read < polls && !is_wanted_now {
            return self.last_read.filter(|(then, _)| *then == stamp).map(|(_, read)| read);
        }
        self.polls_since_read = 0;
        let read = tree.read_unnoticed(|| read_fraction(&path))?;
        let before = self.last_read.replace((stamp, read)).map_or(0.0, |(_, before)| before);
        Some(if is_wanted_now { read } else { read.min(before) })
    }
}

/// The last number in the file, so that a task may append or overwrite.
fn read_fraction(path: &Path) -> Option<f64> {
    let mut file = plain::open(path).ok()?;
    let _ = file.seek(SeekFrom::End(-64));
    let mut end = Vec::new();
    file.take(128).read_to_end(&mut end).ok()?;
    let number = String::from_utf8_lossy(&end).split_whitespace().last()?.parse().ok();
    number.filter(|fraction| (0.0..=1.0).contains(fraction))
}

/// A task's `checkpoint` file, and how long its `stdout` was whenever that file changed.
pub struct CheckpointFile<'a> {
    slot: &'a Slot,
    name: Option<&'a str>,
    stdout: Option<&'a str>,
    stamp: Option<Stamp>,
    /// The length of `stdout` at a moment when the file still had that stamp.
    stdout_before: u64,
}

impl<'a> CheckpointFile<'a> {
    /// `last` is the task's last known checkpoint, if it has started before.
    pub fn new(
        slot: &'a Slot,
        name: Option<&'a str>,
        stdout: Option<&'a str>,
        last: Option<&Checkpoint>,
    ) -> Self {
        let mut file = Self { slot, name, stdout, stamp: None, stdout_before: 0 };
        file.stamp = last.map_or_else(|| file.stamp_now(), |last| last.stamp);
        file.stdout_before = last.map_or_else(|| file.stdout_size(), |last| last.stdout.least);
        file
    }

    pub fn stamp(&self) -> Option<Stamp> {
        self.stamp
    }

    fn stamp_now(&self) -> Option<Stamp> {
        sys::stamp(&self.slot.file(self.name?))
    }

    pub fn stdout_size(&self) -> u64 {
        self.stdout.map_or(0, |name| stdout::size_of(&self.slot.file(name)))
    }

    /// If the task has checkpointed since the last look, gives where its `stdout` stood.
    pub fn look(&mut self) -> Option<Seam> {
        let size = self.stdout_size();
        let least = std::mem::replace(&mut self.stdout_before, size);
        let stamp = self.stamp_now().filter(|stamp| Some(*stamp) != self.stamp)?;
        self.stamp = Some(stamp);
        let written = self.stdout.and_then(|name| sys::stamp(&self.slot.file(name)));
        let most = written.map_or(0, |written| written.size);
        // Windows may show an old time for a file that is still open.
        let is_exact = cfg!(unix) && written.is_some_and(|written| written.time < stamp.time);
        Some(Seam::between(if is_exact { most } else { least.min(most) }, most))
    }
}
