//! The command line and variables that a task starts with.

use std::env;
use std::ffi::OsString;
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};
use std::process::Command;

use boincpack_pack::{Job, Root};
use boincpack_support::files::attempt;

use super::compiled_code::CompiledCode;
use super::opencl;
use super::slot::{Slot, WORK_FOLDER};
use super::surroundings::{
    Surroundings, is_driver_library, is_opencl_library, link_driver_libraries,
};
use super::task_run::TaskRun;
use crate::{Error, sys};

/// `slot_folder` is the name by which the task is to know its slot.
pub fn command(
    run: &TaskRun,
    slot_folder: &Path,
    compiled_code: &CompiledCode,
) -> Result<Command, Error> {
    let slot = &run.supervisor.slot;
    let environment = &run.places.roots[&Root::Env];
    let work_folder = slot_folder.join(WORK_FOLDER);
    let slot_folder = sys::usable_path(slot_folder, 0);
    let roots = run.places.roots.iter().map(|(root, folder)| (*root, folder));
    let folders = Vec::from_iter(roots.chain([(Root::Slot, &slot_folder)]));
    let expand = |text: &str| expand(text, &folders);
    let (program, arguments) = run
        .task
        .run
        .split_first()
        .ok_or_else(|| Error::Failed("the task has no program".into()))?;
    let mut command = Command::new(expand(program));
    command.args(arguments.iter().map(|argument| expand(argument)));

    for folder in Slot::TASK_FOLDERS.map(|name| slot.work(name)) {
        attempt("create", &folder, || std::fs::create_dir_all(&folder))?;
    }
    let [home, temporary] = Slot::TASK_FOLDERS;
    let surroundings = Surroundings {
        home: sys::usable_path(&work_folder.join(home), 160),
        temporary: sys::temporary_folder(&slot_folder, &format!("{WORK_FOLDER}/{temporary}")),
        threads: slot.threads(run.job.cpus),
    };
    surroundings.apply_to(&mut command);
    if let Some(device) = run.device {
        opencl::name_to(&mut command, device, &sys::usable_path(&work_folder, 0));
    }
    compiled_code.name_to(&mut command, run.device.is_some());
    for root in [Root::Env, Root::App] {
        command.env(format!("BOINCPACK_{}", root.name()), &run.places.roots[&root]);
    }
    command.env("CONDA_PREFIX", environment);
    // A script's first line names the real folder. Python before 3.11 splits that at a colon.
    if cfg!(unix) && environment.starts_with("/proc") && environment.join("bin/python3").exists() {
        command.env("PYTHONHOME", environment);
    }

    let variables = || run.job.variables.iter().chain(&run.task.variables);
    command.envs(variables().map(|(name, value)| (name, expand(value))));
    command.envs(run.beginning.tier.iter().map(|tier| (Job::TIER_VARIABLE, tier)));
    // To these, the recipe and its packages add.
    let own = |wanted: &str| {
        let found = variables().rfind(|(name, _)| name.eq_ignore_ascii_case(wanted));
        found.map(|(_, value)| expand(value))
    };
    let own_folders = |list| Vec::from_iter(own(list).iter().flat_map(env::split_paths));
    command.env("JAVA_TOOL_OPTIONS", surroundings.java_options(own("JAVA_TOOL_OPTIONS")));
    // Julia writes into the first of its depots, which conda's activation puts in the install.
    if own("JULIA_DEPOT_PATH").is_some() {
        let depots = [surroundings.home.join(".julia")].into_iter();
        command.env("JULIA_DEPOT_PATH", join(depots.chain(own_folders("JULIA_DEPOT_PATH"))));
    }
    let path = (run.job.path.iter().map(|folder| PathBuf::from(expand(folder))))
        .chain(own_folders("PATH"))
        .chain(sys::system_folders())
        .chain([surroundings.home.join("bin")]);
    command.env("PATH", join(path));
    let driver = work_folder.join("driver");
    let is_of_driver = if run.device.is_some() { is_opencl_library } else { is_driver_library };
    let driver =
        link_driver_libraries(&driver, is_of_driver)?.then(|| sys::usable_path(&driver, 0));
    let libraries = join(own_folders("LD_LIBRARY_PATH").into_iter().chain(driver));
    if !libraries.is_empty() {
        command.env("LD_LIBRARY_PATH", libraries);
    }
    // BOINC's API tells its program the card's number among all cards, and OpenCL counts them so too.
    if let Some(device) =
        slot.init.gpu_device_num.filter(|_| !run.task.boinc_api && run.device.is_none())
    {
        command.env(
            "CUDA_VISIBLE_DEVICES",
            visible_device(device, env::var("CUDA_VISIBLE_DEVICES").ok()),
        );
    }
    Ok(command)
}

/// Fills in folders. A value that starts with one is a path, and gets the system's separators.
fn expand(text: &str, folders: &[(Root, &PathBuf)]) -> OsString {
    let folder_at =
        |text| folders.iter().find_map(|(root, folder)| Some((folder, root.strip_from(text)?)));
    let separator = if folder_at(text).is_some() { MAIN_SEPARATOR_STR } else { "/" };
    let mut expanded = OsString::new();
    let mut rest = text;
    while let Some((start, (folder, after))) =
        rest.match_indices('$').find_map(|(at, _)| Some((at, folder_at(&rest[at..])?)))
    {
        expanded.extend([rest[..start].replace('/', separator).as_ref(), folder.as_os_str()]);
        rest = after;
    }
    expanded.push(rest.replace('/', separator));
    expanded
}

/// Drops repeats, and folders whose names cannot stand in a list.
fn join(folders: impl Iterator<Item = PathBuf>) -> OsString {
    let mut seen = std::collections::HashSet::new();
    let usable =
        folders.filter(|folder| env::join_paths([folder]).is_ok() && seen.insert(folder.clone()));
    env::join_paths(usable).unwrap_or_default()
}

/// The client numbers only the cards that its own variable lets it see.
pub fn visible_device(device: u32, inherited: Option<String>) -> String {
    let listed = inherited.as_deref().and_then(|list| list.split(',').nth(device as usize));
    listed.map(str::trim).filter(|card| !card.is_empty()).map_or(device.to_string(), str::to_owned)
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn only_whole_folder_names_are_filled_in_and_only_once() {
        let folders = [(Root::App, &"/data/$ENV".into()), (Root::Env, &"/e".into())];
        assert_eq!(expand("--x=$APP/a:$ENV $APPLE $5", &folders), "--x=/data/$ENV/a:/e $APPLE $5");
    }

    #[test]
    fn the_assigned_card_is_an_index_into_an_inherited_list() {
        assert_eq!(visible_device(1, None), "1");
        assert_eq!(visible_device(1, Some("3, GPU-ab12".into())), "GPU-ab12");
    }
}
