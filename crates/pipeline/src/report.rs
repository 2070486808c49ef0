//! What the checks and trials have found.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use boincpack_classes::hosts;
use boincpack_model::{Finding, Manifest, Verdict};
use boincpack_trial::TrialReports;
use serde::Serialize;

/// The result of `check`, and of the checks within `release`.
#[derive(Default, Serialize)]
pub struct CheckReport {
    /// By each cell's name, or by each platform's if no trial was reached.
    pub cells: BTreeMap<String, Verdict>,
    /// What each trial measured.
    pub trials: TrialReports,
    /// What is wrong with the way in which the cells divide the hosts.
    pub hosts: Vec<Finding>,
    /// What the recipe's key of this name could hold, if a run on a card has shown that to be more.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unused_gpu_code: Vec<String>,
}

impl CheckReport {
    /// The static findings that `release` holds, with those of its trials added.
    pub(crate) fn of_trials(release: &Manifest, trials: TrialReports) -> Self {
        let mut cells = BTreeMap::new();
        for cell in release.original_cells() {
            cells.insert(cell.name(), cell.checks.clone());
            // A cell with tiers has a trial, and so a verdict, for each.
            for name in cell.names_by_tier() {
                if let Some(trial) = trials.get(&name) {
                    let mut verdict = Verdict {
                        was_tried: trial.was_tried,
                        lacked_bare_host: trial.lacked_bare_host,
                        ..cell.checks.clone()
                    };
                    verdict.findings.extend(trial.findings.iter().cloned());
                    cells.insert(name, verdict);
                }
            }
        }
        Self { cells, trials, hosts: hosts::findings(release), unused_gpu_code: Vec::new() }
    }

    /// What a trial measures differs from run to run, so a release records only that there was one.
    pub(crate) fn mark_tried_cells(&self, release: &mut Manifest) {
        for cell in &mut release.cells {
            let trials =
                Vec::from_iter(cell.names_by_tier().iter().map(|name| self.trials.get(name)));
            cell.checks.was_tried =
                trials.iter().all(|trial| trial.is_some_and(|trial| trial.was_tried));
            cell.checks.lacked_bare_host =
                trials.iter().flatten().any(|trial| trial.lacked_bare_host);
        }
    }

    /// Whether any finding stops a release.
    pub fn has_errors(&self) -> bool {
        self.cells.values().any(Verdict::has_errors) || self.hosts.iter().any(Finding::is_error)
    }

    /// Fails, and names the cells, if any finding is an error.
    pub fn ensure_passed(&self) -> Result<()> {
        let failed = self.cells.iter().filter(|(_, verdict)| verdict.has_errors());
        let mut names = Vec::from_iter(failed.map(|(name, _)| name.as_str()));
        names.extend(self.hosts.iter().any(Finding::is_error).then_some("the cells together"));
        ensure!(
            names.is_empty(),
            "checks failed on {}; mend each error, or waive it under [check.waive]",
            names.join(", ")
        );
        Ok(())
    }
}
