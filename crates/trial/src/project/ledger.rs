//! What the played project has sent and received.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

/// What the client said of a task that it had finished.
#[derive(Clone, Debug)]
pub struct TaskReport {
    /// The task's exit status.
    pub exit_status: i32,
    /// False if it failed to download, compute or upload.
    pub is_complete: bool,
    /// The CPU time that the client counted.
    pub cpu_seconds: f64,
    /// The end of its log.
    pub stderr: String,
}

/// All that the project has sent and received.
#[derive(Default)]
pub struct Ledger {
    /// Scheduler replies' contents that the client has yet to fetch.
    pub(super) unsent: String,
    pub(super) tasks_made: usize,
    pub(super) downloads: HashMap<String, PathBuf>,
    /// The bytes sent of each file.
    pub downloaded: BTreeMap<String, u64>,
    /// Each uploaded file, by name.
    pub uploads: BTreeMap<String, Vec<u8>>,
    /// Each finished task's report, by the task's name.
    pub reports: BTreeMap<String, TaskReport>,
    /// Requests for any other server, which the client sends here as its proxy, and we refuse.
    pub refused: Vec<String>,
}
