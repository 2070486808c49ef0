//! What a project offers, and how its results have gone.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use crate::{AppVersion, Project};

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
    /// This and the next are absent without a database.
    pub successes: Option<u64>,
    /// How many of its results failed.
    pub failures: Option<u64>,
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
        let line = |offered: &AppVersion| {
            let is_behind = versions.iter().any(|other| {
                other.is_live && other.app == offered.app && other.version > offered.version
            });
            let state = match (offered.is_live, offered.is_sent(&versions), is_behind) {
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
                failures: none_yet,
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
        // Of results that are over: outcome 1 is success, 3 a client's error and 6 unreadable
        // output. State 2 is the validator's no.
        let results = "SELECT app_version_id, outcome = 1 AND validate_state <> 2, exit_status, COUNT(*)
                       FROM result WHERE server_state = 5 AND outcome IN (1, 3, 6) GROUP BY 1, 2, 3";
        for row in self.query(results, &[])? {
            let (id, count): (i64, u64) = (row.number(0)?, row.number(3)?);
            let Some(line) = lines.iter_mut().find(|line| u64::try_from(id) == Ok(line.version.id))
            else {
                continue;
            };
            if row.text(1) == "1" {
                *line.successes.get_or_insert(0) += count;
            } else {
                *line.failures.get_or_insert(0) += count;
                *line.exit_codes.entry(row.number(2)?).or_default() += count;
            }
        }
        Ok(lines)
    }
}
