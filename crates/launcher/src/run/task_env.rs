//! The command line and variables that a task starts with.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};
use std::process::Command;

use boincpack_pack::Job;
use boincpack_support::files::attempt;

use super::compiled_code::CompiledCode;
use super::slot::WORK_FOLDER;
use super::task::TaskRun;
use crate::{Error, sys};

/// The only variables that come from the host. A name that ends in `*` stands for a family.
const INHERITED: &str = "LANG LC_* TZ USER LOGNAME HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY \
    CUDA_DEVICE_ORDER CUDA_VISIBLE_DEVICES CUDA_MPS_* NVIDIA_* \
    ALLUSERSPROFILE COMMONPROGRAM* COMPUTERNAME COMSPEC NUMBER_OF_PROCESSORS OS PATHEXT PROCESSOR_* \
    PROGRAMDATA PROGRAMFILES* PROGRAMW6432 SYSTEMDRIVE SYSTEMROOT USERNAME WINDIR WINE*";

const THREAD_COUNTS: &str = "BOINCPACK_THREADS OMP_NUM_THREADS MKL_NUM_THREADS OPENBLAS_NUM_THREADS NUMEXPR_NUM_THREADS NUMBA_NUM_THREADS";

pub fn command(run: &TaskRun, compiled_code: &CompiledCode) -> Result<Command, Error> {
    let slot = &run.supervisor.slot;
    let (environment, app) = (&run.places.environment, &run.places.app);
    let slot_folder = sys::usable_path(&slot.folder(), 0);
    let expand =
        |text: &str| expand(text, &[("$ENV", environment), ("$APP", app), ("$SLOT", &slot_folder)]);
    let (program, arguments) = run
        .task
        .run
        .split_first()
        .ok_or_else(|| Error::Failed("the task has no program".into()))?;
    let mut command = Command::new(expand(program));
    command.args(arguments.iter().map(|argument| expand(argument))).env_clear();
    command.envs(env::vars_os().filter(|(name, _)| is_inherited(name)));

    for folder in ["home", "tmp"].map(|name| slot.work(name)) {
        attempt("create", &folder, || std::fs::create_dir_all(&folder))?;
    }
    let home = sys::usable_path(&slot.work("home"), 160);
    let temporary = sys::temporary_folder(&slot_folder, &format!("{WORK_FOLDER}/tmp"));
    command.envs(["HOME", "USERPROFILE", "APPDATA", "LOCALAPPDATA"].map(|name| (name, &home)));
    command.envs(["TMPDIR", "TEMP", "TMP"].map(|name| (name, &temporary)));
    compiled_code.name_to(&mut command);
    // The environment's settings send a task's own `pip install` to this user site.
    command.env("PYTHONUSERBASE", &home);
    command.envs(
        ["PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED", "PYTHONUTF8"].map(|name| (name, "1")),
    );
    command.envs([
        ("BOINCPACK_ENV", environment),
        ("BOINCPACK_APP", app),
        ("CONDA_PREFIX", environment),
    ]);
    // A script's first line names the real folder. Python before 3.11 splits that at a colon.
    if cfg!(unix) && environment.starts_with("/proc") && environment.join("bin/python3").exists() {
        command.env("PYTHONHOME", environment);
    }
    let threads = slot.threads(run.job.cpus).to_string();
    command.envs(THREAD_COUNTS.split(' ').map(|name| (name, &threads)));

    let variables = || run.job.variables.iter().chain(&run.task.variables);
    command.envs(variables().map(|(name, value)| (name, expand(value))));
    if let Some((_, tiers)) = variables().find(|(name, _)| *name == Job::TIERS_VARIABLE) {
        command.env(Job::TIER_VARIABLE, tier_for(tiers, slot.init.gpu_memory.unwrap_or(0.0)));
    }
    // These two add to the host's lists, which may be what leads to the GPU driver.
    let added_to = |list: &str| -> Vec<PathBuf> {
        let value = variables().rfind(|(name, _)| name.eq_ignore_ascii_case(list));
        value.map_or(Vec::new(), |(_, value)| env::split_paths(&expand(value)).collect())
    };
    let own_folders = run.job.path.iter().map(|folder| PathBuf::from(expand(folder)));
    let path = own_folders
        .chain(added_to("PATH"))
        .chain(host_folders("PATH"))
        .chain(system_folders())
        .chain([home.join("bin")]);
    command.env("PATH", join(path));
    let libraries =
        join(added_to("LD_LIBRARY_PATH").into_iter().chain(host_folders("LD_LIBRARY_PATH")));
    if !libraries.is_empty() {
        command.env("LD_LIBRARY_PATH", libraries);
    }
    // BOINC's API tells its program the card's number among all cards.
    if let Some(device) = slot.init.gpu_device_num.filter(|_| !run.task.boinc_api) {
        command.env(
            "CUDA_VISIBLE_DEVICES",
            visible_device(device, env::var("CUDA_VISIBLE_DEVICES").ok()),
        );
    }
    Ok(command)
}

/// The largest of `tiers` that a card with so many bytes fits, or else the smallest.
fn tier_for(tiers: &str, memory: f64) -> &str {
    let (mebibytes, mut chosen) = (memory as u64 >> 20, "");
    for (name, least) in tiers.split(' ').filter_map(|tier| tier.split_once('=')) {
        if chosen.is_empty() || least.parse().is_ok_and(|least: u64| least <= mebibytes) {
            chosen = name;
        }
    }
    chosen
}

fn is_inherited(name: &OsStr) -> bool {
    let name = name.to_string_lossy().to_ascii_uppercase();
    INHERITED
        .split(' ')
        .any(|known| known.strip_suffix('*').map_or(name == known, |start| name.starts_with(start)))
}

/// Fills in folders. A value that starts with one is a path, and gets the system's separators.
fn expand(text: &str, folders: &[(&str, &PathBuf)]) -> OsString {
    let folder_at = |rest: &str| {
        folders.iter().find(|(name, _)| {
            let after = rest.strip_prefix(name);
            after.is_some_and(|after| {
                !after.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
            })
        })
    };
    let text = folder_at(text).map_or(text.to_owned(), |_| text.replace('/', MAIN_SEPARATOR_STR));
    let (mut expanded, mut rest) = (OsString::new(), text.as_str());
    while let Some((start, (name, folder))) =
        rest.match_indices('$').find_map(|(at, _)| Some((at, folder_at(&rest[at..])?)))
    {
        expanded.extend([rest[..start].as_ref(), folder.as_os_str()]);
        rest = &rest[start + name.len()..];
    }
    expanded.push(rest);
    expanded
}

fn host_folders(variable: &str) -> Vec<PathBuf> {
    let folders = env::var_os(variable).unwrap_or_default();
    env::split_paths(&folders).filter(|folder| is_passed_on(folder)).collect()
}

/// Whether a task gets this folder of the host's `PATH`. It gets none that is relative, or within a
/// conda or virtual environment.
pub fn is_passed_on(folder: &Path) -> bool {
    let is_environment =
        |folder: &Path| folder.join("conda-meta").is_dir() || folder.join("pyvenv.cfg").is_file();
    folder.is_absolute() && !folder.ancestors().take(4).any(is_environment)
}

/// For a client that was started with no `PATH`.
fn system_folders() -> Vec<PathBuf> {
    match env::var_os("SystemRoot").map(PathBuf::from) {
        Some(root) => vec![root.join("System32"), root],
        None => vec!["/usr/bin".into(), "/bin".into()],
    }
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
        let folders = [("$APP", &"/data/$ENV".into()), ("$ENV", &"/e".into())];
        assert_eq!(expand("--x=$APP/a:$ENV $APPLE $5", &folders), "--x=/data/$ENV/a:/e $APPLE $5");
    }

    #[test]
    fn a_card_gets_the_largest_tier_that_it_fits_and_an_unknown_one_the_smallest() {
        let tier =
            |mebibytes: u32| tier_for("s=1843 m=3686 l=7424", f64::from(mebibytes) * 1_048_576.0);
        assert_eq!([0, 3685, 3686, 7423, 24_000].map(tier), ["s", "s", "m", "m", "l"]);
    }

    #[test]
    fn the_assigned_card_is_an_index_into_an_inherited_list() {
        assert_eq!(visible_device(1, None), "1");
        assert_eq!(visible_device(1, Some("3, GPU-ab12".into())), "GPU-ab12");
    }
}
