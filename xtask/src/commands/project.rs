//! The commands that change a project.

use anyhow::Result;
use boincpack_cache::{Builder, Cache};
use boincpack_pipeline::launchers::{self, Program};
use boincpack_project::{
    Project, Publication, PublishOptions, PublishStep, SetUpStep, reissue_earlier,
};
use boincpack_support::progress::Reporter;
use boincpack_support::text::counted;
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
    let test = (flags.test && !flags.change.dry_run).then(|| {
        // The set-up may have changed its settings.
        let test = Project::open(&flags.change.project, terminal)
            .and_then(|project| project.test_release(&flags.dir, &flags.change.allow));
        test.inspect_err(|error| {
            terminal.note(&format!(
                "warning: the release is published, but has no test batch: {error:#}"
            ))
        })
        .ok()
    });
    let test = test.flatten().map(|submission| submission.batch);
    let mut json = serde_json::to_value(&publication)?;
    json["test"] = json!(test);
    terminal.print(&json, || {
        let test = test
            .as_ref()
            .map(|test| format!("\n{}", super::batch::describe(std::slice::from_ref(test))));
        describe(&publication, &flags.change) + &test.unwrap_or_default()
    })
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
            "install the program that paces batches, and judges and collects results".to_owned()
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
