//! What a trial run found and measured in one cell.

use std::collections::BTreeMap;
use std::path::PathBuf;

use boincpack_model::{Finding, LargeFile};
use boincpack_pack::Digest;
use boincpack_target::ComputeCapability;
use serde::{Deserialize, Serialize};

/// The report of each cell that was considered, by its name.
pub type TrialReports = BTreeMap<String, TrialReport>;

/// The hash of each output that a run has left, by its name.
pub type RunOutputs = BTreeMap<String, Digest>;

/// What the trial run of one cell found and measured.
#[derive(Default, Serialize, Deserialize)]
pub struct TrialReport {
    /// What is wrong, or why the run was skipped.
    pub findings: Vec<Finding>,
    /// Whether the job really ran.
    pub was_tried: bool,
    /// Whether that was among the builder's own files, for want of namespaces.
    pub lacked_bare_host: bool,
    /// The tasks that were interrupted in a second run.
    pub restarts: Vec<Restart>,
    /// The outputs that differ between any two runs, so that a restart could not be judged by them.
    pub unsteady_outputs: Vec<String>,
    /// With a quorum, those of each run, which are compared with every other cell's too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<RunOutputs>,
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
    /// The OpenCL device that the job was given, in words.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
}

/// One task's interruption.
#[derive(Serialize, Deserialize)]
pub struct Restart {
    /// The task's name.
    pub task: String,
    /// Whether it came just after a checkpoint, and not midway.
    pub followed_checkpoint: bool,
    /// How much longer the task took than without it.
    pub lost_seconds: f64,
}

/// What one task used.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Usage {
    /// The task's name.
    pub task: String,
    /// How long it ran.
    pub seconds: f64,
    /// On average.
    pub cpus: f64,
    /// The most memory that its processes held together. Absent if it was too short to measure.
    pub peak_memory: Option<u64>,
    /// Absent where there is no `nvidia-smi`, or the task used no card.
    pub peak_gpu_memory: Option<u64>,
    /// The most that the slot held.
    pub peak_slot_size: u64,
    /// The longest time for which the progress figure stood still.
    pub longest_stall: f64,
}
