//! Chains: jobs whose steps each start from the last one's outputs. A batch lists each step as a job.

use std::collections::BTreeSet;

use anyhow::Result;
use boincpack_boinc::server::Templates;
use boincpack_pack::Digest;

use crate::batch::{Batch, Event, Outcome};
use crate::project::Project;
use crate::protocol::{Job, JobFile};
use crate::states::JobHistory;
use crate::{inputs, results};

/// The step `step` of the chain that starts with `first`, but for what it takes from the job `after`.
pub fn later_step(first: &Job, step: u32, after: usize, templates: &Templates) -> Job {
    let mut job = Job { step, after: Some(after), ..first.clone() };
    job.inputs.retain(|input| !templates.chain.values().any(|fed| *fed == input.name));
    job
}

/// Puts the outputs of the step `before` among the project's inputs, and gives them by their new
/// names. `None` if one is damaged, which fails that step.
pub fn carry(
    project: &Project,
    batch: &Batch,
    before: usize,
    history: &JobHistory,
    templates: &Templates,
) -> Result<Option<Vec<JobFile>>> {
    let mut carried = Vec::new();
    for (output, path) in results::outputs(project, batch, before, history).into_iter().flatten() {
        let Some(name) = templates.chain.get(&output.name) else { continue };
        // Without its folder, as when a disk is away, nothing is known to be lost.
        fs_err::metadata(results::folder(project, batch.id))?;
        if !fs_err::exists(&path)?
            || !inputs::store(project, batch, output, &mut fs_err::File::open(path)?)?
        {
            results::record_loss(batch, before, history, &output.name)?;
            return Ok(None);
        }
        carried.push(JobFile { name: name.clone(), ..output.clone() });
    }
    Ok(Some(carried))
}

/// The outputs that may have become inputs.
pub fn carried_outputs(batch: &Batch, jobs: &[Job]) -> Result<BTreeSet<Digest>> {
    let followed = BTreeSet::from_iter(jobs.iter().filter_map(|job| job.after));
    let mut outputs = BTreeSet::new();
    if !followed.is_empty() {
        batch.each_event(|event| {
            if let Event::Ended { attempt, outcome: Outcome::Succeeded(success), .. } = event
                && followed.contains(&attempt.job)
            {
                outputs.extend(success.outputs.iter().map(|output| output.sha256));
            }
        })?;
    }
    Ok(outputs)
}
