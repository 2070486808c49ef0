//! How a recipe's tasks start on a host: `job.xml`, and the index's part that goes with it.

use anyhow::{Context, Result};
use boincpack_boinc::job::JobTask;
use boincpack_environment::Environment;
use boincpack_model::FindingKind;
use boincpack_pack::{HostPath, Job, OpenClFloor, Root, TaskCommand};
use boincpack_recipe::{Platform, Recipe, SlotFile, Task};
use boincpack_target::Os;
use boincpack_tree::Item;

/// The folders that conda's own activation puts in `PATH`, in its order.
fn program_folders(environment: &Environment, os: Os) -> Vec<&'static str> {
    /// Of MSYS2's kinds of build, only the first that the environment has counts.
    const MSYS2: [&str; 3] = ["Library/ucrt64/bin", "Library/clang64/bin", "Library/mingw64/bin"];
    match os {
        Os::Linux => vec!["bin"],
        Os::Windows => {
            let msys2 = MSYS2.into_iter().find(|folder| environment.trees[&Root::Env].has(folder));
            let rest =
                ["Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin"];
            [""].into_iter().chain(msys2).chain(rest).collect()
        }
    }
}

pub fn steps(tasks: &[Task], os: Os) -> Vec<JobTask> {
    let application = Job::launcher_name(os);
    let install = JobTask {
        application: application.clone(),
        command_line: Job::INSTALL_FLAG.to_owned(),
        weight: tasks.iter().map(|task| task.weight.0).sum::<f64>() / 100.0,
        fraction_done_filename: Some(Job::PROGRESS_FILE.to_owned()),
        ..JobTask::default()
    };
    let tasks = tasks.iter().map(|task| JobTask {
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

/// BOINC's wrapper kills a task at its time limit, and the launcher with it. If that is the last
/// task, one more step checks the install and delivers the outputs.
pub fn steps_for_wrapper(steps: &[JobTask]) -> Vec<JobTask> {
    let finish = steps.last().filter(|last| last.time_limit.is_some()).map(|last| JobTask {
        application: last.application.clone(),
        command_line: Job::FINISH_FLAG.to_owned(),
        weight: last.weight / 1000.0,
        ..JobTask::default()
    });
    steps.iter().cloned().chain(finish).collect()
}

/// The paths in the install for which the recipe waives the finding that a job writes there.
fn writable_paths(recipe: &Recipe, environment: &Environment) -> Vec<String> {
    let keys = recipe.check.waive.keys();
    let rests = keys.filter_map(|key| key.strip_prefix(FindingKind::InstallWrite.name()));
    let paths = rests.flat_map(|rest| match rest.strip_prefix(':') {
        Some(path) => vec![normalised(path, recipe)],
        None => environment.trees.keys().map(|root| root.join("").to_string()).collect(),
    });
    paths.collect()
}

pub fn for_index(recipe: &Recipe, environment: &Environment, platform: &Platform) -> Result<Job> {
    let os = platform.os;
    let resolved = |word: &str| environment.data.resolve(&normalised(word, recipe));
    let task = |task: &Task| {
        let mut run: Vec<String> = task.run.iter().map(|word| resolved(word)).collect();
        let own = program(&run[0], environment, os).map(|path| path.to_string());
        run[0] = own.or_else(|| system_program(&run[0], os)).with_context(|| {
            format!(
                "{}: task `{}` runs `{}`, which is not among the programs of the environment or \
                 the app. Add the package that has it, or give a path that starts with $APP/ or $ENV/",
                recipe.path().display(), task.name, task.run[0]
            )
        })?;
        Ok(TaskCommand {
            name: task.name.to_string(),
            run,
            variables: task
                .variables
                .iter()
                .map(|(name, value)| (name.to_string(), resolved(value)))
                .collect(),
            expected_seconds: task.expected_duration.map(|duration| duration.0),
            stdin: task.stdin.as_ref().map(SlotFile::to_tree_path),
            stdout: task.stdout.as_ref().map(SlotFile::to_tree_path),
            boinc_api: task.boinc_api,
        })
    };
    let folders = program_folders(environment, os)
        .into_iter()
        .map(|folder| Root::Env.join(folder).to_string());
    Ok(Job {
        tasks: recipe.tasks_for(platform).iter().map(task).collect::<Result<_>>()?,
        path: folders.collect(),
        variables: (environment.data.variables.clone().into_iter())
            .chain(
                environment.variables.iter().map(|(name, value)| (name.clone(), resolved(value))),
            )
            .collect(),
        cards: None,
        least_gpu_mib: (recipe.resources.least_gpu_ram())
            .filter(|_| platform.uses_gpu() && recipe.resources.gpu_tiers.is_empty())
            .map(|ram| ram.reported_mib),
        opencl: recipe.resources.opencl_on(platform).map(|version| OpenClFloor {
            version: version.in_hundreds(),
            double_precision: recipe.resources.double_precision,
        }),
        writable: writable_paths(recipe, environment),
        cpus: recipe.resources.cpus.least.0,
        inputs: recipe.workunit.inputs.iter().map(SlotFile::to_tree_path).collect(),
        outputs: recipe.workunit.outputs.iter().map(SlotFile::to_tree_path).collect(),
        optional: recipe.workunit.optional.iter().map(SlotFile::to_tree_path).collect(),
        archives: (recipe.workunit.archives.iter())
            .map(|(name, members)| (name.0.clone(), members.iter().map(|m| m.0.clone()).collect()))
            .collect(),
    })
}

/// `${APP}` means `$APP`, and a path written on Windows must work on Linux too.
fn normalised(word: &str, recipe: &Recipe) -> String {
    // With no set of data, `${DATA}` is a variable of the recipe's own.
    let data = (!recipe.data.is_empty()).then_some("DATA");
    let word =
        Root::FIXED.iter().map(Root::name).chain(data).fold(word.to_owned(), |word, name| {
            word.replace(&format!("${{{name}}}"), &format!("${name}"))
        });
    let with_slashes = word.replace('\\', "/");
    if HostPath::parse(&with_slashes).is_some() { with_slashes } else { word }
}

/// Windows' command interpreter is the one program that every host has and no package does.
fn system_program(written: &str, os: Os) -> Option<String> {
    match os {
        Os::Windows if ["cmd", "cmd.exe"].contains(&&*written.to_lowercase()) => {
            Some("cmd.exe".to_owned())
        }
        _ => None,
    }
}

/// Finds the program now, so that no host ever searches its own `PATH` for it.
fn program(written: &str, environment: &Environment, os: Os) -> Option<HostPath> {
    let path = HostPath::parse(written);
    let searched = program_folders(environment, os);
    let (root, folders, name): (_, &[&str], _) = match &path {
        Some(HostPath { root, inside }) => (*root, &[""], inside.as_str()),
        None if written.contains('/') => (Root::Env, &[""], written),
        None => (Root::Env, &searched, written),
    };
    let tree = environment.trees.get(&root)?;
    let (name, suffixes): (_, &[&str]) = match os {
        Os::Linux => (name, &[]),
        // Python has no `python3` there.
        Os::Windows => (if name == "python3" { "python" } else { name }, &[".exe", ".bat", ".cmd"]),
    };
    let mut candidates = folders.iter().flat_map(|folder| {
        suffixes
            .iter()
            .chain(&[""])
            .map(move |suffix| root.join(folder).join(&format!("{name}{suffix}")))
    });
    let can_run =
        |path: &HostPath| match tree.nodes.get(path.inside.as_str()).map(|node| &node.item) {
            Some(Item::File(file)) if os.has_execute_bit() => file.executable,
            Some(Item::File(_)) => {
                suffixes.iter().any(|suffix| path.inside.to_lowercase().ends_with(suffix))
            }
            found => matches!(found, Some(Item::Symlink(_))),
        };
    candidates.find(can_run)
}
