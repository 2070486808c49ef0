//! `shell`: a command of the user's in a slot, with exactly a task's variables.
//!
//! The real launcher installs the cell and starts a stand-in for the task, which saves its
//! variables. Both stay until the command ends, as some variables lead through the launcher.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use boincpack_boinc::job::{self, JobTask};
use boincpack_boinc::slot::link_to;
use boincpack_cache::Builder;
use boincpack_pack::{Index, Job, TaskCommand};
use boincpack_release::{check_cells, read_manifest};
use boincpack_support::text::{last_lines, listed};
use boincpack_tools::{Forbidden, Sandbox};

use crate::bare_host::TrialHost;
use crate::stand_in::{RunningTask, StandInHost, StandInSlot, exit_code};
use crate::wine::Wine;
use crate::{Offer, foreground};

/// In the slot. `wine_shell.c` has the same name.
const VARIABLES_FILE: &str = "boincpack-variables";
const SAVE_VARIABLES: &str =
    r#"cat /proc/$$/environ >"$0.new" && mv "$0.new" "$0" && exec sleep 1000d"#;

/// Takes the variables' file, the launcher and a command. Starts the launcher unless it is running,
/// out of the reach of Ctrl-C, and runs the command with exactly those variables.
const RUN_WITH_VARIABLES: &str = r#"saved=$1 launcher=$2; shift 2
if [[ ! -e $saved ]]; then
    set -m; "$launcher" </dev/null >/dev/null 2>&1 & set +m
    until [[ -e $saved ]]; do kill -0 $! || exit; sleep 0.02; done
fi
mapfile -d '' variables <"$saved"
for variable in "${variables[@]}"; do [[ $variable == PATH=* ]] && searched=${variable#*=}; done
PATH=$searched type -P -- "$1" >/dev/null || { echo "error: cannot start $1; check its name" >&2; exit 1; }
exec env -i $SIGNALS "${variables[@]}" ${TERMINAL:+"TERM=$TERMINAL"} "$@"
"#;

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
    /// Outside a bare host, it outlasts the command.
    _launcher: Option<RunningTask>,
    /// Last, so that nothing runs in it when it goes.
    host: TrialHost<'a>,
}

impl OpenShell<'_> {
    /// Runs the command, and gives its exit status.
    pub fn run(mut self) -> Result<i32> {
        let status = foreground::run(&mut self.command, self.host.forbidden.is_none())
            .with_context(|| {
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

    let trial_host = TrialHost::new(builder, &offer, Sandbox::new(builder)?)?;
    if let Some(Forbidden(why)) = &trial_host.forbidden {
        builder.reporter.note(&format!(
            "warning: the shell is among the builder's own files, and not on a bare host ({why}); {}",
            Forbidden::HOW_TO_ALLOW
        ));
    }
    trial_host.name_device(builder, &offer);
    let host = &trial_host.host;
    let (workunit, lacking) = offer.partial_workunit(request.inputs)?;
    for name in lacking {
        builder.reporter.note(&format!(
            "warning: the slot lacks {name}, which has no sample; give --input {name}=FILE"
        ));
    }
    let mut slot = host.slot(0, &offer, &workunit)?;
    slot.has_own_process_group = true;
    let task = replace_job(host, &mut slot, &offer, request.task)?;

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
    // A command cannot join the launcher's sandbox, so it starts the launcher again in its own.
    let launcher = host.sandbox.is_none().then_some(launcher);
    let mut command = match &host.wine {
        None => with_saved_variables(host, &slot, request.command)?,
        Some(wine) => in_wine(host, wine, request.command),
    };
    command.current_dir(&slot.folder);
    Ok(OpenShell { command, _launcher: launcher, host: trial_host })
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

fn with_saved_variables(
    host: &StandInHost,
    slot: &StandInSlot,
    words: &[OsString],
) -> Result<Command> {
    let mut command = host.command("bash", true);
    command
        .args(["-c", RUN_WITH_VARIABLES, "boincpack", VARIABLES_FILE])
        .arg(&slot.main_program)
        .args(words);
    command.env_remove("TERMINAL").env_remove("SIGNALS");
    if host.sandbox.is_some() {
        fs_err::remove_file(slot.folder.join(VARIABLES_FILE))?;
        command.env("SIGNALS", "--default-signal=INT,QUIT");
    }
    if words.is_empty() {
        // The system's start-up file would change the variables, and a prompt needs the terminal's kind.
        command
            .args(["bash", "--norc"])
            .envs(std::env::var_os("TERM").map(|kind| ("TERMINAL", kind)));
    }
    Ok(command)
}

fn in_wine(host: &StandInHost, wine: &Wine, words: &[OsString]) -> Command {
    let mut command = host.wine_command(wine, true);
    command.arg(wine.shell_helper()).arg("--boincpack-run").args(words);
    command.args(words.is_empty().then_some("cmd"));
    command
}
