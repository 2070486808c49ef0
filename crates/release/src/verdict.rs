//! What the checks made of each cell.

use boincpack_analysis::Coverage;
use boincpack_checks::Finding;
use serde::{Deserialize, Serialize};

/// What the checks made of one cell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// All that they found, errors first.
    pub findings: Vec<Finding>,
    /// Which cards each GPU library serves.
    pub gpu_code: Vec<Coverage>,
    /// Whether the job has had a trial run.
    pub was_tried: bool,
}

impl Verdict {
    /// Whether any finding stops the release.
    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(Finding::is_error)
    }
}
