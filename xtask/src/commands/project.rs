//! The commands that change or show a project.

use anyhow::Result;
use boincpack_cache::{Builder, Cache};
use boincpack_pipeline::launchers::{self, Program};
use boincpack_project::{
    AppVersion, Project, Publication, PublishOptions, PublishStep, RESULTS_COUNTED, SetUpStep,
    VersionState, VersionStatus, reissue_earlier,
};
use boincpack_support::text::{counted, listed};
use boincpack_support::units::bytes;
use serde_json::json;

use crate::flags::{self, ChangeFlags};
use crate::table::table;
use crate::terminal::Terminal;

pub fn publish(flags: &flags::PublishFlags, terminal: &Terminal) -> Result<()> {
    let project = Project::open(&flags.change.project, terminal)?;
    let program = || {
        launchers::find_or_build(
            Builder { cache: &Cache::open_default()?, reporter: terminal },
            Program::Server,
        )
    };
    let program = (flags.set_up || project.runs_our_program()).then(program).transpose()?;
    let options = PublishOptions {
        sets_up: flags.set_up,
        program: program.as_deref(),
        ..options(&flags.change, flags.retire)
    };
    let publication = project.publish(&flags.dir, &options)?;
    terminal.print(&publication, || describe(&publication, &flags.change))
}

pub fn rollback(flags: &flags::RollbackFlags, terminal: &Terminal) -> Result<()> {
    let open = || Project::open(&flags.change.project, terminal);
    let cache = Cache::open_default()?;
    let scratch = cache.scratch()?;
    let out = reissue_earlier(open()?, &flags.app, flags.to, scratch.path())?;
    let publication = open()?.publish(&out, &options(&flags.change, flags.retire))?;
    terminal.print(&publication, || describe(&publication, &flags.change))
}

fn options(change: &ChangeFlags, retires: bool) -> PublishOptions<'_> {
    PublishOptions {
        allowed: &change.allow,
        retires,
        sets_up: false,
        program: None,
        is_dry_run: change.dry_run,
    }
}

fn describe_set_up(step: &SetUpStep, app: &str) -> String {
    match step {
        SetUpStep::Edit { path, copy, changes, .. } => {
            format!("edit {path}, and keep the old one as {copy}:\n    {}", changes.join("\n    "))
        }
        SetUpStep::Register => format!("register the app {app}"),
        SetUpStep::RegisterPlatform { name, .. } => format!("register the platform {name}"),
        SetUpStep::MarkBeta => format!("mark {app} as a beta app"),
        SetUpStep::Program { .. } => {
            "install the program that judges and collects results".to_owned()
        }
        SetUpStep::Start => "run bin/start".to_owned(),
    }
}

fn describe(publication: &Publication, change: &ChangeFlags) -> String {
    let Publication { app, version, previous, downloads, steps, advice } = publication;
    let uploads = steps.iter().filter_map(|step| {
        if let PublishStep::Upload { size, .. } = step { Some(*size) } else { None }
    });
    let count = uploads.clone().count();
    let size = bytes(uploads.sum());
    let lines = steps.iter().filter_map(|step| {
        Some(match step {
            PublishStep::Upload { .. } => return None,
            PublishStep::SetUp(step) => describe_set_up(step, app),
            PublishStep::Template { path, .. } => format!("install {path}"),
            PublishStep::Record => "store release.json".to_owned(),
            PublishStep::PlanClasses { changed, .. } => {
                format!("write the plan classes {}", changed.join(", "))
            }
            PublishStep::Version => format!("add apps/{app}/{version}"),
            PublishStep::ExactProgress => {
                "have clients estimate the time left from a task's progress".to_owned()
            }
            PublishStep::UpdateVersions => "run bin/update_versions".to_owned(),
            PublishStep::MakeRoom { versions } | PublishStep::Retire { versions } => {
                Vec::from_iter(versions.iter().map(|one| format!("retire {one}"))).join("\n  ")
            }
        })
    });
    let lines = (count > 0)
        .then(|| format!("copy {}, {size}", counted(count, "file")))
        .into_iter()
        .chain(lines);
    let verb = match (steps.is_empty(), change.dry_run) {
        (true, _) => "Nothing to do for",
        (_, true) => "Would publish",
        _ => "Published",
    };
    let update = previous.map_or("update".to_owned(), |version| format!("with {version}"));
    let downloads = downloads.iter().filter(|diff| diff.is_offered).map(|diff| {
        [
            diff.cell.clone(),
            bytes(diff.full_size),
            previous.map_or("-".to_owned(), |_| bytes(diff.download_size)),
        ]
    });
    format!(
        "{verb} {app} {version} in {}\n{}\n{}\n{}",
        change.project,
        lines.map(|line| format!("  {line}\n")).collect::<String>(),
        table(["volunteers download", "new", &update], 1, downloads),
        advice.join("\n")
    )
}

pub fn retire(flags: &flags::RetireFlags, terminal: &Terminal) -> Result<()> {
    let ChangeFlags { project, allow, dry_run } = &flags.change;
    let retirement = Project::open(project, terminal)?.retire(
        flags.app.as_deref(),
        flags.version,
        allow,
        *dry_run,
    )?;
    terminal.print(&retirement, || {
        let verb = if *dry_run { "Would retire" } else { "Retired" };
        let retired = retirement.retired.iter().map(|one| format!("{verb} {one}\n"));
        let why = "it is the last of its cell. To retire it too, give --allow last-version";
        let text: String = retired
            .chain(retirement.kept.iter().map(|one| format!("Kept {one}: {why}\n")))
            .collect();
        if text.is_empty() { "Nothing to retire.".to_owned() } else { text }
    })
}

pub fn status(flags: &flags::StatusFlags, terminal: &Terminal) -> Result<()> {
    let lines = Project::open(&flags.project, terminal)?.status(flags.app.as_deref())?;
    if let Some(app) = flags.app.as_ref().filter(|_| lines.is_empty()) {
        anyhow::bail!("the project has no version of {app}; leave out --app to see its apps");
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
    terminal.print(&json!({ "versions": lines, "results_counted": RESULTS_COUNTED }), || {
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
        table(heading, 5, shown.map(row))
            + if has_stale { "\nStale versions are still being sent; run `retire`." } else { "" }
    })
}
