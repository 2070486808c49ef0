//! What a trial run found and measured in one cell.

use boincpack_checks::Finding;
use serde::Serialize;

use crate::Verdict;

#[derive(Default, Serialize)]
pub struct Rehearsal {
    pub findings: Vec<Finding>,
    pub was_tried: bool,
    /// Empty unless the job succeeded.
    pub tasks: Vec<Usage>,
    /// Lines for the recipe.
    pub suggestion: String,
}

impl Rehearsal {
    pub fn add_to(&self, verdict: &mut Verdict) {
        verdict.findings.extend(self.findings.iter().cloned());
        verdict.was_tried = self.was_tried;
    }
}

#[derive(Clone, Default, Serialize)]
pub struct Usage {
    pub task: String,
    pub seconds: f64,
    /// On average.
    pub cpus: f64,
    pub peak_memory: u64,
    /// Absent where there is no `nvidia-smi`, or the task used no card.
    pub peak_gpu_memory: Option<u64>,
    pub peak_slot_size: u64,
    /// The longest time for which the progress figure stood still.
    pub longest_stall: f64,
}
