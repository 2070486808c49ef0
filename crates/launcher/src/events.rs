//! The records that the launcher keeps for a trial run, which must not depend on the log's words.

use std::fs;
use std::io::Write;
use std::path::Path;

use crate::plain;

/// In the slot. The launcher appends to it if a trial has made it, and never makes it itself.
pub const EVENTS_FILE: &str = "boincpack-events";

/// Something that has happened in a slot. Each is one line: a keyword, and a name or number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event<'a> {
    /// This task is starting, for the first time or again.
    TaskStarted(&'a str),
    /// This task has failed. The install is yet to be checked.
    TaskFailed(&'a str),
    /// This task was ended at its time limit, and counts as finished.
    TimeLimitReached(&'a str),
    /// This path under `$ENV` or `$APP` was found changed, added or missing.
    InstallChanged(&'a str),
    /// The largest process of the task that has just ended held this many bytes at most.
    PeakMemory(u64),
}

impl<'a> Event<'a> {
    /// Reads one line. `None` for an event that only a later launcher knows.
    pub fn parse(line: &'a str) -> Option<Self> {
        match line.split_once(' ')? {
            ("task-started", task) => Some(Self::TaskStarted(task)),
            ("task-failed", task) => Some(Self::TaskFailed(task)),
            ("time-limit-reached", task) => Some(Self::TimeLimitReached(task)),
            ("install-changed", path) => Some(Self::InstallChanged(path)),
            ("peak-memory", bytes) => bytes.parse().ok().map(Self::PeakMemory),
            _ => None,
        }
    }

    pub(crate) fn record(self, slot: &Path) {
        let (keyword, name) = match self {
            Self::TaskStarted(task) => ("task-started", task),
            Self::TaskFailed(task) => ("task-failed", task),
            Self::TimeLimitReached(task) => ("time-limit-reached", task),
            Self::InstallChanged(path) => ("install-changed", path),
            Self::PeakMemory(bytes) => ("peak-memory", &*bytes.to_string()),
        };
        if let Ok(mut file) =
            plain::open_with(fs::File::options().append(true), &slot.join(EVENTS_FILE))
        {
            let _ = file.write_all(format!("{keyword} {name}\n").as_bytes());
        }
    }
}
