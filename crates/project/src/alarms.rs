//! Stable versions that have begun to fail.

use std::collections::BTreeMap;

use anyhow::Result;
use boincpack_boinc::Version;
use boincpack_failures::{Judged, Tally};
use boincpack_model::{Channel, Manifest};
use serde::Serialize;

use crate::status::VersionResult;
use crate::{AppVersion, Project, VersionState, VersionStatus};

/// How many of a cell's newest results are set against its earlier ones.
const WINDOWS: [usize; 3] = [10, 30, 100];
/// It looks again and again, so it must be surer than `promote`.
const LEAST_CERTAINTY: f64 = 0.99;
const LEAST_RATE: f64 = 0.25;

/// One cell of a stable version that fails.
#[derive(Serialize)]
pub struct Alarm {
    /// The cell.
    #[serde(flatten)]
    pub version: AppVersion,
    /// How many of its newest results have failed, and how many those are.
    pub newest: [u64; 2],
    /// The same for its earlier ones, and those of earlier versions.
    pub earlier: [u64; 2],
    /// The command that goes back to the last release with other files, if there is one.
    pub rollback: Option<String>,
}

impl std::fmt::Display for Alarm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { version, newest: [failed, newest], earlier: [failed_earlier, earlier], .. } =
            self;
        write!(
            f,
            "{version} is failing: {failed} of its newest {newest} results, against {failed_earlier} of {earlier} before."
        )
    }
}

impl Project<'_> {
    /// `lines` are those of [`Self::status`].
    pub fn alarms(&self, lines: &[VersionStatus]) -> Result<Vec<Alarm>> {
        let sound = sound_versions_by_batch(lines);
        let mut alarms = Vec::new();
        for line in lines
            .iter()
            .filter(|line| matches!(line.state, VersionState::Offered | VersionState::Stale))
        {
            let own = &line.version;
            // A bad version pauses a batch too. Then it has never worked, or others have done well in that batch.
            let has_never_worked = line.successes == Some(0)
                && lines
                    .iter()
                    .any(|other| other.version.app == own.app && other.successes > Some(0));
            let blames = |result: &&VersionResult| {
                !result.is_of_paused_batch
                    || has_never_worked
                    || sound
                        .get(&result.batch)
                        .is_some_and(|ids| ids.iter().any(|id| *id != own.id))
            };
            let results =
                Vec::from_iter(line.results.iter().filter(blames).map(|result| result.judged));
            let before = lines.iter().rev().filter(|other| {
                other.version.class() == own.class() && other.version.version < own.version
            });
            let before =
                before.flat_map(|other| &other.results).filter(|result| !result.is_of_paused_batch);
            let Some([newest, earlier]) =
                rise(&results, &Vec::from_iter(before.map(|result| result.judged)))
            else {
                continue;
            };
            let release = self.record(&own.app, own.version)?;
            let Some(release) = release.filter(|release| release.channel == Channel::Stable) else {
                continue;
            };
            let rollback = self.last_other_release(&release)?.map(|version| {
                let place = shlex::try_quote(&self.place).unwrap_or_default();
                format!(
                    "boincpack rollback --app {} --to {version} --project {place} --retire",
                    own.app
                )
            });
            let [newest, earlier] = [newest, earlier].map(|tally| [tally.failed, tally.all]);
            alarms.push(Alarm { version: own.clone(), newest, earlier, rollback });
        }
        Ok(alarms)
    }

    fn last_other_release(&self, release: &Manifest) -> Result<Option<Version>> {
        for (app, version) in self.records()?.iter().rev() {
            if *app == release.app
                && *version < release.version
                && self
                    .record(app, *version)?
                    .is_some_and(|earlier| earlier.content() != release.content())
            {
                return Ok(Some(*version));
            }
        }
        Ok(None)
    }
}

/// For each paused batch, the rows of the versions that have several valid results in it and few failures.
fn sound_versions_by_batch(lines: &[VersionStatus]) -> BTreeMap<i64, Vec<u64>> {
    let mut sound: BTreeMap<i64, Vec<u64>> = BTreeMap::new();
    for line in lines {
        let mut batches: BTreeMap<i64, Vec<Judged>> = BTreeMap::new();
        for result in line.results.iter().filter(|result| result.is_of_paused_batch) {
            batches.entry(result.batch).or_default().push(result.judged);
        }
        for (batch, results) in batches {
            let newest = Tally::of(results.into_iter().take(WINDOWS[0]));
            if newest.all >= 3 && newest.rate() < LEAST_RATE {
                sound.entry(batch).or_default().push(line.version.id);
            }
        }
    }
    sound
}

/// The newest of `results` and all the others, if those fail on several hosts, and more than before.
fn rise(results: &[Judged], of_earlier_versions: &[Judged]) -> Option<[Tally; 2]> {
    WINDOWS.into_iter().find_map(|window| {
        let (newest, earlier) = results.split_at(window.min(results.len()));
        let newest = Tally::of(newest.iter().copied());
        if newest.failing_hosts < 2 || newest.failed < 3 || newest.rate() < LEAST_RATE {
            return None;
        }
        let earlier = Tally::of(earlier.iter().chain(of_earlier_versions).copied());
        let is_mostly_failing = newest.all >= 4 && newest.rate() > 0.5;
        (is_mostly_failing || newest.certainty_of_being_worse(earlier) >= LEAST_CERTAINTY)
            .then_some([newest, earlier])
    })
}
