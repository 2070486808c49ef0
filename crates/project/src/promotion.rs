//! Whether a beta release is fit to become the stable one.

use anyhow::{Result, ensure};
use boincpack_model::{Channel, Manifest};
use boincpack_support::text::{counted, listed};

use crate::{AppVersion, Project, Risk, VersionState, VersionStatus};

impl Project<'_> {
    /// Fails if promoting `beta` runs a risk that is not `allowed`.
    pub fn ensure_promotable(&self, beta: &Manifest, allowed: &[Risk]) -> Result<()> {
        let title = format!("{} {}", beta.app, beta.version);
        let published = self.record(&beta.app, beta.version)?;
        ensure!(
            published.is_none_or(|published| published.content() == beta.content()),
            "the project's {title} has other content than this one; promote the project's own, with --app"
        );
        let lines = self.status(Some(&beta.app))?;
        let mut untested = Vec::new();
        let mut is_retired = false;
        let mut is_any_unvalidated = false;
        let mut failing = Vec::new();
        for original in beta.original_cells() {
            // Twins have the same files, so a result in any of their classes speaks for all.
            let cells = beta.cells.iter().filter(|cell| cell.original_name() == original.name());
            let versions = Vec::from_iter(cells.map(|cell| AppVersion::of(beta, cell)));
            let own = || {
                lines.iter().filter(|line| versions.iter().any(|own| own.is_same(&line.version)))
            };
            let sum =
                |count: fn(&VersionStatus) -> Option<u64>| own().filter_map(count).sum::<u64>();
            let successes = sum(|line| line.successes);
            let unvalidated = sum(|line| line.unvalidated);
            self.reporter.note(&format!(
                "{}: {}, {}, {unvalidated} not validated",
                original.name(),
                counted(successes, "success"),
                counted(sum(|line| line.failures), "failure")
            ));
            if successes == 0 && !original.needs.admits_no_host() {
                untested.push(original.name());
                is_any_unvalidated |= unvalidated > 0;
            }
            // But each class has other hosts, and the successes of one must not hide another's failures.
            for line in own() {
                let (failed, valid) = line.failed_and_valid();
                if failed > valid {
                    let class = &line.version.plan_class;
                    let all = failed + valid;
                    failing.push(format!("{failed} of {all} on {} ({class})", original.name()));
                }
            }
            is_retired |= own().any(|line| line.state == VersionState::Retired);
        }
        let mut risks = Vec::new();
        if !untested.is_empty() {
            let fix = match is_any_unvalidated {
                true => format!("check that a validator runs for {}", beta.app),
                false => "wait for one".to_owned(),
            };
            let cause = format!("{title} has no successful result on {}; {fix}", listed(untested));
            risks.push((Risk::Untested, cause));
        }
        if !failing.is_empty() {
            let cause = format!(
                "most results of {title} have failed: {}; `status` gives their exit codes. Mend the cause in a new beta",
                listed(failing)
            );
            risks.push((Risk::Failing, cause));
        }
        if is_retired && lines.iter().all(|line| line.version.version <= beta.version) {
            risks.push((
                Risk::Downgrade,
                format!("{title} was withdrawn, with no newer beta; name another with --from"),
            ));
        }
        if self.has_stable_moved_past(beta)? {
            risks.push((
                Risk::Downgrade,
                format!("the stable app has moved past {title}; to go back, use `rollback`"),
            ));
        }
        self.refuse(risks, allowed)
    }

    /// It has had this content and left it, or has that of a later beta.
    fn has_stable_moved_past(&self, beta: &Manifest) -> Result<bool> {
        let records = self.records()?;
        let contents_since = |app: &str| -> Result<Vec<_>> {
            let later =
                records.iter().filter(|(other, number)| other == app && *number >= beta.version);
            later
                .map(|(_, number)| Ok(self.record(app, *number)?.map(|release| release.content())))
                .collect()
        };
        let stable = contents_since(&Channel::Stable.app(beta.name()))?;
        let own = Some(beta.content());
        Ok(match stable.last().filter(|newest| **newest != own) {
            Some(newest) => stable.contains(&own) || contents_since(&beta.app)?.contains(newest),
            None => false,
        })
    }
}
