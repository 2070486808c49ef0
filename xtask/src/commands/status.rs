//! `status` and `failures`.

use std::path::Path;

use anyhow::{Result, ensure};
use boincpack_failures::FailureGroup;
use boincpack_project::{
    AppVersion, Estimate, Estimates, Project, RESULTS_COUNTED, VersionState, VersionStatus,
};
use boincpack_support::progress::Reporter;
use boincpack_support::text::{counted, last_lines, listed};
use boincpack_support::units::{bytes, duration};
use serde_json::json;

use crate::flags;
use crate::table::table;
use crate::terminal::Terminal;

pub fn status(flags: &flags::StatusFlags, terminal: &Terminal) -> Result<()> {
    let project = Project::open(&flags.project, terminal)?;
    let lines = project.status(flags.app.as_deref())?;
    if let Some(app) = flags.app.as_ref().filter(|_| lines.is_empty()) {
        anyhow::bail!("the project has no version of {app}; leave out --app to see its apps");
    }
    let (alarms, estimates) = (project.alarms(&lines)?, project.estimates(&lines)?);
    let paused = project.paused_batches(flags.app.as_deref())?;
    if let Some(path) = &flags.html {
        write_page(path, &project.status_page(flags.app.as_deref(), None)?, terminal)?;
    }
    let counts =
        |line: &VersionStatus| [line.successes, line.unvalidated, line.failures, line.invalid];
    let row = |line: &VersionStatus| {
        let AppVersion { app, version, boinc_platform, plan_class, .. } = line.version.clone();
        let [successes, unvalidated, failures, invalid] =
            counts(line).map(|count| count.map_or("-".to_owned(), |count| count.to_string()));
        let codes = line.exit_codes.iter().map(|(code, count)| format!("{code} x{count}"));
        let state = match line.state {
            VersionState::Stale => "STALE".to_owned(),
            other => format!("{other:?}").to_lowercase(),
        };
        let version = version.to_string();
        let codes = listed(codes);
        [
            app,
            version,
            boinc_platform,
            plan_class,
            state,
            successes,
            unvalidated,
            failures,
            invalid,
            codes,
        ]
    };
    terminal.print(&json!({ "versions": lines, "results_counted": RESULTS_COUNTED, "estimates": estimates, "alarms": alarms, "paused_batches": paused }), || {
        let shown = lines.iter().filter(|line| {
            line.state != VersionState::Retired || counts(line).iter().any(|count| *count > Some(0))
        });
        let heading = [
            "app",
            "version",
            "platform",
            "plan class",
            "state",
            "successes",
            "not validated",
            "failures",
            "of them invalid",
            "exit codes",
        ];
        let has_stale = lines.iter().any(|line| line.state == VersionState::Stale);
        let mut text = table(heading, 5, shown.map(row));
        text.extend(has_stale.then_some("\nStale versions are still being sent; run `retire`.\n"));
        let has_failures = lines.iter().any(|line| line.failures > Some(0));
        text.extend(has_failures.then_some("\n`failures` groups the failures by cause.\n"));
        text.extend(estimates.iter().map(describe_estimates));
        text.extend(paused.iter().map(|batch| format!("\nThe batch {batch} is paused; `batch status` says why.\n")));
        for alarm in &alarms {
            let next = alarm.rollback.as_ref().map_or("It has no earlier release to go back to.".to_owned(), |line| format!("Unless `failures` shows a batch's inputs to be at fault, go back:\n  {line}"));
            text += &format!("\n{alarm} {next}\n");
        }
        text
    })?;
    ensure!(alarms.is_empty(), "a stable version is failing in {}", counted(alarms.len(), "cell"));
    Ok(())
}

pub fn write_page(path: &Path, page: &str, terminal: &Terminal) -> Result<()> {
    fs_err::write(path, page)?;
    terminal.note(&format!("The page is {}", path.display()));
    Ok(())
}

fn describe_estimates(estimates: &Estimates) -> String {
    let Estimates { app, version, results, seconds, operations, memory, disk, .. } = estimates;
    let in_bytes = |figure: f64| bytes(figure as u64);
    let figures: [(_, _, _, &dyn Fn(f64) -> String); 3] = [
        ("operations", "[workunit]", operations, &|figure| format!("{figure:.1e}")),
        ("memory", "[resources]", memory, &in_bytes),
        ("slot's disk", "[resources]", disk, &in_bytes),
    ];
    let (mut rows, mut lines) = (Vec::new(), Vec::new());
    for (name, heading, figure, show) in figures {
        let Some(Estimate { measured, stated, line }) = figure else { continue };
        rows.push([format!("  {name}"), show(*measured), show(*stated)]);
        lines.extend(line.as_deref().filter(|_| !lines.contains(&heading)).map(|_| heading));
        lines.extend(line.as_deref());
    }
    if rows.is_empty() {
        return String::new();
    }
    format!(
        "\n{app} {version} usually runs for {}, by {}.\n{}{}{}",
        duration(*seconds as u64),
        counted(results, "valid result"),
        table(["", "measured", "stated"], 1, rows),
        if lines.is_empty() { "" } else { "Put this into the recipe:\n" },
        String::from_iter(lines.iter().map(|line| format!("  {line}\n")))
    )
}

pub fn failures(flags: &flags::FailuresFlags, terminal: &Terminal) -> Result<()> {
    const MOST_GROUPS: usize = 20;
    let apps = Project::open(&flags.project, terminal)?
        .failures(flags.app.as_deref(), flags.batch.as_deref())?;
    terminal.print(&json!({ "apps": apps, "results_counted": RESULTS_COUNTED }), || {
        let mut text = String::from_iter(apps.is_empty().then_some("No result has failed."));
        for app in &apps {
            text.extend(flags.batch.as_ref().map(|batch| format!("In the batch {batch}, ")));
            text += &format!("{app}\n\n");
            text.extend(
                app.groups
                    .iter()
                    .take(MOST_GROUPS)
                    .map(|group| describe_group(group, app.successes, &flags.project)),
            );
            let more = app.groups.len().saturating_sub(MOST_GROUPS);
            text.extend(
                (more > 0)
                    .then(|| format!("--json also gives {}.\n\n", counted(more, "rarer cause"))),
            );
        }
        text
    })
}

fn describe_group(group: &FailureGroup, successes: usize, project: &str) -> String {
    const LINES_OF_LOG: usize = 20;
    let FailureGroup { cause, count, hosts, shared, example } = group;
    let shared = match shared.is_empty() {
        true if successes == 0 => String::new(),
        true => "  Nothing that is known sets them apart from the successes.\n".to_owned(),
        false => shared.iter().map(|shared| format!("  They share the {shared}.\n")).collect(),
    };
    let log = example.log.rsplit_once("</stderr_txt>").map_or(&*example.log, |(log, _)| log);
    let log = last_lines(log.trim_end().as_bytes(), LINES_OF_LOG);
    format!(
        "{} on {}: {cause}\n{shared}  The log of result {} ({}) ends:\n{}  To run it here: boincpack try --result {2} --project {project}\n\n",
        counted(count, "failure"),
        counted(hosts, "host"),
        example.id,
        example.workunit,
        String::from_iter(log.lines().map(|line| format!("  | {line}\n")))
    )
}
