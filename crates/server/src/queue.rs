//! Holding a batch's workunits back, letting them go, and resting hosts, all in BOINC's own tables.

use std::collections::BTreeSet;

use anyhow::Result;
use boincpack_support::text::listed;

use crate::batch::Batch;
use crate::database::Parameter::{Number, Text};
use crate::project::Project;

/// A result's `server_state` is 1 while it is held, 2 while it is unsent, and 5 once it is over.
const OPEN: &str = "SELECT w.id, w.target_nresults, w.transitioner_flags, w.transition_time > UNIX_TIMESTAMP(),
        COALESCE(SUM(r.server_state = 2), 0), COALESCE(SUM(r.server_state <= 2), 0),
        COALESCE(SUM(r.server_state = 4), 0), COALESCE(SUM(r.server_state = 5 AND r.outcome = 1 AND r.validate_state <> 2), 0)
    FROM workunit w LEFT JOIN result r ON r.workunitid = w.id
    WHERE w.batch = ? AND LOCATE(?, w.name) = 1 AND w.canonical_resultid = 0 AND w.error_mask = 0
    GROUP BY 1, 2, 3, 4 ORDER BY 1";

/// With this flag, the transitioner makes no new task and the feeder loads none.
const HOLD: [&str; 2] = [
    "UPDATE workunit SET transitioner_flags = 2 WHERE id IN",
    "UPDATE result SET server_state = 1 WHERE server_state = 2 AND workunitid IN",
];
const RELEASE: [&str; 2] = [
    "UPDATE result SET server_state = 2 WHERE server_state = 1 AND workunitid IN",
    "UPDATE workunit SET transitioner_flags = 0, target_nresults = ABS(target_nresults), transition_time = UNIX_TIMESTAMP() WHERE id IN",
];
const WAKE: [&str; 1] = ["UPDATE workunit SET transition_time = UNIX_TIMESTAMP() WHERE id IN"];
const ADD_REPLICA: [&str; 1] = ["UPDATE workunit SET target_nresults = target_nresults + 1, max_total_results = max_total_results + 1,
    max_success_results = max_success_results + 1, transition_time = UNIX_TIMESTAMP() WHERE id IN"];

/// A host rests while so many tasks are added to its count for the day, which passes any quota.
/// BOINC clears the count each day, so no host is forgotten if the pacer stops.
pub const RESTING: u64 = 1_000_000;

/// A workunit that has not ended.
pub struct OpenJob {
    pub id: u64,
    /// How many results it asks for. That is negative until it is first let go.
    pub wanted: i64,
    is_flagged: bool,
    /// Whether the transitioner has nothing planned for it just now.
    is_asleep: bool,
    /// Its tasks that the scheduler may send, and those together with the held ones.
    offered: i64,
    unsent: i64,
    pub running: i64,
    pub returned: i64,
}

impl OpenJob {
    pub fn all(project: &Project, batch: &Batch) -> Result<Vec<Self>> {
        let rows = project.query(OPEN, &[Number(batch.id), Text(&batch.prefix())])?;
        let jobs = rows.into_iter().map(|row| {
            Ok(Self {
                id: row.number(0)?,
                wanted: row.number(1)?,
                is_flagged: row.text(2) != "0",
                is_asleep: row.text(3) == "1",
                offered: row.number(4)?,
                unsent: row.number(5)?,
                running: row.number(6)?,
                returned: row.number(7)?,
            })
        });
        jobs.collect()
    }

    pub fn is_held(&self) -> bool {
        self.wanted < 0 || self.is_flagged
    }

    fn lacks_task(&self) -> bool {
        self.unsent + self.running + self.returned < self.wanted
    }

    /// Whether a host can get a task of it, now or in a moment.
    pub fn is_on_offer(&self) -> bool {
        !self.is_held() && (self.unsent > 0 || self.lacks_task())
    }
}

/// Each statement ends in a list of ids. Short ones keep BOINC's daemons from waiting for us.
fn update<'a>(
    project: &Project,
    statements: &[&str],
    jobs: impl Iterator<Item = &'a OpenJob>,
) -> Result<()> {
    for ids in Vec::from_iter(jobs.map(|job| job.id)).chunks(900) {
        for statement in statements {
            project.query(&format!("{statement} ({})", listed(ids)), &[])?;
        }
    }
    Ok(())
}

pub fn hold(project: &Project, jobs: &[OpenJob]) -> Result<()> {
    update(project, &HOLD, jobs.iter().filter(|job| !job.is_held() || job.offered > 0))
}

/// Lets the first `count` of the held jobs go.
pub fn release(project: &Project, jobs: &[OpenJob], count: usize) -> Result<()> {
    update(project, &RELEASE, jobs.iter().filter(|job| job.is_held()).take(count))?;
    // The transitioner may have been at work on one as we let it go, and have put it off for days.
    update(
        project,
        &WAKE,
        jobs.iter().filter(|job| !job.is_held() && job.is_asleep && job.lacks_task()),
    )
}

pub fn add_replica<'a>(project: &Project, jobs: impl Iterator<Item = &'a OpenJob>) -> Result<()> {
    update(project, &ADD_REPLICA, jobs)
}

pub fn cancel<'a>(project: &Project, jobs: impl Iterator<Item = &'a OpenJob>) -> Result<()> {
    let cancel = format!(
        "UPDATE workunit SET error_mask = {}, transition_time = UNIX_TIMESTAMP() WHERE canonical_resultid = 0 AND id IN",
        crate::states::CANCELLED
    );
    update(project, &[&cancel], jobs)
}

/// Pairs of a host and an app version.
pub type Resting = BTreeSet<(u64, u64)>;

/// Has the scheduler send these hosts no more of those versions, and all others whatever it would.
pub fn rest_only(project: &Project, wanted: &Resting) -> Result<()> {
    let rows = project.query(
        "SELECT host_id, app_version_id FROM host_app_version WHERE n_jobs_today >= ?",
        &[Number(RESTING)],
    )?;
    let now: Resting =
        rows.iter().map(|row| Ok((row.number(0)?, row.number(1)?))).collect::<Result<_>>()?;
    for (pairs, count) in [(wanted - &now, "n_jobs_today + ?"), (&now - wanted, "n_jobs_today % ?")]
    {
        let conditions = pairs
            .iter()
            .map(|(host, version)| format!("host_id = {host} AND app_version_id = {version}"));
        for conditions in Vec::from_iter(conditions).chunks(200) {
            let statement = format!(
                "UPDATE host_app_version SET n_jobs_today = {count} WHERE {}",
                conditions.join(" OR ")
            );
            project.query(&statement, &[Number(RESTING)])?;
        }
    }
    Ok(())
}
