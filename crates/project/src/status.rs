//! What a project offers, and how its results have gone.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;

use crate::offered::{newest_by, sent};
use crate::{AppVersion, Project};
use boincpack_server::database::Parameter::{Number, Text};

/// How many of each app's newest finished results are counted. A project's table may hold millions.
pub const RESULTS_COUNTED: u64 = 100_000;

/// BOINC's index on the app and the server's state leads straight to these, the newest first.
const RESULTS: &str = "SELECT app_version_id, outcome, validate_state, exit_status, COUNT(*)
    FROM (SELECT app_version_id, outcome, validate_state, exit_status FROM result
          WHERE appid = (SELECT id FROM app WHERE name = ?) AND server_state = 5
          ORDER BY id DESC LIMIT ?) newest
    GROUP BY 1, 2, 3, 4";

// A finished result's `outcome`, and its `validate_state`.
const RETURNED: u32 = 1;
const CLIENT_ERROR: u32 = 3;
const UNREADABLE: u32 = 6;
const VALID: u32 = 1;
const INVALID: u32 = 2;
const INCONCLUSIVE: u32 = 4;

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
    /// How many of those have been compared with another, and did not agree.
    #[serde(skip)]
    inconclusive: u64,
    /// How many failed, on the host or at the validator.
    pub failures: Option<u64>,
    /// How many of those the validator rejected.
    pub invalid: Option<u64>,
    /// How many failures had each exit code.
    pub exit_codes: BTreeMap<i64, u64>,
}

impl Project<'_> {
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
                inconclusive: 0,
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
        for app in BTreeSet::from_iter(lines.iter().map(|line| line.version.app.clone())) {
            for row in self.query(RESULTS, &[Text(&app), Number(RESULTS_COUNTED)])? {
                // An anonymous platform's results have a negative number here.
                let id = u64::try_from(row.number::<i64>(0)?);
                if let Some(place) = id.ok().and_then(|id| places.get(&id)) {
                    lines[*place].add(
                        row.number(1)?,
                        row.number(2)?,
                        row.number(3)?,
                        row.number(4)?,
                    );
                }
            }
        }
        Ok(lines)
    }
}

impl VersionStatus {
    /// How many results have failed through the version's fault or found no agreement, and how many
    /// are valid. One that waits for the validator shows neither.
    pub(crate) fn failed_and_valid(&self) -> (u64, u64) {
        /// The task never started before its deadline, or the project or the volunteer cancelled it.
        const CANCELLED: [i64; 3] = [200, 202, 203];
        let failed = self.exit_codes.iter().filter(|(code, _)| !CANCELLED.contains(code));
        let failed: u64 = failed.map(|(_, count)| count).sum();
        (failed + self.inconclusive, self.successes.unwrap_or(0))
    }

    fn add(&mut self, outcome: u32, validate_state: u32, exit_code: i64, count: u64) {
        if (outcome, validate_state) == (RETURNED, INCONCLUSIVE) {
            self.inconclusive += count;
        }
        let add_to = |total: &mut Option<u64>| *total.get_or_insert(0) += count;
        match (outcome, validate_state) {
            (RETURNED, VALID) => return add_to(&mut self.successes),
            (RETURNED, INVALID) | (UNREADABLE, _) => add_to(&mut self.invalid),
            (RETURNED, _) => return add_to(&mut self.unvalidated),
            (CLIENT_ERROR, _) => {}
            // It was never sent, or never came back.
            _ => return,
        }
        add_to(&mut self.failures);
        *self.exit_codes.entry(exit_code).or_default() += count;
    }
}
