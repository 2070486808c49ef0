//! Whether a beta release is fit to become the stable one.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use boincpack_failures::Tally;
use boincpack_model::{Channel, Manifest};
use boincpack_support::text::{counted, listed};

use crate::{AppVersion, Project, Risk, VersionState, VersionStatus};

/// A beta is refused if it is so sure to be worse than the stable version, and by so much.
const LEAST_CERTAINTY: f64 = 0.95;
const LEAST_DIFFERENCE: f64 = 0.02;

fn tally<'a>(lines: impl Iterator<Item = &'a VersionStatus>) -> Tally {
    let results = lines
        .flat_map(|line| &line.results)
        .filter(|result| !(result.is_of_paused_batch && result.judged.has_failed));
    Tally::of(results.map(|result| result.judged))
}

/// How one cell of a beta stands to the stable version's, in words, and whether it is worse.
fn comparison(beta: Tally, stable: Option<&Tally>) -> (String, bool) {
    let percent = |share: f64| format!("{:.0}%", 100.0 * share);
    if beta.all == 0 {
        return ("No result counts yet.".to_owned(), false);
    }
    let own = format!(
        "Of {} that count, {} failed; the true rate is below {}, at 95% confidence.",
        beta.all,
        percent(beta.rate()),
        percent(beta.highest_likely_rate())
    );
    let Some(stable) = stable.filter(|stable| stable.all > 0) else {
        return (format!("{own} No stable version has results to compare."), false);
    };
    let certainty = beta.certainty_of_being_worse(*stable);
    let verdict = match beta.rate() > stable.rate() {
        true => format!("it is {} sure that the beta is worse", percent(certainty.min(0.99))),
        false => "nothing shows the beta to be worse".to_owned(),
    };
    let words = format!(
        "{own} The stable version fails {} of {}, so {verdict}.",
        percent(stable.rate()),
        stable.all
    );
    (words, certainty >= LEAST_CERTAINTY && beta.rate() > stable.rate() + LEAST_DIFFERENCE)
}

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
        let stable = self.stable_tallies(beta)?;
        let mut worse = Vec::new();
        let mut untested = Vec::new();
        let mut is_retired = false;
        let mut is_any_unvalidated = false;
        let mut failing = Vec::new();
        for original in beta.original_cells() {
            // Twins have the same files, so a result in any of their classes speaks for all.
            let versions = AppVersion::with_files_of(beta, original);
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
            let counted = tally(own());
            let (words, is_worse) = comparison(counted, stable.get(&original.name()));
            self.reporter.note(&format!("  {words}"));
            worse.extend(is_worse.then(|| original.name()));
            if counted.failed == counted.all && !original.needs.admits_no_host() {
                untested.push(original.name());
                is_any_unvalidated |= unvalidated > 0;
            }
            // But each class has other hosts, and the successes of one must not hide another's failures.
            for line in own() {
                let Tally { failed, all, .. } = tally([line].into_iter());
                if 2 * failed > all {
                    let class = &line.version.plan_class;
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
                "most results of {title} have failed: {}; `failures` says why. Mend the cause in a new beta",
                listed(failing)
            );
            risks.push((Risk::Failing, cause));
        } else if !worse.is_empty() {
            let cause = format!(
                "{title} fails more often than the stable version on {}; `failures` says why. Mend the cause in a new beta",
                listed(worse)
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

    /// For each cell of the stable version that hosts get now, by name.
    fn stable_tallies(&self, beta: &Manifest) -> Result<BTreeMap<String, Tally>> {
        let app = Channel::Stable.app(beta.name());
        let lines = if self.has_database() { self.status(Some(&app))? } else { Vec::new() };
        let offered = lines.iter().find(|line| line.state == VersionState::Offered);
        let Some(stable) =
            offered.map_or(Ok(None), |line| self.record(&app, line.version.version))?
        else {
            return Ok(BTreeMap::new());
        };
        let tallies = stable.original_cells().map(|original| {
            let versions = AppVersion::with_files_of(&stable, original);
            let own =
                lines.iter().filter(|line| versions.iter().any(|own| own.is_same(&line.version)));
            (original.name(), tally(own))
        });
        Ok(tallies.collect())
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
