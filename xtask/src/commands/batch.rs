//! `batch`.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use boincpack_jobs::TABLE_FILE;
use boincpack_project::{BatchReport, Fetch, Project, Submission, SubmitOptions};
use boincpack_server::protocol::{BatchStatus, Selection, Stage};
use boincpack_support::progress::Reporter;
use boincpack_support::text::{counted, listed, printable};
use boincpack_support::units::{bytes, duration};
use serde_json::json;

use crate::flags::{self, BatchCommand};
use crate::table::table;
use crate::terminal::Terminal;

const MOST_FAULTS_SHOWN: usize = 10;

pub fn run(command: &BatchCommand, terminal: &Terminal) -> Result<()> {
    let open = |place| Project::open(place, terminal);
    match command {
        #[cfg(unix)]
        BatchCommand::Try(flags) => try_here(flags, terminal),
        BatchCommand::Submit(flags::SubmitFlags { source, app, name, project, steps, sending }) => {
            let options = SubmitOptions {
                arguments: &source.arguments,
                steps: steps.map_or(0, u32::from),
                ..options(sending)
            };
            print_submission(&open(project)?.submit(&source.jobs, app, name, options)?, terminal)
        }
        BatchCommand::Retry(flags) => resend(flags, Selection::Retry, terminal),
        BatchCommand::Resume(flags) => resend(flags, Selection::Resume, terminal),
        BatchCommand::Status(flags) => status(flags, terminal),
        BatchCommand::Fetch(flags) => fetch(flags, terminal),
        BatchCommand::Cancel(batch) => {
            let cancelled = open(&batch.project)?.cancel_batch(&batch.name)?;
            terminal.print(&json!({ "cancelled": cancelled }), || {
                format!("Cancelled {}. The batch's results stay, and `batch retry` sends those jobs again.", counted(cancelled, "job"))
            })
        }
        BatchCommand::Remove(flags::RemoveFlags { name, change }) => {
            let removed =
                open(&change.project)?.remove_batch(name, &change.allow, change.dry_run)?;
            let verb = if change.dry_run { "Would remove" } else { "Removed" };
            terminal.print(&json!({ "removed": removed }), || {
                format!(
                    "{verb} {}, with the inputs and results of its {}.",
                    printable(name),
                    counted(removed.jobs, "job")
                )
            })
        }
    }
}

fn options(flags: &flags::SendingFlags) -> SubmitOptions<'_> {
    SubmitOptions {
        is_all_at_once: flags.all_at_once,
        allowed: &flags.allow,
        ..SubmitOptions::default()
    }
}

fn resend(flags: &flags::RetryFlags, jobs: Selection, terminal: &Terminal) -> Result<()> {
    let project = Project::open(&flags.batch.project, terminal)?;
    print_submission(&project.resend(&flags.batch.name, jobs, options(&flags.sending))?, terminal)
}

fn print_submission(submission: &Submission, terminal: &Terminal) -> Result<()> {
    let Submission { submitted, submitted_before, uploaded_files, uploaded_bytes, raised, batch } =
        submission;
    terminal.print(submission, || {
        let mut text = format!("Submitted {}", counted(submitted, "job"));
        text.extend((*uploaded_files > 0).then(|| {
            format!(", and copied {} ({})", counted(uploaded_files, "file"), bytes(*uploaded_bytes))
        }));
        text.extend(
            (*submitted_before > 0)
                .then(|| format!("; {submitted_before} had been submitted before")),
        );
        text.extend(raised.iter().map(|(key, count)| {
            format!(".\nRaised {key} for {} that ran into it", counted(count, "job"))
        }));
        format!("{text}.\n{}", describe(std::slice::from_ref(batch)))
    })
}

pub fn describe(batches: &[BatchReport]) -> String {
    let rows = batches.iter().map(|BatchReport { status, .. }| {
        let [jobs, waiting, running, succeeded, failed, cancelled, unfetched] = [
            status.jobs,
            status.waiting,
            status.running,
            status.succeeded,
            status.failed,
            status.cancelled,
            status.unfetched,
        ]
        .map(|count| count.to_string());
        let end = if status.is_paused() {
            "PAUSED".to_owned()
        } else if status.open() == 0 {
            "-".to_owned()
        } else {
            status.seconds_left.map_or("not known yet".to_owned(), duration)
        };
        [
            printable(&status.name),
            status.app.clone(),
            jobs,
            waiting,
            running,
            succeeded,
            failed,
            cancelled,
            unfetched,
            end,
        ]
    });
    let heading = [
        "batch",
        "app",
        "jobs",
        "waiting",
        "running",
        "succeeded",
        "failed",
        "cancelled",
        "to fetch",
        "should end in",
    ];
    let mut text = table(heading, 2, rows);
    for BatchReport { status, hindrances } in batches {
        let name = printable(&status.name);
        text.extend(hindrances.iter().map(|hindrance| format!("{name}: {hindrance}.\n")));
        text.extend(describe_stage(status).map(|stage| format!("{name}: {stage}.\n")));
        if hindrances.is_empty() && status.running == 0 && status.waiting > 0 {
            text += &format!(
                "{name}: nothing seems amiss. Hosts get its jobs when they next ask for work, after any that were queued before.\n"
            );
        }
        if status.failed > 0 && !status.is_paused() {
            text += &format!(
                "{name}: `failures` says why jobs have failed, and `batch retry` sends them again.\n"
            );
        }
    }
    text
}

fn describe_stage(status: &BatchStatus) -> Option<String> {
    Some(match &status.untested {
        Some(cells) if cells.is_empty() => "each cell has had its results".to_owned(),
        Some(cells) => format!("this test has had too few results from {}", listed(cells)),
        None if status.stage == Stage::Proving && status.waiting > 0 => {
            "a first wave goes out, and the rest follows once several hosts have given valid results".to_owned()
        }
        None => return None,
    })
}

fn status(flags: &flags::BatchStatusFlags, terminal: &Terminal) -> Result<()> {
    let look = || Project::open(&flags.project, terminal)?.batches(flags.name.as_deref());
    let batches = if flags.watch { watch(look, terminal)? } else { look()? };
    if let Some(path) = &flags.html {
        let page =
            Project::open(&flags.project, terminal)?.status_page(None, flags.name.as_deref())?;
        super::status::write_page(path, &page, terminal)?;
    }
    terminal.print(&json!({ "batches": batches }), || match batches.is_empty() {
        true => "The project has no batch. `batch submit` makes one.".to_owned(),
        false => describe(&batches),
    })?;
    ensure!(
        !flags.watch || !batches.iter().any(|batch| batch.status.is_paused()),
        "a batch is paused"
    );
    Ok(())
}

/// Looks until no job can end. Without a terminal, each change gets a line.
fn watch(
    look: impl Fn() -> Result<Vec<BatchReport>>,
    terminal: &Terminal,
) -> Result<Vec<BatchReport>> {
    const SHORTEST_PAUSE: Duration = Duration::from_secs(3);
    let bar = terminal.bar_of_jobs();
    let mut said = Vec::new();
    loop {
        let started = Instant::now();
        let batches = look()?;
        let sum = |count: fn(&BatchStatus) -> usize| {
            batches.iter().map(|batch| count(&batch.status)).sum::<usize>()
        };
        if batches.iter().all(|batch| batch.status.open() == 0 || batch.status.is_paused()) {
            bar.finish_and_clear();
            return Ok(batches);
        }
        let counts = [
            ("succeeded", sum(|batch| batch.succeeded)),
            ("failed", sum(|batch| batch.failed)),
            ("running", sum(|batch| batch.running)),
            ("waiting", sum(|batch| batch.waiting)),
        ];
        let counts = listed(counts.map(|(state, count)| format!("{count} {state}")));
        let left = batches.iter().filter_map(|batch| batch.status.seconds_left).max();
        bar.set_length(sum(|batch| batch.jobs) as u64);
        bar.set_position((sum(|batch| batch.jobs) - sum(BatchStatus::open)) as u64);
        bar.set_message(format!(
            "{counts}{}",
            left.map_or(String::new(), |left| format!("; {} left", duration(left)))
        ));
        let hindrances = batches
            .iter()
            .flat_map(|batch| &batch.hindrances)
            .map(|hindrance| format!("warning: {hindrance}"));
        let lines = Vec::from_iter(hindrances.chain(bar.is_hidden().then_some(counts)));
        for line in lines.iter().filter(|line| !said.contains(*line)) {
            bar.suspend(|| terminal.note(line));
        }
        said = lines;
        // A large batch must not keep the server busy.
        std::thread::sleep(SHORTEST_PAUSE.max(5 * started.elapsed()));
    }
}

fn fetch(flags: &flags::FetchFlags, terminal: &Terminal) -> Result<()> {
    let fetch = Project::open(&flags.batch.project, terminal)?
        .fetch_batch(&flags.batch.name, &flags.out)?;
    let Fetch { fetched, fetched_before, faults, batch } = &fetch;
    terminal.print(&fetch, || {
        let rest = [
            (batch.open() + batch.unsubmitted, "still to come"),
            (batch.failed, "failed"),
            (batch.cancelled, "cancelled"),
        ];
        let rest = listed(
            rest.iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, state)| format!("{count} {state}")),
        );
        format!(
            "Fetched {}. {} now has {} of {}{}{rest}.\nThe table of jobs is {}",
            counted(fetched, "new result"),
            flags.out.display(),
            fetched + fetched_before,
            batch.jobs,
            if rest.is_empty() { "" } else { "; " },
            flags.out.join(TABLE_FILE).display()
        )
    })?;
    let shown = Vec::from_iter(faults.iter().take(MOST_FAULTS_SHOWN).map(String::as_str));
    ensure!(
        faults.is_empty(),
        "{} could not be fetched:\n  {}",
        counted(faults.len(), "result"),
        shown.join("\n  ")
    );
    Ok(())
}

#[cfg(unix)]
fn try_here(flags: &flags::BatchTryFlags, terminal: &Terminal) -> Result<()> {
    use boincpack_cache::{Builder, Cache};
    use boincpack_trial::{BatchRequest, try_batch};

    let request = BatchRequest {
        release: &flags.release,
        platform: flags.platform.as_deref(),
        jobs: &flags.source.jobs,
        arguments: &flags.source.arguments,
        only: &flags.only,
        first: flags.first.map(usize::from),
        out: flags.out.as_deref(),
        time_limit: flags.timeout,
        cpus: crate::settings::cpus_for_jobs(),
    };
    let results =
        try_batch(Builder { cache: &Cache::open_default()?, reporter: terminal }, &request)?;
    let failed = Vec::from_iter(
        results.iter().filter_map(|result| Some((&result.job, result.failure.as_ref()?))),
    );
    terminal.print(&json!({ "jobs": results }), || {
        let failures = failed.iter().take(MOST_FAULTS_SHOWN).map(|(job, failure)| {
            format!(
                "{}: {}\n",
                printable(job),
                Vec::from_iter(failure.lines().map(printable)).join("\n  | ")
            )
        });
        let kept =
            flags.out.as_ref().map_or("To keep their outputs, give --out DIR.".to_owned(), |out| {
                format!("Their outputs are in {}", out.display())
            });
        format!(
            "{}{} of {} succeeded. {kept}",
            String::from_iter(failures),
            results.len() - failed.len(),
            counted(results.len(), "job")
        )
    })?;
    ensure!(failed.is_empty(), "{} failed", counted(failed.len(), "job"));
    Ok(())
}
