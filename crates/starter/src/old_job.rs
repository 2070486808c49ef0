//! The `job.xml` of an app that runs under BOINC's wrapper.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use boincpack_boinc::job::{self, JobTask};
use boincpack_boinc::xml::{Element, without_comments};
use boincpack_support::text::read_text;

use crate::draft::{Draft, Place, Task};

/// Programs that only set an environment up, which the launcher now does.
const UNPACKERS: [&str; 8] = ["7z", "7za", "7zr", "tar", "unzip", "xz", "conda-unpack", "del"];
const SET_BY_LAUNCHER: [&str; 8] =
    ["PATH", "HOME", "TMP", "TEMP", "TMPDIR", "CONDA_PREFIX", "PYTHONHOME", "CUDA_VISIBLE_DEVICES"];

pub fn read(path: &Path, draft: &mut Draft) -> Result<()> {
    let xml = without_comments(read_text(path)?.as_bytes());
    let tasks = job::parse(&xml)
        .map_err(|reason| anyhow!("{}: {reason}; run `lint` on it", path.display()))?;
    for (task, element) in tasks.into_iter().zip(Element(&xml).all("task")) {
        let before = &xml[..element.0.as_ptr().addr() - xml.as_ptr().addr()];
        add_task(Place(path, before.split(|byte| *byte == b'\n').count()), task, element, draft);
    }
    ensure!(
        !draft.tasks.is_empty() || !draft.faults.is_empty(),
        "{} has no task but unpacking; add the one that does the work",
        path.display()
    );
    Ok(())
}

/// Without its folder and `.exe`.
fn program(path: &str) -> String {
    let name = path.rsplit(['/', '\\']).next().unwrap_or_default();
    name.strip_suffix(".exe").unwrap_or(name).to_owned()
}

fn add_task(place: Place, task: JobTask, element: Element, draft: &mut Draft) {
    let in_slot = |text: &str| {
        text.replace("$GPU_DEVICE_NUM", "0").replace("$PWD", "$SLOT").replace('\\', "/")
    };
    let Some(arguments) = shlex::split(&in_slot(&task.command_line)) else {
        return draft.refuse(place, "a quote in this task's command line is not closed");
    };
    let run: Vec<String> = [program(&task.application)].into_iter().chain(arguments).collect();
    let looked_at =
        if ["cmd", "sh", "bash"].contains(&run[0].as_str()) { run.len().min(3) } else { 1 };
    if run[..looked_at].iter().any(|word| {
        UNPACKERS.contains(&program(word.split(' ').next().unwrap_or_default()).as_str())
    }) {
        return draft.note(
            place,
            format!("the {} task is left out, as the launcher installs the environment", run[0]),
        );
    }
    if let Some(name) = ["$PROJECT_DIR", "$NTHREADS", "boinc_resolve("]
        .iter()
        .find(|name| task.command_line.contains(**name))
    {
        draft.note(place, format!("{name} is not filled in any more; mend this task's `run`"));
    }
    for tag in ["exec_dir", "stdin_filename", "stdout_filename", "stderr_filename", "daemon"] {
        if element.child(tag).is_some() || element.flag(tag) {
            draft.note(place, format!("<{tag}> is left out: tasks run in turn in the slot, and write to the task's log"));
        }
    }
    for setting in element.texts("setenv") {
        match setting
            .split_once('=')
            .filter(|(name, _)| !SET_BY_LAUNCHER.contains(&name.to_uppercase().as_str()))
        {
            Some((name, value)) => drop(
                draft.variables.insert(name.to_owned(), in_slot(value).replace("$SLOT/", "$ENV/")),
            ),
            None => draft.note(place, format!("{setting} is left out, as the launcher sets it")),
        }
    }
    let JobTask {
        weight,
        fraction_done_filename: fraction_done,
        checkpoint_filename: checkpoint,
        time_limit,
        ..
    } = task;
    draft.tasks.push(Task {
        run,
        weight: weight.max(0.001),
        fraction_done,
        checkpoint,
        time_limit,
    });
}
