//! Undoing what an ended run of a task did after its last checkpoint.

use boincpack_pack::TreePath;

use super::beginning::TaskBeginning;
use super::carried::is_carried;
use super::log::log;
use super::slot::WORK_FOLDER;
use super::slot_listing::SlotEntry;
use super::stdout::Seam;
use super::task_run::TaskRun;
use super::watched_files::CheckpointFile;
use crate::{Error, sys};

/// Takes progress, time and files back for a task that is about to start, for the first time or again.
pub fn go_back_to_checkpoint<'a>(run: &TaskRun<'a>) -> Result<CheckpointFile<'a>, Error> {
    let slot = &run.supervisor.slot;
    let name = run.step.checkpoint_filename.as_deref();
    let stamp = name.and_then(|name| sys::stamp(&slot.file(name)));
    let mut state = run.supervisor.state();
    let written = state.progress.last_checkpoint().and_then(|last| last.stamp);
    // A task may remove its checkpoint as it finishes, or be ended in the midst of rewriting it.
    let is_lost = written.is_some_and(|was| stamp.is_none_or(|is| is.size == 0 && was.size > 0));
    if is_lost {
        state.progress.forget_checkpoints(stamp);
    }
    let last = state.progress.last_checkpoint().cloned();
    drop(state);

    let stdout = run.task.stdout.as_ref().map(TreePath::as_str);
    let mut file = CheckpointFile::new(slot, name, stdout, last.as_ref());
    let size = file.stdout_size();
    let unseen = match &last {
        None => Some(Seam::between(size, size)),
        Some(last) if size < last.stdout.least => {
            return Err(Error::CannotResume(format!(
                "the stdout of task {} is shorter than at its last checkpoint, as after a power cut",
                run.task.name
            )));
        }
        // Such a program's checkpoints are known only to itself.
        Some(last) if run.task.boinc_api => Some(Seam::between(last.stdout.least, size)),
        // The task may have checkpointed in the instant before it was ended.
        Some(_) => file.look(),
    };
    let is_afresh = last.as_ref().is_none_or(|last| last.is_start && unseen.is_none());
    if is_afresh && !run.task.boinc_api {
        // A task that went on from files of its own would not write again what is now cut.
        clear_ended_run(run, stdout.is_some() && (name.is_none() || is_lost))?;
    }
    let mut state = run.supervisor.state();
    if let Some(stdout) = unseen {
        state.progress.keep(is_afresh, file.stamp(), stdout);
    }
    state.progress.go_back(stdout.map(|name| slot.file(name)).as_deref());
    // Saved at once, as the task's first write would otherwise pass for an earlier task's.
    state.progress.fraction_to_report(&slot.work_folder());
    Ok(file)
}

/// For a task that has no checkpoint to go on from. At its first start this notes what the slot
/// holds. At a later one it removes what the ended run has made, unless the task may resume from that.
fn clear_ended_run(run: &TaskRun, must_start_over: bool) -> Result<(), Error> {
    let slot = &run.supervisor.slot;
    let task = &run.task.name;
    let Some(TaskBeginning { found, .. }) = TaskBeginning::load(slot, task) else {
        return Ok(TaskBeginning::note(slot, task)?);
    };
    let is_rewritten = |name: &str| {
        run.task.stdout.as_ref().is_some_and(|own| own.as_str() == name)
            || run.progress_file() == Some(name)
    };
    if let Some(input) = found.changed(slot).find(|name| is_carried(run.job, name)) {
        return Err(Error::CannotResume(format!(
            "task {task} was stopped with no checkpoint, and had written over {input}"
        )));
    }
    if let Some(changed) = found.changed(slot).find(|name| !is_rewritten(name)) {
        // What the run has made may be all that is left of a file that it moved.
        return match must_start_over {
            true => Err(Error::CannotResume(format!(
                "task {task} was stopped with no checkpoint for its stdout, and had changed {changed}"
            ))),
            false => Ok(()),
        };
    }
    let scratch = ["tmp/", "home/."].map(|start| format!("{WORK_FOLDER}/{start}"));
    // Any other file may be a checkpoint that the recipe does not name.
    let is_no_checkpoint = |SlotEntry { name, kind, .. }: &SlotEntry| {
        kind.is_dir()
            || is_rewritten(name)
            || run.job.outputs.iter().any(|output| output.as_str() == name)
            || scratch.iter().any(|start| name.starts_with(start))
    };
    let added = found.added(slot)?;
    if !added.is_empty() && (must_start_over || added.iter().all(is_no_checkpoint)) {
        log(&format!("task {task} has no checkpoint; removing the files of its last run"));
        found.remove_added(slot)?;
    }
    Ok(())
}
