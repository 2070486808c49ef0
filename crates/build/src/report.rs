//! What the checks and trials have found.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use boincpack_release::{Manifest, Verdict};
use boincpack_trial::TrialReports;
use serde::Serialize;

/// The result of `check`, and of the checks within `release`.
#[derive(Default, Serialize)]
pub struct CheckReport {
    /// By each cell's name, or by each platform's if no trial was reached.
    pub cells: BTreeMap<String, Verdict>,
    /// What each trial measured.
    pub trials: TrialReports,
}

impl CheckReport {
    /// The static findings that `release` holds, with those of its trials added.
    pub(crate) fn of_trials(release: &Manifest, trials: TrialReports) -> Self {
        let mut cells = BTreeMap::new();
        for cell in &release.cells {
            let mut verdict = cell.checks.clone();
            if let Some(trial) = trials.get(&cell.name()) {
                verdict.findings.extend(trial.findings.iter().cloned());
                verdict.was_tried = trial.was_tried;
            }
            cells.insert(cell.name(), verdict);
        }
        Self { cells, trials }
    }

    /// What a trial measures differs from run to run, so a release records only that there was one.
    pub(crate) fn mark_tried_cells(&self, release: &mut Manifest) {
        for cell in &mut release.cells {
            cell.checks.was_tried =
                self.trials.get(&cell.name()).is_some_and(|trial| trial.was_tried);
        }
    }

    /// Whether any finding stops a release.
    pub fn has_errors(&self) -> bool {
        self.cells.values().any(Verdict::has_errors)
    }

    /// Fails, and names the cells, if any finding is an error.
    pub fn ensure_passed(&self) -> Result<()> {
        let failed = self.cells.iter().filter(|(_, verdict)| verdict.has_errors());
        let names = Vec::from_iter(failed.map(|(name, _)| name.as_str()));
        ensure!(
            names.is_empty(),
            "checks failed on {}; mend each error, or waive it under [check.waive]",
            names.join(", ")
        );
        Ok(())
    }
}
