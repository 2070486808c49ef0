//! What the checks made of each cell.

use std::collections::BTreeMap;
use std::fmt;

use boincpack_checks::Finding;
use boincpack_checks::gpu::Coverage;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub findings: Vec<Finding>,
    pub gpu_code: Vec<Coverage>,
    /// Whether the job has had a trial run.
    pub was_tried: bool,
}

/// By the cell's name.
pub type Verdicts = BTreeMap<String, Verdict>;

/// The error of a release in which a check failed.
#[derive(Debug)]
pub struct Refused(pub Verdicts);

impl Refused {
    pub fn if_any_error(verdicts: Verdicts) -> Result<Verdicts, Self> {
        match verdicts.values().flat_map(|verdict| &verdict.findings).any(Finding::is_error) {
            true => Err(Self(verdicts)),
            false => Ok(verdicts),
        }
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let failed =
            self.0.iter().filter(|(_, verdict)| verdict.findings.iter().any(Finding::is_error));
        let cells: Vec<&str> = failed.map(|(cell, _)| cell.as_str()).collect();
        write!(
            f,
            "checks failed on {}; mend each error, or waive it under [check.waive]",
            cells.join(", ")
        )
    }
}

impl std::error::Error for Refused {}
