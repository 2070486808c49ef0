//! What a trial run found and measured in one cell.

use std::collections::BTreeMap;
use std::path::PathBuf;

use boincpack_model::{Finding, LargeFile};
use boincpack_target::ComputeCapability;
use serde::Serialize;

/// The report of each cell that was considered, by its name.
pub type TrialReports = BTreeMap<String, TrialReport>;

/// What the trial run of one cell found and measured.
#[derive(Default, Serialize)]
pub struct TrialReport {
    /// What is wrong, or why the run was skipped.
    pub findings: Vec<Finding>,
    /// Whether the job really ran.
    pub was_tried: bool,
    /// Empty unless the job succeeded.
    pub tasks: Vec<Usage>,
    /// Lines for the recipe.
    pub suggestion: String,
    /// The environment's largest files that the job never read, if the builder's disk shows that.
    pub unread: Option<Vec<LargeFile>>,
    /// Where the slot of a job that failed now is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_slot: Option<PathBuf>,
    /// Whether the cell needs a GPU.
    pub needs_gpu: bool,
    /// The builder's own card, if the job was given it.
    pub card: Option<ComputeCapability>,
}

/// What one task used.
#[derive(Clone, Default, Serialize)]
pub struct Usage {
    /// The task's name.
    pub task: String,
    /// How long it ran.
    pub seconds: f64,
    /// On average.
    pub cpus: f64,
    /// The most memory that its processes held together.
    pub peak_memory: u64,
    /// Absent where there is no `nvidia-smi`, or the task used no card.
    pub peak_gpu_memory: Option<u64>,
    /// The most that the slot held.
    pub peak_slot_size: u64,
    /// The longest time for which the progress figure stood still.
    pub longest_stall: f64,
}
