//! What tasks have taken on hosts, beside what their recipe states.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use boincpack_boinc::Version;
use boincpack_boinc::server::Limits;
use boincpack_model::{Cell, Manifest};
use boincpack_server::database::Parameter::{Number, Text};
use boincpack_server::database::Row;
use boincpack_support::units::bytes;
use serde::Serialize;

use crate::{AppVersion, Project, VersionState, VersionStatus};

/// The valid ones of an app's newest results. A job that was made under this version has its recipe's
/// estimate, scaled by the job's size. A test's jobs may be shorter than real ones.
const MEASURED: &str = "SELECT r.app_version_id, r.elapsed_time, r.flops_estimate, COALESCE(h.p_fpops, 0),
        IF(w.create_time < v.create_time, 0, COALESCE(w.rsc_fpops_est, 0)), r.peak_working_set_size, r.peak_disk_usage,
        r.batch IN (SELECT id FROM batch WHERE description LIKE 'boincpack test %')
    FROM (SELECT app_version_id, validate_state, workunitid, hostid, batch, elapsed_time, flops_estimate, peak_working_set_size, peak_disk_usage
          FROM result WHERE appid = (SELECT id FROM app WHERE name = ?) AND server_state = 5 ORDER BY id DESC LIMIT 10000) r
    JOIN app_version v ON v.id = r.app_version_id LEFT JOIN workunit w ON w.id = r.workunitid LEFT JOIN host h ON h.id = r.hostid
    WHERE r.validate_state = 1 AND v.version_num = ?";

const LEAST_RESULTS: usize = 3;
/// The room that a suggested limit leaves above the measured peak.
const MARGIN: f64 = 1.25;

/// What one release's tasks have taken.
#[derive(Serialize)]
pub struct Estimates {
    /// Its app.
    pub app: String,
    /// Its number.
    pub version: Version,
    /// How many valid results the three figures are from.
    pub results: usize,
    /// The median of the time that they ran.
    pub seconds: f64,
    /// The operations of a job of size 1, which is their median.
    pub operations: Option<Estimate>,
    /// The bytes of memory that 99 in 100 kept within.
    pub memory: Option<Estimate>,
    /// The same for the disk in their slots.
    pub disk: Option<Estimate>,
    /// The seconds of each valid result, by cell and in order.
    #[serde(skip)]
    pub seconds_by_cell: BTreeMap<String, Vec<f64>>,
}

/// One figure.
#[derive(Serialize)]
pub struct Estimate {
    /// What hosts have reported.
    pub measured: f64,
    /// What the recipe states, or the default.
    pub stated: f64,
    /// The line for the recipe, if the two are far apart.
    pub line: Option<String>,
}

struct Measured {
    cell: String,
    seconds: f64,
    /// Its operations over its job's estimate, or 0.
    against_estimate: f64,
    memory: f64,
    disk: f64,
    is_of_test: bool,
}

impl Project<'_> {
    /// For each app's newest release that has valid results. `lines` are those of [`Self::status`].
    pub fn estimates(&self, lines: &[VersionStatus]) -> Result<Vec<Estimates>> {
        let proven = lines
            .iter()
            .filter(|line| line.state == VersionState::Offered && line.successes > Some(0));
        let mut found = Vec::new();
        for (app, version) in
            BTreeSet::from_iter(proven.map(|line| (&line.version.app, line.version.version)))
        {
            let Some(release) = self.record(app, version)? else { continue };
            let cell_of = |line: &VersionStatus| {
                release
                    .cells
                    .iter()
                    .find(|cell| AppVersion::of(&release, cell).is_same(&line.version))
            };
            let cells = BTreeMap::from_iter(
                lines.iter().filter_map(|line| Some((line.version.id, cell_of(line)?))),
            );
            let mut measured = Vec::new();
            for row in self.query(MEASURED, &[Text(app), Number(version.number().into())])? {
                measured.extend(
                    cells.get(&row.number(0)?).map(|cell| Measured::of(&row, cell)).transpose()?,
                );
            }
            found.push(Estimates::of(&release, measured));
        }
        Ok(found)
    }
}

impl Measured {
    fn of(row: &Row, cell: &Cell) -> Result<Self> {
        let (seconds, of_processor, estimate): (f64, f64, f64) =
            (row.number(1)?, row.number(3)?, row.number(4)?);
        // The scheduler's figure comes to make up for a wrong estimate, but for a card, or a
        // number of cores that the volunteer chooses, there is no other.
        let speed = if cell.needs.accelerator.is_gpu()
            || cell.needs.most_cpus.is_some()
            || of_processor == 0.0
        {
            row.number(2)?
        } else {
            of_processor * cell.needs.cpus
        };
        Ok(Self {
            cell: cell.original_name(),
            seconds,
            against_estimate: if estimate > 0.0 { seconds * speed / estimate } else { 0.0 },
            memory: row.number(5)?,
            disk: row.number(6)?,
            is_of_test: row.text(7) == "1",
        })
    }
}

impl Estimates {
    fn of(release: &Manifest, mut measured: Vec<Measured>) -> Self {
        measured.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        let mut seconds_by_cell: BTreeMap<String, Vec<f64>> = BTreeMap::new();
        measured.iter().for_each(|result| {
            seconds_by_cell.entry(result.cell.clone()).or_default().push(result.seconds)
        });
        measured.retain(|result| !result.is_of_test);
        let percentile = |percent: usize, figure: fn(&Measured) -> f64| {
            let mut figures =
                Vec::from_iter(measured.iter().map(figure).filter(|figure| *figure > 0.0));
            figures.sort_by(f64::total_cmp);
            (figures.len() >= LEAST_RESULTS).then(|| figures[figures.len() * percent / 100])
        };
        let limits = &release.workunit.limits;
        let stated = limits.fpops_estimate.unwrap_or(Limits::USUAL_FPOPS_ESTIMATE);
        let operations = percentile(50, |result| result.against_estimate).map(|ratio| {
            let measured = ratio * stated;
            let line = (!(0.5..=2.0).contains(&ratio))
                .then(|| format!("fpops_estimate = {:.1e}", measured.clamp(1e6, 1e23)));
            Estimate { measured, stated, line }
        });
        let limit = |key: &str, measured: f64, stated: u64| {
            let (stated, wanted) = (stated as f64, (MARGIN * measured / 1e8).ceil() * 1e8);
            let is_off = measured > 0.9 * stated || stated > 4.0 * wanted;
            Estimate {
                measured,
                stated,
                line: is_off.then(|| format!("{key} = \"{}\"", bytes(wanted as u64))),
            }
        };
        Self {
            app: release.app.clone(),
            version: release.version,
            results: measured.len(),
            seconds: percentile(50, |result| result.seconds).unwrap_or(0.0),
            operations,
            memory: percentile(99, |result| result.memory).map(|peak| {
                limit("memory", peak, limits.memory_bound.unwrap_or(Limits::USUAL_MEMORY_BOUND))
            }),
            disk: percentile(99, |result| result.disk)
                .map(|peak| limit("slot_disk", peak, release.trial.slot_disk)),
            seconds_by_cell,
        }
    }
}
