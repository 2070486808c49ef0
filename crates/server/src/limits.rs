//! Raising the limit that a job has run into.

use std::collections::BTreeMap;

use anyhow::Result;
use boincpack_boinc::server::{Limits, Templates};
use boincpack_boinc::validation::OutputRules;
use boincpack_failures::ClientLimit;
use serde::{Deserialize, Serialize};

use crate::batch::{Attempt, Batch, Event};
use crate::database::Parameter::{Number, Text};
use crate::project::Project;
use crate::states::JobHistory;

const AT_LIMITS: &str = "SELECT w.name, r.exit_status, w.rsc_disk_bound, r.peak_disk_usage, w.rsc_fpops_bound,
        w.rsc_memory_bound, r.peak_working_set_size, w.result_template_file
    FROM workunit w JOIN result r ON r.workunitid = w.id
    WHERE w.batch = ? AND w.error_mask <> 0 AND r.outcome = 3 AND (r.exit_status IN (196, 197, 198) OR LOCATE(?, r.stderr_out))";

/// The least that a job and its later steps get, whatever the recipe says. Zero asks for nothing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Raised {
    disk: u64,
    operations: f64,
    memory: u64,
    output: u64,
}

impl Raised {
    pub const NOTHING: Self = Self { disk: 0, operations: 0.0, memory: 0, output: 0 };

    /// For a job of this `size`.
    pub fn applied(self, templates: &Templates, size: f64) -> Templates {
        let Limits { fpops_estimate, fpops_bound, memory_bound, .. } = templates.limits;
        let raised_memory = (self.memory > 0).then(|| self.memory.max(Limits::USUAL_MEMORY_BOUND));
        Templates {
            disk_bound: templates.disk_bound.max(self.disk),
            max_output_size: templates.max_output_size.max(self.output),
            limits: Limits {
                fpops_estimate: Some(size * fpops_estimate.unwrap_or(Limits::USUAL_FPOPS_ESTIMATE)),
                // However small a job is, it may have to install the app.
                fpops_bound: fpops_bound.map(|bound| (bound * size.max(1.0)).max(self.operations)),
                memory_bound: memory_bound.max(raised_memory),
                ..templates.limits.clone()
            },
            ..templates.clone()
        }
    }
}

/// Raises limits for those of `jobs` whose last workunit ran into one. Counts them by the recipe's key.
pub fn raise(
    project: &Project,
    batch: &Batch,
    jobs: &[usize],
    histories: &mut [JobHistory],
) -> Result<BTreeMap<String, usize>> {
    let mut raised = BTreeMap::new();
    let mut reached = std::collections::BTreeSet::new();
    for row in project.query(AT_LIMITS, &[Number(batch.id), Text(ClientLimit::OUTPUT_SIGN)])? {
        let is_last = |Attempt { job, number }: &Attempt| {
            jobs.binary_search(job).is_ok() && histories[*job].attempt == Some(*number)
        };
        let Some(Attempt { job, .. }) = batch.attempt_of(&row.text(0)).filter(is_last) else {
            continue;
        };
        let own: &mut Raised = raised.entry(job).or_insert(histories[job].raised);
        // A task is stopped at its limit, so its peak is only the least that it needs.
        let beyond = |bound, peak| {
            anyhow::Ok((2.0 * row.number::<f64>(bound)?).max(1.5 * row.number::<f64>(peak)?) as u64)
        };
        let limit = ClientLimit::of(row.number(1)?, "").unwrap_or(ClientLimit::Output);
        match limit {
            ClientLimit::Disk => own.disk = own.disk.max(beyond(2, 3)?),
            ClientLimit::Time => own.operations = 4.0 * row.number::<f64>(4)?,
            ClientLimit::Memory => own.memory = own.memory.max(beyond(5, 6)?),
            ClientLimit::Output => {
                let template = fs_err::read_to_string(project.root.join(row.text(7)))?;
                own.output = OutputRules::of_template(&template)
                    .map_err(anyhow::Error::msg)?
                    .max_size
                    .saturating_mul(4);
            }
        }
        reached.insert((limit, job));
    }
    if !raised.is_empty() {
        raised.iter().for_each(|(job, limits)| histories[*job].raised = *limits);
        batch.record(&Event::Raised(raised))?;
    }
    let mut counts = BTreeMap::new();
    reached
        .into_iter()
        .for_each(|(limit, _)| *counts.entry(limit.key().to_owned()).or_default() += 1);
    Ok(counts)
}
