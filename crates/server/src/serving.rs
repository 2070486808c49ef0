//! Answering one request of the `batch` commands. They hold the project's lock for those that change a batch.

use std::io::{BufRead, Write};

use anyhow::{Context, Result, ensure};

use crate::batch::{Batch, Event};
use crate::project::Project;
use crate::protocol::{Job, JobStatus, Request, SERVE, read_line, read_lines, write_line};
use crate::states::{histories, status};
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
    match read_line(from)?.context("no request has arrived")? {
        Request::Open { batch, app, count } => {
            let jobs = read_lines(from)?;
            ensure!(jobs.len() == count, "the list of jobs was cut short");
            write_line(to, &submitting::open(project, &batch, &app, jobs)?)?;
        }
        Request::Lacking(batch, jobs) => {
            write_line(to, &inputs::lacking(project, &named(&batch)?, &jobs)?)?
        }
        Request::Upload(batch) => {
            write_line(to, &inputs::receive(project, &named(&batch)?, from)?)?
        }
        Request::Start { batch, app, jobs } => {
            write_line(to, &submitting::start(project, &named(&batch)?, &app, jobs.as_deref())?)?
        }
        Request::Status(name) => {
            let batches =
                name.map_or_else(|| Batch::all(project), |name| Ok(vec![named(&name)?]))?;
            let statuses = batches.iter().map(|batch| status(project, batch));
            write_line(to, &statuses.collect::<Result<Vec<_>>>()?)?;
        }
        Request::List(batch) => {
            let batch = named(&batch)?;
            let jobs = batch.jobs()?;
            for (history, Job { name, .. }) in
                histories(project, &batch, &jobs)?.into_iter().zip(jobs)
            {
                write_line(
                    to,
                    &JobStatus { name, state: history.state, is_fetched: history.is_fetched },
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
