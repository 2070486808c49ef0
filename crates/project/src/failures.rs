//! Reading a project's failed results, and successes to set them against.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use boincpack_boinc::host_line::HostLine;
use boincpack_boinc::vendor_in_name;
use boincpack_boinc::xml::Element;
use boincpack_failures::{FailedResult, FailureGroup, Trait, Traits, Verdict, group};
use boincpack_server::database::Parameter::{Number, Text};
use boincpack_server::database::Row;
use boincpack_server::protocol::Request;
use boincpack_support::text::{counted, listed, printable};
use serde::Serialize;

use crate::cards::RecordedCard;
use crate::{AppVersion, Project, RESULTS_COUNTED};

/// So many of the newest failures are grouped, and as many successes are read.
const MOST_READ: usize = 5000;

/// The newest first. Only the ids are read, as a log may have 64 kB.
const JUDGED: &str = "SELECT id, is_failure FROM (
        SELECT id, validate_state, IS_FAILURE AS is_failure FROM result WHERE SCOPE AND server_state = 5 ORDER BY id DESC LIMIT ?
    ) newest WHERE is_failure OR validate_state = 1 ORDER BY id DESC";

const DETAILS: &str = "SELECT r.id, r.outcome, r.validate_state, r.exit_status, COALESCE(LOG, ''), r.app_version_id, r.hostid,
        COALESCE(h.os_name, ''), COALESCE(h.CARDS, ''), COALESCE(b.name, r.batch), COALESCE(w.name, ''), COALESCE(w.xml_doc, '')
    FROM result r LEFT JOIN host h ON h.id = r.hostid LEFT JOIN batch b ON b.id = r.batch LEFT JOIN workunit w ON w.id = r.workunitid
    WHERE r.id IN (IDS) ORDER BY r.id DESC";
/// The client's message is at a log's start, and the launcher's at its end.
const LOG_OF_FAILURE: &str = "IF(LENGTH(r.stderr_out) > 10000, CONCAT(LEFT(r.stderr_out, 500), CHAR(10), '[...]', CHAR(10), RIGHT(r.stderr_out, 9500)), r.stderr_out)";
const LOG_OF_SUCCESS: &str = "RIGHT(r.stderr_out, 400)";

/// One app's failures.
#[derive(Serialize)]
pub struct AppFailures {
    /// Its name.
    pub app: String,
    /// How many of its newest finished results have failed.
    pub failures: usize,
    /// How many of those are valid.
    pub successes: usize,
    /// The newest of the failures, by cause.
    pub groups: Vec<FailureGroup>,
}

impl std::fmt::Display for AppFailures {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{} has {} and {}.",
            self.app,
            counted(self.failures, "failure"),
            counted(self.successes, "success")
        )?;
        if self.failures > MOST_READ {
            write!(f, " The newest {MOST_READ} failures are grouped.")
        } else {
            Ok(())
        }
    }
}

impl Project<'_> {
    /// For each app that has failures, or only for `app` or the batch of that name.
    pub fn failures(&self, app: Option<&str>, batch: Option<&str>) -> Result<Vec<AppFailures>> {
        let versions = self.versions_in_database()?;
        let batch = batch.map(|name| self.batch_status(name)).transpose()?;
        let mut apps = BTreeSet::from_iter(versions.iter().map(|version| version.app.as_str()));
        for wanted in app.into_iter().chain(batch.as_ref().map(|batch| batch.app.as_str())) {
            apps.retain(|app| *app == wanted);
            ensure!(
                !apps.is_empty(),
                "the project has no version of {}; leave out --app to see its apps",
                printable(wanted)
            );
        }
        let mut found = Vec::new();
        for app in apps {
            let (scope, value) = match &batch {
                Some(batch) => ("batch = ?", Number(batch.id)),
                None => ("appid = (SELECT id FROM app WHERE name = ?)", Text(app)),
            };
            let judged = self.query(
                &JUDGED.replace("IS_FAILURE", Verdict::IS_FAILURE).replace("SCOPE", scope),
                &[value, Number(RESULTS_COUNTED)],
            )?;
            let (failed, valid): (Vec<_>, Vec<_>) =
                judged.iter().partition(|row| row.text(1) == "1");
            if failed.is_empty() {
                continue;
            }
            let failures = self.details(&failed, LOG_OF_FAILURE, &versions)?;
            let successes = self
                .details(&valid, LOG_OF_SUCCESS, &versions)?
                .into_iter()
                .map(|success| success.traits);
            let mut groups = group(&failures, &Vec::from_iter(successes));
            self.name_jobs(&mut groups, &failures)?;
            found.push(AppFailures {
                app: app.to_owned(),
                failures: failed.len(),
                successes: valid.len(),
                groups,
            });
        }
        Ok(found)
    }

    /// `log` is what to read of each result's.
    fn details(
        &self,
        results: &[&Row],
        log: &str,
        versions: &[AppVersion],
    ) -> Result<Vec<FailedResult>> {
        let statement = DETAILS.replace("LOG", log).replace("CARDS", self.column_of_cards()?);
        let ids: Vec<u64> =
            results.iter().take(MOST_READ).map(|row| row.number(0)).collect::<Result<_>>()?;
        let versions =
            BTreeMap::from_iter(versions.iter().map(|version| (version.id.to_string(), version)));
        let mut details = Vec::new();
        // A longer list would be turned into a table, and take longer.
        for ids in ids.chunks(900) {
            for row in self.query(&statement.replace("IDS", &listed(ids)), &[])? {
                let exit_status = row.number(3)?;
                details.push(FailedResult {
                    id: row.number(0)?,
                    workunit: row.text(10),
                    verdict: Verdict::of(row.number(1)?, row.number(2)?, exit_status),
                    exit_status,
                    traits: traits(&row, versions.get(&row.text(5)).copied()),
                    log: row.text(4),
                });
            }
        }
        Ok(details)
    }

    /// Puts the user's own words in the place of the names of workunits, and of their inputs' files.
    fn name_jobs(&self, groups: &mut [FailureGroup], failures: &[FailedResult]) -> Result<()> {
        let mut workunits = Vec::new();
        for group in &mut *groups {
            workunits.push(&mut group.example.workunit);
            for shared in
                group.shared.iter_mut().filter(|shared| matches!(shared.kind, Trait::Input(_)))
            {
                for file in &mut shared.values {
                    let user = failures
                        .iter()
                        .find(|failure| failure.traits.get(&shared.kind) == Some(file));
                    *file = user.map_or(file.clone(), |failure| printable(&failure.workunit));
                    workunits.push(file);
                }
            }
        }
        if self.runs_our_program() {
            let names: BTreeMap<String, String> = self.ask(
                None,
                &Request::Names(workunits.iter().map(|name| name.to_string()).collect()),
            )?;
            workunits
                .into_iter()
                .for_each(|workunit| *workunit = names.get(workunit).unwrap_or(workunit).clone());
        }
        Ok(())
    }
}

/// Each input of a workunit, by its name in the slot, and the name of its file.
pub(crate) fn inputs_in(xml_doc: &str) -> impl Iterator<Item = (String, String)> {
    Element(xml_doc.as_bytes())
        .children("file_ref")
        .filter_map(|file| file.text("open_name").zip(file.text("file_name")))
}

/// Of one row of [`DETAILS`]. The log knows the host as it was then, and the database as it is now.
fn traits(row: &Row, version: Option<&AppVersion>) -> Traits {
    let host = HostLine::in_log(&row.text(4)).unwrap_or_else(|| {
        let vendor = version.and_then(|version| vendor_in_name(&version.plan_class));
        let card = vendor.and_then(|vendor| RecordedCard::of(&row.text(8), vendor));
        HostLine {
            system: Some(row.text(7)),
            vendor: vendor.map(|vendor| vendor.title().to_owned()),
            driver: card.as_ref().and_then(|card| HostLine::driver_of(card.driver?)),
            card: card.and_then(|card| card.model),
            capability: None,
        }
    });
    let known = [
        (Trait::System, host.system),
        (Trait::Vendor, host.vendor),
        (Trait::Card, host.card),
        (Trait::Capability, host.capability),
        (Trait::Driver, host.driver),
        (
            Trait::Cell,
            version.map(|version| format!("{} {}", version.boinc_platform, version.plan_class)),
        ),
        (Trait::Version, version.map(|version| version.version.to_string())),
        (Trait::Host, Some(row.text(6)).filter(|host| host != "0")),
        (Trait::Batch, Some(row.text(9))),
    ];
    let mut traits = Traits::from_iter(
        known
            .into_iter()
            .filter_map(|(kind, value)| Some((kind, value.filter(|value| !value.is_empty())?))),
    );
    traits.extend(inputs_in(&row.text(11)).map(|(name, file)| (Trait::Input(name), file)));
    traits
}
