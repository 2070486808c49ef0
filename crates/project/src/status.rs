//! What a project offers, and how its results have gone.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use crate::{AppVersion, Project};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Offered,
    /// Still sent, though the app has a newer version in other classes.
    Stale,
    /// Its class has a newer version.
    Superseded,
    Retired,
}

#[derive(Serialize)]
pub struct Line {
    #[serde(flatten)]
    pub version: AppVersion,
    pub state: State,
    /// This and the next are absent without a database.
    pub successes: Option<u64>,
    pub failures: Option<u64>,
    /// How many failures had each exit code.
    pub exit_codes: BTreeMap<i64, u64>,
}

impl Project<'_> {
    pub fn status(&self, app: Option<&str>) -> Result<Vec<Line>> {
        self.warn_without_database("this lists the folders under apps/ and no results");
        let versions = if self.has_database() {
            self.versions_in_database()?
        } else {
            self.versions_in_folders()?
        };
        let line = |one: &AppVersion| {
            let is_behind = versions
                .iter()
                .any(|other| other.is_live && other.app == one.app && other.version > one.version);
            let state = match (one.is_live, one.is_sent(&versions), is_behind) {
                (false, ..) => State::Retired,
                (_, false, _) => State::Superseded,
                (_, _, true) => State::Stale,
                _ => State::Offered,
            };
            let none_yet = self.has_database().then_some(0);
            Line {
                version: one.clone(),
                state,
                successes: none_yet,
                failures: none_yet,
                exit_codes: BTreeMap::new(),
            }
        };
        let mut lines: Vec<Line> =
            versions.iter().filter(|one| app.is_none_or(|app| app == one.app)).map(line).collect();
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
