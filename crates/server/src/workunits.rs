//! Making jobs' workunits with BOINC's `create_work`. Their names are unique, so none is made twice.

use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::process::Command;

use anyhow::{Context, Error, Result, bail, ensure};
use boincpack_boinc::server::Templates;
use boincpack_boinc::slot::ARGUMENTS_FILE;
use boincpack_pack::Digest;
use boincpack_support::files::{unless_missing, write_atomic, write_durable};
use boincpack_support::text::{last_lines, printable};

use crate::batch::{Attempt, Batch};
use crate::course::Course;
use crate::database::Parameter::Number;
use crate::limits::Raised;
use crate::project::Project;
use crate::protocol::{App, Job, Stage};
use crate::states::{JobHistory, histories};
use crate::{chains, inputs};

/// The `state` of BOINC's row for a batch.
const IN_PROGRESS: u64 = 1;
const SCRATCH: &str = "boincpack/submitting";

/// Makes the next workunit of each of the jobs with these `numbers`, and counts them. `refuse` hears
/// of a job that the app cannot run.
pub fn make(
    project: &Project,
    batch: &Batch,
    course: &Course,
    mut jobs: Vec<Job>,
    before: Vec<JobHistory>,
    numbers: &[usize],
    refuse: impl Fn(Attempt, Error) -> Result<()>,
) -> Result<usize> {
    let app = &course.app;
    let mut attempts = Vec::new();
    for &number in numbers {
        let (job, history) = (&mut jobs[number], &before[number]);
        let attempt = Attempt { job: number, number: history.attempt.map_or(0, |last| last + 1) };
        if let Some(step) = job.after {
            let Some(carried) = chains::carry(project, batch, step, &before[step], &app.templates)?
            else {
                continue;
            };
            job.inputs.extend(carried);
        }
        match ensure_can_run(project, job, app) {
            Ok(()) => attempts.push((attempt, history.raised)),
            Err(error) => refuse(
                attempt,
                error.context(format!("cannot send the job `{}`", printable(&job.name))),
            )?,
        }
    }
    drop(before);
    let count = attempts.len();
    if count == 0 {
        return Ok(0);
    }
    let begin = "UPDATE batch SET state = ?, njobs = ?, completion_time = 0 WHERE id = ?";
    project.query(begin, &[Number(IN_PROGRESS), Number(jobs.len() as u64), Number(batch.id)])?;
    // The database may still be adding the rows of a run that was killed, which fails ours once.
    let mut complaint = String::new();
    for _ in 0..2 {
        complaint = create_work(project, batch, course, &jobs, &attempts)?;
        // Its exit status does not tell.
        let after = histories(project, batch, &jobs)?;
        attempts.retain(|(attempt, _)| after[attempt.job].attempt < Some(attempt.number));
        if attempts.is_empty() {
            return Ok(count);
        }
    }
    bail!(
        "bin/create_work has left {} of {count} jobs without a workunit; mend the cause, and run this again:\n{complaint}",
        attempts.len()
    )
}

/// The app may have changed since the job was first submitted.
fn ensure_can_run(project: &Project, job: &Job, app: &App) -> Result<()> {
    const FIX: &str = "submit it anew, under another name";
    ensure!(
        job.after.is_none() || !app.templates.chain.is_empty(),
        "{} no longer has a chain; {FIX}",
        app.name
    );
    for input in &job.inputs {
        let is_taken = app.templates.inputs.contains(&input.name)
            || input.name == ARGUMENTS_FILE && app.takes_arguments;
        let is_single = job.inputs.iter().filter(|other| other.name == input.name).count() == 1;
        ensure!(is_taken && is_single, "{} no longer takes its {}; {FIX}", app.name, input.name);
        let stored = inputs::path(project, input.sha256);
        ensure!(
            stored.metadata().is_ok_and(|found| found.len() == input.size),
            "its {} is gone from {}; {FIX}",
            input.name,
            stored.display()
        );
    }
    for name in app.templates.required_inputs() {
        ensure!(
            job.inputs.iter().any(|input| input.name == *name),
            "{} now needs {name}; {FIX}",
            app.name
        );
    }
    Ok(())
}

/// Gives the last lines of its errors.
fn create_work(
    project: &Project,
    batch: &Batch,
    course: &Course,
    jobs: &[Job],
    attempts: &[(Attempt, Raised)],
) -> Result<String> {
    let app = &course.app;
    let scratch = project.root.join(SCRATCH);
    unless_missing(fs_err::remove_dir_all(&scratch))?;
    fs_err::create_dir(&scratch)?;
    // From a file, since a pipe that broke would leave it half a line.
    let mut lines = BufWriter::new(fs_err::File::create(scratch.join("lines"))?);
    let mut known_flags = HashMap::new();
    for (attempt, raised) in attempts {
        let job = &jobs[attempt.job];
        let inputs = Vec::from_iter(job.inputs.iter().map(|input| input.name.clone()));
        let size = format!("{:.2e}", job.size);
        let kind = format!("{inputs:?} {size} {raised:?}");
        if !known_flags.contains_key(&kind) {
            let templates = raised.applied(&app.templates, size.parse()?);
            let input = input_template(project, Templates { inputs, ..templates.clone() }, course)?;
            known_flags.insert(
                kind.clone(),
                format!(
                    "--wu_template {input} --result_template {}",
                    output_template(project, &templates)?
                ),
            );
        }
        let files = String::from_iter(
            job.inputs.iter().map(|input| format!(" {}", inputs::name(input.sha256))),
        );
        writeln!(lines, "--wu_name {} {}{files}", batch.workunit(*attempt), known_flags[&kind])?;
    }
    lines.flush()?;
    // No workunit may outlast its inputs in a power cut.
    let synced = Command::new("sync").arg("-f").arg(&project.downloads.folder).status()?;
    ensure!(synced.success(), "cannot write {} to disk", project.downloads.folder.display());

    let mut command = Command::new(project.root.join("bin/create_work"));
    command.current_dir(&project.root).args([
        "--appname",
        &app.name,
        "--batch",
        &batch.id.to_string(),
        "--stdin",
    ]);
    command.args(["--result_template", &output_template(project, &app.templates)?]);
    command.args(
        app.templates
            .limits
            .credit
            .iter()
            .flat_map(|credit| ["--credit".to_owned(), credit.to_string()]),
    );
    let output = command
        .stdin(fs_err::File::open(scratch.join("lines"))?.into_file())
        .output()
        .context("cannot run bin/create_work")?;
    fs_err::remove_dir_all(scratch)?;
    Ok(last_lines(&output.stderr, 5))
}

/// Gives its path in the project. It is named by its content, as the `create_work` of a run that was
/// killed may still be reading.
fn input_template(project: &Project, templates: Templates, course: &Course) -> Result<String> {
    let xml = templates.input_xml_of_batch(course.stage != Stage::Running);
    let path = format!("{SCRATCH}/{}", Digest::of(xml.as_bytes()).short(16));
    write_atomic(&project.root.join(&path), xml.as_bytes())?;
    Ok(path)
}

/// The same, but this one stays, as BOINC reads it for each task.
fn output_template(project: &Project, templates: &Templates) -> Result<String> {
    let xml = templates.output_xml();
    let path = format!("templates/boincpack_{}", Digest::of(xml.as_bytes()).short(24));
    if fs_err::read(project.root.join(&path)).ok().as_deref() != Some(xml.as_bytes()) {
        fs_err::create_dir_all(project.root.join("templates"))?;
        write_durable(&project.root.join(&path), xml.as_bytes())?;
    }
    Ok(path)
}
