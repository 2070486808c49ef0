//! How a recipe's tasks start on a host: `job.xml`, and the index's part that goes with it.

use anyhow::{Context, Result};
use boincpack_boinc::job::JobTask;
use boincpack_environment::recipe::{self, Recipe, SlotFile};
use boincpack_environment::{Environment, Tree};
use boincpack_pack::write::Input;
use boincpack_pack::{Job, Os, Task};

/// The launcher's name in a slot.
pub fn launcher_name(os: Os) -> String {
    format!("boincpack{}", os.exe_suffix())
}

/// The folders that conda's own activation puts in `PATH`, in its order.
fn program_folders(os: Os) -> &'static [&'static str] {
    match os {
        Os::Linux => &["bin/"],
        Os::Windows => {
            &["", "Library/mingw-w64/bin/", "Library/usr/bin/", "Library/bin/", "Scripts/", "bin/"]
        }
    }
}

pub fn steps(recipe: &Recipe, os: Os) -> Vec<JobTask> {
    let application = launcher_name(os);
    let install = JobTask {
        application: application.clone(),
        command_line: Job::INSTALL_FLAG.to_owned(),
        weight: recipe.tasks.iter().map(|task| task.weight.0).sum::<f64>() / 100.0,
        fraction_done_filename: Some(Job::PROGRESS_FILE.to_owned()),
        ..JobTask::default()
    };
    let tasks = recipe.tasks.iter().map(|task| JobTask {
        application: application.clone(),
        command_line: format!("{} {}", Job::TASK_FLAG, task.name),
        weight: task.weight.0,
        fraction_done_filename: (task.fraction_done.as_ref().map(SlotFile::to_string))
            .or(task.expected_duration.map(|_| Job::PROGRESS_FILE.to_owned())),
        checkpoint_filename: task.checkpoint.as_ref().map(SlotFile::to_string),
        time_limit: task.time_limit.map(|limit| limit.0),
    });
    [install].into_iter().chain(tasks).collect()
}

pub fn for_index(recipe: &Recipe, environment: &Environment, os: Os) -> Result<Job> {
    let task = |task: &recipe::Task| {
        let mut run: Vec<String> = task.run.iter().map(|word| normalised(word)).collect();
        run[0] = program(&run[0], environment, os).with_context(|| {
            format!(
                "{}: task `{}` runs `{}`, which is not among the programs of the environment or \
                 the app. Add the package that has it, or give a path that starts with $APP/ or $ENV/",
                recipe.path().display(), task.name, task.run[0]
            )
        })?;
        Ok(Task {
            name: task.name.to_string(),
            run,
            variables: task
                .variables
                .iter()
                .map(|(name, value)| (name.to_string(), normalised(value)))
                .collect(),
            expected_seconds: task.expected_duration.map(|duration| duration.0),
        })
    };
    let folders = program_folders(os).iter().map(|folder| format!("$ENV/{folder}"));
    Ok(Job {
        tasks: recipe.tasks.iter().map(task).collect::<Result<_>>()?,
        path: folders.map(|folder| folder.trim_end_matches('/').to_owned()).collect(),
        variables: environment
            .variables
            .iter()
            .map(|(name, value)| (name.clone(), normalised(value)))
            .collect(),
        cards: None,
        cpus: recipe.resources.cpus.0,
        inputs: recipe.workunit.inputs.iter().map(SlotFile::to_tree_path).collect(),
        outputs: recipe.workunit.outputs.iter().map(SlotFile::to_tree_path).collect(),
    })
}

const FOLDERS: [&str; 3] = ["APP", "ENV", "SLOT"];

/// `${APP}` means `$APP`, and a path written on Windows must work on Linux too.
fn normalised(word: &str) -> String {
    let word = FOLDERS.iter().fold(word.to_owned(), |word, name| {
        word.replace(&format!("${{{name}}}"), &format!("${name}"))
    });
    let is_path = FOLDERS.iter().any(|name| {
        word.starts_with(&format!("${name}/")) || word.starts_with(&format!("${name}\\"))
    });
    if is_path { word.replace('\\', "/") } else { word }
}

/// Finds the program now, so that no host ever searches its own `PATH` for it.
fn program(name: &str, environment: &Environment, os: Os) -> Option<String> {
    let (root, tree, folders, name): (_, &Tree, &[&str], _) = match name.split_once('/') {
        Some(("$APP", path)) => ("$APP", &environment.app, &[""], path),
        Some(("$ENV", path)) => ("$ENV", &environment.tree, &[""], path),
        Some(_) => ("$ENV", &environment.tree, &[""], name),
        None => ("$ENV", &environment.tree, program_folders(os), name),
    };
    // Python has no `python3` on Windows.
    let name = if (os, name) == (Os::Windows, "python3") { "python" } else { name };
    let suffixes: &[&str] = if os == Os::Windows { &[".exe", ".bat", ".cmd", ""] } else { &[""] };
    let mut candidates = folders
        .iter()
        .flat_map(|folder| suffixes.iter().map(move |suffix| format!("{folder}{name}{suffix}")));
    let can_run = |path: &String| match (tree.nodes.get(path.as_str()).map(|node| &node.input), os)
    {
        (Some(Input::File(_)), Os::Windows) => {
            suffixes[..3].iter().any(|suffix| path.to_lowercase().ends_with(suffix))
        }
        (Some(Input::File(file)), Os::Linux) => file.executable,
        (found, _) => matches!(found, Some(Input::Symlink(_))),
    };
    candidates.find(can_run).map(|path| format!("{root}/{path}"))
}
