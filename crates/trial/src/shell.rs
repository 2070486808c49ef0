//! `shell`: a command of the user's in a slot, with exactly a task's variables.
//!
//! The real launcher installs the cell and starts a stand-in for the task, which saves its
//! variables. Both stay until the command ends, as some variables lead through the launcher.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use boincpack_boinc::job::{self, JobTask};
use boincpack_boinc::slot::link_to;
use boincpack_cache::{Builder, Scratch};
use boincpack_pack::{Index, Job, TaskCommand};
use boincpack_release::{check_cells, read_manifest};
use boincpack_support::text::{last_lines, listed};

use crate::stand_in::{RunningTask, StandInHost, StandInSlot, exit_code};
use crate::wine::Wine;
use crate::{Offer, foreground};

/// In the slot. `wine_shell.c` has the same name.
const VARIABLES_FILE: &str = "boincpack-variables";
const SAVE_VARIABLES: &str =
    r#"cat /proc/$$/environ >"$0.new" && mv "$0.new" "$0" && exec sleep 1000d"#;

/// Which slot to open, and what to run there.
pub struct ShellRequest<'a> {
    /// The release's folder.
    pub release: &'a Path,
    /// The name of a platform or cell. With none, Linux's of the highest rank.
    pub platform: Option<&'a str>,
    /// The task whose variables to take. With none, the first.
    pub task: Option<&'a str>,
    /// Inputs in the place of their samples, by name.
    pub inputs: &'a [(String, PathBuf)],
    /// A program and its arguments. With none, the system's shell.
    pub command: &'a [OsString],
}

/// A slot that is ready for the user's command. It is removed when this is dropped.
pub struct OpenShell<'a> {
    command: Command,
    _launcher: RunningTask,
    _host: StandInHost,
    /// Last, so that nothing runs in it when it goes.
    _data_dir: Scratch<'a>,
}

impl OpenShell<'_> {
    /// Runs the command, and gives its exit status.
    pub fn run(mut self) -> Result<i32> {
        let status = foreground::run(&mut self.command).with_context(|| {
            format!("cannot start {}; check its name", self.command.get_program().display())
        })?;
        Ok(exit_code(status))
    }
}

/// Installs the cell, and sets a slot up.
pub fn open_shell<'a>(builder: Builder<'a>, request: &ShellRequest) -> Result<OpenShell<'a>> {
    let manifest = read_manifest(request.release)?;
    let order = |cell: &&boincpack_model::Cell| (!cell.os.needs_wine(), cell.needs.rank);
    let usual = manifest
        .cells
        .iter()
        .reduce(|best, cell| if order(&cell) > order(&best) { cell } else { best });
    let platform =
        request.platform.or(usual.map(|cell| cell.platform.as_str())).unwrap_or_default();
    let offer = Offer::open(request.release, platform)?;
    check_cells(request.release, &manifest, std::slice::from_ref(&offer.cell), builder.reporter)?;

    let scratch = builder.cache.scratch()?;
    let wine = offer.cell.os.needs_wine().then(|| Wine::prepare(builder)).transpose()?;
    let host = StandInHost { data_dir: scratch.path().to_owned(), wine };
    host.download(&offer)?;
    let (workunit, lacking) = offer.partial_workunit(request.inputs)?;
    for name in lacking {
        builder.reporter.note(&format!(
            "warning: the slot lacks {name}, which has no sample; give --input {name}=FILE"
        ));
    }
    let mut slot = host.slot(0, &offer, &workunit)?;
    slot.has_own_process_group = true;
    let task = replace_job(&host, &mut slot, &offer, request.task)?;

    builder.reporter.step(&format!("Installing {}", offer.name()), 0);
    let mut launcher = slot.start()?;
    while !slot.folder.join(VARIABLES_FILE).exists() {
        if launcher.poll()?.is_some() {
            bail!(
                "the launcher did not reach the task. Its log ends:\n{}",
                last_lines(slot.stderr().as_bytes(), 20)
            );
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    builder.reporter.note(&format!(
        "This is a slot of {}, as task `{task}` finds it. It is removed on exit.",
        offer.name()
    ));
    let mut command = match &host.wine {
        None => with_saved_variables(&slot, request.command)?,
        Some(wine) => in_wine(wine, request.command),
    };
    command.current_dir(&slot.folder);
    Ok(OpenShell { command, _launcher: launcher, _host: host, _data_dir: scratch })
}

/// Has the launcher run the stand-in alone, with the variables of `task`. Gives that task's name.
fn replace_job(
    host: &StandInHost,
    slot: &mut StandInSlot,
    offer: &Offer,
    task: Option<&str>,
) -> Result<String> {
    let mut index = offer.version.index.clone();
    let tasks = &index.job.tasks;
    let own =
        tasks.iter().find(|own| task.is_none_or(|name| name == own.name)).with_context(|| {
            let names = listed(tasks.iter().map(|task| task.name.as_str()));
            format!("the app has no task {}; it has: {names}", task.unwrap_or_default())
        })?;
    let run = match &host.wine {
        None => ["/bin/sh", "-c", SAVE_VARIABLES, VARIABLES_FILE].map(str::to_owned).to_vec(),
        Some(wine) => vec![Wine::path(&wine.shell_helper())],
    };
    let name = own.name.clone();
    let launcher = Job::launcher_name(index.os);
    index.job.tasks = vec![TaskCommand { run, stdin: None, stdout: None, ..own.clone() }];
    let step = |command_line: String| JobTask {
        application: launcher.clone(),
        command_line,
        weight: 1.0,
        ..JobTask::default()
    };
    let steps = [Job::INSTALL_FLAG.to_owned(), format!("{} {name}", Job::TASK_FLAG)].map(step);
    // The launcher looks for the packs beside the index.
    for (file, bytes) in [
        (Index::LOGICAL_NAME, index.to_bytes()),
        (job::LOGICAL_NAME, job::to_xml(&steps).into_bytes()),
    ] {
        fs_err::write(host.project_dir().join(file), bytes)?;
        fs_err::write(slot.folder.join(file), link_to(&StandInHost::path_from_slot(file)))?;
    }
    // A stock wrapper would only start the launcher.
    let file = offer.version.files.iter().find(|file| file.logical_name == launcher);
    slot.main_program = StandInHost::path_from_slot(
        &file.context("the version has no launcher; build the release again")?.physical_name,
    );
    Ok(name)
}

fn with_saved_variables(slot: &StandInSlot, words: &[OsString]) -> Result<Command> {
    let saved = fs_err::read(slot.folder.join(VARIABLES_FILE))?;
    let variables = saved.split(|byte| *byte == 0).filter_map(|entry| {
        let (name, value) = entry.split_at(entry.iter().position(|byte| *byte == b'=')?);
        Some((OsStr::from_bytes(name), OsStr::from_bytes(&value[1..])))
    });
    let mut command = Command::new(words.first().map_or(OsStr::new("bash"), OsString::as_os_str));
    command.env_clear().envs(variables).args(words.iter().skip(1));
    if words.is_empty() {
        // The system's start-up file would change the variables, and a prompt needs the terminal's kind.
        command.arg("--norc").envs(std::env::var_os("TERM").map(|kind| ("TERM", kind)));
    }
    Ok(command)
}

fn in_wine(wine: &Wine, words: &[OsString]) -> Command {
    let mut command = wine.command();
    command.arg(wine.shell_helper()).arg("--boincpack-run").args(words);
    command.args(words.is_empty().then_some("cmd"));
    command
}
