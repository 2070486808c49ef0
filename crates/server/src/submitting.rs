//! Adding jobs to a batch, and making their workunits. Each step can be made twice.

use std::collections::HashMap;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::server::{Limits, Templates};
use boincpack_boinc::slot::ARGUMENTS_FILE;
use boincpack_boinc::validation::Comparison;
use boincpack_pack::Digest;
use boincpack_support::files::{unless_missing, write_durable};
use boincpack_support::text::{last_lines, printable};

use crate::batch::{Attempt, Batch, numbered_folders};
use crate::database::Parameter::{Number, Text};
use crate::project::Project;
use crate::protocol::{App, Job, JobState};
use crate::states::histories;
use crate::{inputs, results};

/// The `state` of BOINC's row for a batch.
const IN_PROGRESS: u64 = 1;
pub const ABORTED: u64 = 3;
pub const RETIRED: u64 = 4;

/// Its number is also above any that workunits made by hand have taken without a row.
const ADD_ROW: &str = "INSERT INTO batch (id, user_id, create_time, logical_start_time, logical_end_time,
        est_completion_time, njobs, fraction_done, nerror_jobs, state, completion_time, credit_estimate,
        credit_canonical, credit_total, name, app_id, project_state, description, expire_time)
    SELECT 1 + GREATEST(?, COALESCE((SELECT MAX(id) FROM batch), 0), COALESCE((SELECT MAX(batch) FROM workunit), 0)),
        COALESCE((SELECT MIN(user_id) FROM user_submit WHERE manage_all), 0),
        UNIX_TIMESTAMP(), 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, ?, app.id, 0, ?, 0
    FROM app WHERE app.name = ?";

/// Gives the numbers of those of the `given` jobs that have no workunit yet.
pub fn open(project: &Project, name: &str, app: &App, given: Vec<Job>) -> Result<Vec<usize>> {
    ensure_can_judge(project, &app.templates)?;
    let batch = match Batch::find(project, name)? {
        Some(batch) => batch,
        None => Batch::create(project, row_for(project, name, &app.name)?, name, &app.name)?,
    };
    ensure_takes_work(project, &batch, app)?;
    let mut jobs = batch.jobs()?;
    let known: HashMap<String, usize> = jobs.iter().map(|job| job.name.clone()).zip(0..).collect();
    let mut numbers = Vec::new();
    for job in given {
        match known.get(&job.name) {
            Some(&number) => {
                ensure!(
                    jobs[number] == job,
                    "the batch has its job `{}` with other inputs, arguments or size, so nothing was sent; \
                     give the job or the batch another name",
                    printable(&job.name)
                );
                numbers.push(number);
            }
            None => {
                numbers.push(jobs.len());
                jobs.push(job);
            }
        }
    }
    if jobs.len() > known.len() {
        batch.write_jobs(&jobs)?;
    }
    let histories = histories(project, &batch, &jobs)?;
    numbers.retain(|number| histories[*number].attempt.is_none());
    Ok(numbers)
}

/// A run that was killed may have made the row already, and its description then finds it.
fn row_for(project: &Project, name: &str, app: &str) -> Result<u64> {
    let description = format!("boincpack {}", Digest::of_json(&(name, app)).short(16));
    let find = || {
        project.query(
            "SELECT id FROM batch WHERE description = ? AND state = 0",
            &[Text(&description)],
        )
    };
    if find()?.is_empty() {
        // BOINC's pages print this name as it is.
        let is_safe = |c: char| c.is_ascii_alphanumeric() || " ._-+,:=()".contains(c);
        let shown =
            String::from_iter(name.chars().take(200).map(|c| if is_safe(c) { c } else { '_' }));
        let taken = numbered_folders(project, results::RESULTS)?
            .into_iter()
            .chain(Batch::all(project)?.into_iter().map(|batch| batch.id));
        project.query(
            ADD_ROW,
            &[Number(taken.max().unwrap_or(0)), Text(&shown), Text(&description), Text(app)],
        )?;
    }
    find()?.first().with_context(|| format!("the project has no app {app}"))?.number(0)
}

fn ensure_takes_work(project: &Project, batch: &Batch, app: &App) -> Result<()> {
    ensure!(
        batch.app == app.name,
        "that batch is for {}; give --app {0}, or another name",
        batch.app
    );
    let retired = project.query(
        "SELECT 1 FROM batch WHERE id = ? AND state = ?",
        &[Number(batch.id), Number(RETIRED)],
    )?;
    ensure!(retired.is_empty(), "that batch is retired; run `batch remove`, or give another name");
    Ok(())
}

/// Refuses what would leave every result without a verdict.
fn ensure_can_judge(project: &Project, templates: &Templates) -> Result<()> {
    /// `script_validator` has this much room for its command, which names two results' outputs.
    const LONGEST_COMMAND: usize = 4000;
    let longest_path =
        project.uploads.path("bp10000_1000000_10_10_r2147483647_10").as_os_str().len() + 3;
    let most = LONGEST_COMMAND / (2 * longest_path);
    ensure!(
        templates.outputs.len() <= most,
        "BOINC's validator can name only {most} outputs here; put them into one of [workunit] archives"
    );
    for (key, rule) in &templates.validation.0 {
        let Comparison::Script(text) = &rule.comparison else { continue };
        let first_line = text.lines().next().unwrap_or_default().trim_start_matches("#!");
        let mut words = first_line.split_whitespace();
        let interpreter = words
            .find(|word| !word.ends_with("/env") && !word.starts_with('-'))
            .unwrap_or_default();
        let found = Command::new("sh")
            .args(["-c", r#"[ -x "$(command -v "$0")" ]"#, interpreter])
            .status()?;
        ensure!(
            found.success(),
            "the script that judges {key} needs {interpreter}; install that on the server"
        );
    }
    Ok(())
}

/// Makes the first workunit of each of `numbers`, or else the next of each job that has come to nothing.
pub fn start(
    project: &Project,
    batch: &Batch,
    app: &App,
    numbers: Option<&[usize]>,
) -> Result<usize> {
    ensure_takes_work(project, batch, app)?;
    ensure_can_judge(project, &app.templates)?;
    if numbers.is_none() {
        results::give_up_damaged(project, batch)?;
    }
    let jobs = batch.jobs()?;
    let before = histories(project, batch, &jobs)?;
    let mut attempts = Vec::new();
    for job in numbers.map_or(Vec::from_iter(0..jobs.len()), <[_]>::to_vec) {
        let history = before.get(job).context("the batch has no such job")?;
        let is_due = match numbers {
            Some(_) => history.attempt.is_none(),
            None => matches!(history.state, JobState::Failed(_) | JobState::Cancelled),
        };
        if is_due {
            ensure_can_run(project, &jobs[job], app)
                .with_context(|| format!("cannot send the job `{}`", printable(&jobs[job].name)))?;
            attempts.push(Attempt { job, number: history.attempt.map_or(0, |number| number + 1) });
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
        complaint = create_work(project, batch, app, &jobs, &attempts)?;
        // Its exit status does not tell.
        let after = histories(project, batch, &jobs)?;
        attempts.retain(|attempt| after[attempt.job].attempt < Some(attempt.number));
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
    for input in &job.inputs {
        let is_taken = app.templates.inputs.contains(&input.name)
            || input.name == ARGUMENTS_FILE && app.takes_arguments;
        ensure!(
            is_taken,
            "{} no longer takes its {}; submit it anew, under another name",
            app.name,
            input.name
        );
        let stored = inputs::path(project, input.sha256);
        ensure!(
            stored.metadata().is_ok_and(|found| found.len() == input.size),
            "its {} is gone from {}; submit it anew, under another name",
            input.name,
            stored.display()
        );
    }
    for name in app.templates.required_inputs() {
        let is_given = job.inputs.iter().any(|input| input.name == *name);
        ensure!(is_given, "{} now needs {name}; submit it anew, under another name", app.name);
    }
    Ok(())
}

/// Gives the last lines of its errors.
fn create_work(
    project: &Project,
    batch: &Batch,
    app: &App,
    jobs: &[Job],
    attempts: &[Attempt],
) -> Result<String> {
    let output_xml = app.templates.output_xml();
    let output_template =
        format!("templates/boincpack_{}", Digest::of(output_xml.as_bytes()).short(24));
    fs_err::create_dir_all(project.root.join("templates"))?;
    write_durable(&project.root.join(&output_template), output_xml.as_bytes())?;

    let scratch = Path::new("boincpack/submitting");
    unless_missing(fs_err::remove_dir_all(scratch))?;
    fs_err::create_dir(scratch)?;
    // From a file, since a pipe that broke would leave it half a line.
    let mut lines = BufWriter::new(fs_err::File::create(scratch.join("lines"))?);
    let mut input_templates = HashMap::new();
    for attempt in attempts {
        let job = &jobs[attempt.job];
        let names = Vec::from_iter(job.inputs.iter().map(|input| input.name.as_str()));
        let size = format!("{:.2e}", job.size);
        let next = input_templates.len();
        let template = *input_templates.entry((names.clone(), size.clone())).or_insert(next);
        let path = scratch.join(template.to_string());
        if template == next {
            fs_err::write(&path, input_template(&app.templates, &names, size.parse()?))?;
        }
        let files = String::from_iter(
            job.inputs.iter().map(|input| format!(" {}", inputs::name(input.sha256))),
        );
        writeln!(
            lines,
            "--wu_name {} --wu_template {}{files}",
            batch.workunit(*attempt),
            path.display()
        )?;
    }
    lines.flush()?;
    // No workunit may outlast its inputs in a power cut.
    let synced = Command::new("sync").arg("-f").arg(&project.downloads.folder).status()?;
    ensure!(synced.success(), "cannot write {} to disk", project.downloads.folder.display());

    let mut command = Command::new("bin/create_work");
    command.args([
        "--appname",
        &app.name,
        "--batch",
        &batch.id.to_string(),
        "--result_template",
        &output_template,
        "--stdin",
    ]);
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

/// For a job of this `size` that has these `inputs`.
fn input_template(templates: &Templates, inputs: &[&str], size: f64) -> String {
    let Limits { fpops_estimate, fpops_bound, .. } = templates.limits;
    let limits = Limits {
        fpops_estimate: Some(size * fpops_estimate.unwrap_or(Limits::USUAL_FPOPS_ESTIMATE)),
        // However small a job is, it may have to install the app.
        fpops_bound: fpops_bound.map(|bound| bound * size.max(1.0)),
        ..templates.limits.clone()
    };
    let inputs = inputs.iter().map(ToString::to_string).collect();
    Templates { inputs, limits, ..templates.clone() }.input_xml_keeping_all()
}
