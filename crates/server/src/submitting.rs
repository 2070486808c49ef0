//! Adding jobs to a batch, and choosing those that are to be sent. Each step can be made twice.

use std::collections::{BTreeMap, HashMap};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::server::Templates;
use boincpack_boinc::validation::Comparison;
use boincpack_pack::Digest;
use boincpack_support::text::printable;

use crate::batch::{Batch, Event, Outcome, numbered_folders};
use crate::course::Course;
use crate::database::Parameter::{Number, Text};
use crate::project::{Project, now};
use crate::protocol::{App, Job, JobState, Selection, Stage, Started};
use crate::queue::{self, OpenJob};
use crate::states::{JobHistory, histories};
use crate::{chains, limits, pacing, results, workunits};

/// The `state` of BOINC's row for a batch.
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

/// Adds the `given` jobs, each with so many `steps`. Gives the numbers of those that have no workunit yet.
pub fn open(
    project: &Project,
    name: &str,
    course: Course,
    given: Vec<Job>,
    steps: u32,
) -> Result<Vec<usize>> {
    let app = &course.app;
    ensure_can_judge(project, &app.templates)?;
    let batch = match Batch::find(project, name)? {
        Some(batch) => batch,
        None => Batch::create(project, row_for(project, name, &course)?, name, &course)?,
    };
    ensure_takes_work(project, &batch, app)?;
    let mut jobs = batch.jobs()?;
    let key = |job: &Job| (job.name.clone(), job.step.max(1));
    let known: HashMap<_, usize> = jobs.iter().map(key).zip(0..).collect();
    let mut add = |job: Job| {
        let Some(&number) = known.get(&key(&job)) else {
            jobs.push(job);
            return Ok(jobs.len() - 1);
        };
        ensure!(
            jobs[number] == job,
            "the batch has its job `{}` with other inputs, arguments, size or kind of steps, so nothing was sent; \
             give the job or the batch another name",
            printable(&job.name)
        );
        Ok(number)
    };
    let mut numbers = Vec::new();
    for job in given {
        let first = Job { step: steps.min(1), ..job };
        let model = (steps > 1).then(|| first.clone());
        let mut last = add(first)?;
        numbers.push(last);
        for (step, first) in (2..=steps).zip(model.iter().cycle()) {
            last = add(chains::later_step(first, step, last, &app.templates))?;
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
fn row_for(project: &Project, name: &str, course: &Course) -> Result<u64> {
    let app = course.app.name.as_str();
    // Statements that leave tests out go by these words.
    let kind = if course.tested.is_empty() { "boincpack" } else { "boincpack test" };
    let description = format!("{kind} {}", Digest::of_json(&(name, app)).short(16));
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

/// Sends jobs because somebody has asked. Unless `is_all_at_once`, the batch must then prove itself.
pub fn start(
    project: &Project,
    batch: &Batch,
    app: App,
    selection: &Selection,
    is_all_at_once: bool,
) -> Result<Started> {
    ensure_takes_work(project, batch, &app)?;
    ensure_can_judge(project, &app.templates)?;
    let earlier = Course::of(batch)?;
    let outdated =
        Some(earlier.app.templates.clone()).filter(|templates| *templates != app.templates);
    let mut course = Course { app, ..earlier };
    let is_paused = matches!(course.stage, Stage::Paused(_));
    let is_resuming = matches!(selection, Selection::Resume);
    match selection {
        Selection::New(_) => {}
        Selection::Retry if is_paused => {
            bail!("that batch is paused; mend the cause, and run `batch resume`")
        }
        Selection::Resume if !is_paused => {
            bail!("that batch is not paused; to send its failed jobs again, run `batch retry`")
        }
        Selection::Retry | Selection::Resume => results::give_up_damaged(project, batch)?,
    }
    // A fix may lie in the limits or the rules, which the waiting jobs get only by being made anew.
    if let Some(outdated) = outdated.filter(|_| is_resuming) {
        let has_same_rules = outdated.validation == course.app.templates.validation;
        let is_idle = |job: &&OpenJob| job.running == 0 && (job.returned == 0 || !has_same_rules);
        queue::cancel(project, OpenJob::all(project, batch)?.iter().filter(is_idle))?;
    }
    let jobs = batch.jobs()?;
    let mut histories = histories(project, batch, &jobs)?;
    let numbers = selected(selection, &jobs, &histories);
    let raised = match selection {
        Selection::New(_) => BTreeMap::new(),
        _ => limits::raise(project, batch, &numbers, &mut histories)?,
    };
    let has_news = !numbers.is_empty() || is_all_at_once && course.stage == Stage::Proving;
    if !is_paused && has_news {
        begin_anew(project, batch, &mut course, is_all_at_once)?;
    }
    let count =
        workunits::make(project, batch, &course, jobs, histories, &numbers, |_, error| Err(error))?;
    // Last, so that a `resume` that was killed can be run again.
    if is_resuming {
        begin_anew(project, batch, &mut course, is_all_at_once)?;
    }
    if has_news || is_resuming {
        pacing::pace(project, batch, false)?;
    }
    Ok(Started { jobs: count, raised })
}

fn begin_anew(
    project: &Project,
    batch: &Batch,
    course: &mut Course,
    is_all_at_once: bool,
) -> Result<()> {
    course.since = now();
    course.enter(if is_all_at_once { Stage::Running } else { Stage::Proving }, project, batch)
}

/// In order.
fn selected(selection: &Selection, jobs: &[Job], histories: &[JobHistory]) -> Vec<usize> {
    let can_start = |number: usize| {
        jobs[number]
            .after
            .is_none_or(|before| matches!(histories[before].state, JobState::Succeeded(_)))
    };
    let has_come_to_nothing = |number: &usize| {
        matches!(histories[*number].state, JobState::Failed(_) | JobState::Cancelled)
            && can_start(*number)
    };
    match selection {
        Selection::New(numbers) => {
            let is_new = |number: &usize| {
                histories.get(*number).is_some_and(|history| history.attempt.is_none())
            };
            numbers.iter().copied().filter(is_new).collect()
        }
        _ => (0..jobs.len()).filter(has_come_to_nothing).collect(),
    }
}

/// Makes the next step of each chain whose last has succeeded, and sends unlucky jobs again.
pub fn start_due(project: &Project, batch: &Batch) -> Result<()> {
    let jobs = batch.jobs()?;
    let histories = histories(project, batch, &jobs)?;
    let numbers = Vec::from_iter((0..jobs.len()).filter(|number| histories[*number].is_due));
    // Nobody is there to be told, so the job fails with the cause.
    let fail = |attempt, error| {
        batch.record(&Event::Ended {
            attempt,
            time: now(),
            outcome: Outcome::Lost(format!("{error:#}")),
        })
    };
    workunits::make(project, batch, &Course::of(batch)?, jobs, histories, &numbers, fail).map(drop)
}
