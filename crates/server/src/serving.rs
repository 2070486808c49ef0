//! Answering one request of the `batch` commands. They hold the project's lock for those that change a batch.

use std::collections::BTreeMap;
use std::io::{BufRead, Write};

use anyhow::{Context, Result, ensure};
use boincpack_support::text::printable;

use crate::batch::{Batch, Event};
use crate::course::Course;
use crate::project::{Project, now};
use crate::protocol::{Job, JobStatus, Request, SERVE, Stage, read_line, read_lines, write_line};
use crate::states::{histories, progress, status};
use crate::{ending, inputs, results, submitting};

pub fn serve(
    project: &Project,
    arguments: &[String],
    from: &mut dyn BufRead,
    to: &mut dyn Write,
) -> Result<()> {
    ensure!(
        arguments == [SERVE],
        "the project's program is of another boincpack; run `publish --set-up` with this one"
    );
    let named = |name: &str| Batch::named(project, name);
    let request = read_line(from)?.context("no request has arrived")?;
    let is_change =
        matches!(request, Request::Start { .. } | Request::Cancel(_) | Request::Remove(_));
    let _turn = is_change.then(|| project.lock_batches()).transpose()?;
    match request {
        Request::Open { batch, app, count, steps, tested } => {
            let jobs = read_lines(from)?;
            ensure!(jobs.len() == count, "the list of jobs was cut short");
            // Only now, so that a slow line does not keep the pacer waiting.
            let _turn = project.lock_batches()?;
            let course = Course { stage: Stage::Proving, since: now(), app, tested };
            write_line(to, &submitting::open(project, &batch, course, jobs, steps)?)?;
        }
        Request::Lacking(batch, jobs) => {
            write_line(to, &inputs::lacking(project, &named(&batch)?, &jobs)?)?
        }
        Request::Upload(batch) => {
            write_line(to, &inputs::receive(project, &named(&batch)?, from)?)?
        }
        Request::Start { batch, app, jobs, is_all_at_once } => write_line(
            to,
            &submitting::start(project, &named(&batch)?, app, &jobs, is_all_at_once)?,
        )?,
        Request::Status(name) => {
            let batches =
                name.map_or_else(|| Batch::all(project), |name| Ok(vec![named(&name)?]))?;
            let statuses = batches.iter().map(|batch| status(project, batch));
            write_line(to, &statuses.collect::<Result<Vec<_>>>()?)?;
        }
        Request::Progress(batch) => write_line(to, &progress(project, &named(&batch)?)?)?,
        Request::Names(workunits) => write_line(to, &names(project, &workunits)?)?,
        Request::List(batch) => {
            let batch = named(&batch)?;
            let jobs = batch.jobs()?;
            for (history, Job { name, step, .. }) in
                histories(project, &batch, &jobs)?.into_iter().zip(jobs)
            {
                write_line(
                    to,
                    &JobStatus { name, step, state: history.state, is_fetched: history.is_fetched },
                )?;
            }
        }
        Request::Send(batch, jobs) => results::send(project, &named(&batch)?, &jobs, to)?,
        Request::Fetched(batch, jobs) => {
            write_line(to, &named(&batch)?.record(&Event::Fetched(jobs))?)?
        }
        Request::Cancel(batch) => write_line(to, &ending::cancel(project, &named(&batch)?)?)?,
        Request::Remove(batch) => write_line(to, &ending::remove(project, named(&batch)?)?)?,
    }
    Ok(())
}

fn names(project: &Project, workunits: &[String]) -> Result<BTreeMap<String, String>> {
    let mut names = BTreeMap::new();
    for batch in Batch::all(project)? {
        let own = Vec::from_iter(
            workunits.iter().filter_map(|name| Some((name, batch.attempt_of(name)?))),
        );
        let jobs = if own.is_empty() { Vec::new() } else { batch.jobs()? };
        for (workunit, attempt) in own {
            let Some(Job { name, step, .. }) = jobs.get(attempt.job) else { continue };
            let step = if *step > 0 { format!(" step {step}") } else { String::new() };
            names.insert(workunit.clone(), printable(&format!("{}/{name}{step}", batch.name)));
        }
    }
    Ok(names)
}
