//! What a project offers, and how its results have gone.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use boincpack_failures::{Judged, Verdict};
use boincpack_server::database::Parameter::{Number, Text};
use boincpack_server::database::Row;
use boincpack_support::text::printable;
use serde::Serialize;

use crate::offered::{newest_by, sent};
use crate::{AppVersion, Project};

/// How many of each app's newest finished results are counted. A project's table may hold millions.
pub const RESULTS_COUNTED: u64 = 100_000;

/// BOINC's index on the app and the server's state leads straight to these, the newest first.
const RESULTS: &str = "SELECT app_version_id, COALESCE(outcome, 0), validate_state, exit_status, hostid, batch, sent_time, received_time, COALESCE(workunitid, 0)
    FROM result WHERE appid = (SELECT id FROM app WHERE name = ?) AND server_state = 5 ORDER BY id DESC LIMIT ?";

/// The time until which each batch that has paused is blamed for its own tasks.
const PAUSES: &str = "SELECT id, project_state FROM batch WHERE project_state > 0 AND description LIKE 'boincpack %'";

/// A result that is valid, has failed or has found no agreement.
#[derive(Clone, Copy)]
pub(crate) struct VersionResult {
    pub judged: Judged,
    pub batch: i64,
    /// Whether its batch was paused after it was sent.
    pub is_of_paused_batch: bool,
    pub received: u64,
}

/// Whether a version is still sent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum VersionState {
    /// It is sent, and is the app's newest.
    Offered,
    /// Still sent, though the app has a newer version in other classes.
    Stale,
    /// Its class has a newer version.
    Superseded,
    /// It is deprecated.
    Retired,
}

/// One version, and how its results have gone.
#[derive(Serialize)]
pub struct VersionStatus {
    /// The version.
    #[serde(flatten)]
    pub version: AppVersion,
    /// Whether it is still sent.
    pub state: VersionState,
    /// How many of its results the validator has accepted. This and the other counts are absent
    /// without a database.
    pub successes: Option<u64>,
    /// How many came back without an error, and have no verdict from the validator.
    pub unvalidated: Option<u64>,
    /// Those that speak for or against it, the last to come back first.
    #[serde(skip)]
    pub(crate) results: Vec<VersionResult>,
    /// How many failed, on the host or at the validator.
    pub failures: Option<u64>,
    /// How many of those the validator rejected.
    pub invalid: Option<u64>,
    /// How many failures had each exit code.
    pub exit_codes: BTreeMap<i64, u64>,
}

impl Project<'_> {
    /// The names of the paused batches of `app`, or of every app, as BOINC's pages show them.
    pub fn paused_batches(&self, app: Option<&str>) -> Result<Vec<String>> {
        const PAUSED: &str = "SELECT b.name, a.name FROM batch b JOIN app a ON a.id = b.app_id
            WHERE b.project_state > UNIX_TIMESTAMP() + 86400 AND b.description LIKE 'boincpack %'";
        let rows = if self.has_database() { self.query(PAUSED, &[])? } else { Vec::new() };
        Ok(rows
            .iter()
            .filter(|row| app.is_none_or(|app| row.text(1) == app))
            .map(|row| printable(&row.text(0)))
            .collect())
    }

    /// Lists the versions of `app`, or of every app.
    pub fn status(&self, app: Option<&str>) -> Result<Vec<VersionStatus>> {
        self.warn_without_database("this lists the folders under apps/ and no results");
        let versions = if self.has_database() {
            self.versions_in_database()?
        } else {
            self.versions_in_folders()?
        };
        let newest = newest_by(&versions, |offered| &offered.app);
        let sent = BTreeSet::from_iter(sent(&versions).map(AppVersion::identity));
        let line = |offered: &AppVersion| {
            let is_behind = newest.get(&offered.app) > Some(&offered.version);
            let state = match (offered.is_live, sent.contains(&offered.identity()), is_behind) {
                (false, ..) => VersionState::Retired,
                (_, false, _) => VersionState::Superseded,
                (_, _, true) => VersionState::Stale,
                _ => VersionState::Offered,
            };
            let none_yet = self.has_database().then_some(0);
            VersionStatus {
                version: offered.clone(),
                state,
                successes: none_yet,
                unvalidated: none_yet,
                results: Vec::new(),
                failures: none_yet,
                invalid: none_yet,
                exit_codes: BTreeMap::new(),
            }
        };
        let mut lines: Vec<VersionStatus> = versions
            .iter()
            .filter(|offered| app.is_none_or(|app| app == offered.app))
            .map(line)
            .collect();
        if !self.has_database() {
            return Ok(lines);
        }
        let places: BTreeMap<u64, usize> =
            lines.iter().map(|line| line.version.id).zip(0..).collect();
        let pauses = self.query(PAUSES, &[])?;
        let pauses: BTreeMap<i64, u64> =
            pauses.iter().map(|row| Ok((row.number(0)?, row.number(1)?))).collect::<Result<_>>()?;
        for app in BTreeSet::from_iter(lines.iter().map(|line| line.version.app.clone())) {
            for row in self.query(RESULTS, &[Text(&app), Number(RESULTS_COUNTED)])? {
                // An anonymous platform's results have a negative number here.
                let id = u64::try_from(row.number::<i64>(0)?);
                if let Some(place) = id.ok().and_then(|id| places.get(&id)) {
                    lines[*place].add(&row, &pauses)?;
                }
            }
        }
        lines
            .iter_mut()
            .for_each(|line| line.results.sort_by_key(|result| Reverse(result.received)));
        Ok(lines)
    }
}

impl VersionStatus {
    /// Counts one row of [`RESULTS`].
    fn add(&mut self, row: &Row, pauses: &BTreeMap<i64, u64>) -> Result<()> {
        let exit_code = row.number(3)?;
        let verdict = Verdict::of(row.number(1)?, row.number(2)?, exit_code);
        let add_to = |total: &mut Option<u64>| *total.get_or_insert(0) += 1;
        match verdict {
            Verdict::Valid => add_to(&mut self.successes),
            Verdict::Unjudged | Verdict::Disputed => add_to(&mut self.unvalidated),
            Verdict::Invalid | Verdict::Failed | Verdict::Cancelled => {
                add_to(&mut self.failures);
                *self.exit_codes.entry(exit_code).or_default() += 1;
            }
            Verdict::Missing => {}
        }
        if verdict == Verdict::Invalid {
            add_to(&mut self.invalid);
        }
        if verdict.is_failure() || matches!(verdict, Verdict::Valid | Verdict::Disputed) {
            let (batch, sent) = (row.number(5)?, row.number(6)?);
            self.results.push(VersionResult {
                judged: Judged {
                    host: row.number(4)?,
                    job: row.number(8)?,
                    has_failed: verdict != Verdict::Valid,
                },
                batch,
                is_of_paused_batch: pauses.get(&batch).is_some_and(|until| *until > sent),
                received: row.number(7)?,
            });
        }
        Ok(())
    }
}
