//! Running one task to its end, and following its progress and checkpoints.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use boincpack_pack::Job;

use super::compiled_code::CompiledCode;
use super::diagnosis::Failure;
use super::log::log;
use super::output::TaskOutput;
use super::progress::creep;
use super::role::Role;
use super::setbacks::MOST_RESTARTS;
use super::slot::{Slot, WORK_FOLDER};
use super::supervisor::UNFINISHED_STARTS_FILE;
use super::task_run::TaskRun;
use super::watched_files::{CheckpointFile, ProgressFile};
use super::{beginning, handover, restart, slot_files, stdout, task_env};
use crate::error::passing_cause;
use crate::events::Event;
use crate::sys::{self, Exit, ProcessTree, Streams};
use crate::{Error, plain};

const POLL: Duration = Duration::from_millis(100);
/// At a checkpoint file, where the length of `stdout` at each of its changes matters.
const LOOKS_PER_POLL: u32 = 25;
/// The most running time whose progress a power cut can take back.
const SECONDS_BETWEEN_FLUSHES: f64 = 60.0;

impl TaskRun<'_> {
    /// `None` if the task succeeded.
    pub fn run(&self) -> Result<Option<Failure>, Error> {
        let supervisor = self.supervisor;
        let name = &self.task.name;
        let slot = &supervisor.slot;
        let checkpoint_file = restart::go_back_to_checkpoint(self)?;
        let progress_file = self.progress_file().map(|name| ProgressFile::new(slot, name));
        let slot_folder = sys::plain_name(&slot.folder());
        let own_code = slot_folder.join(WORK_FOLDER).join(Slot::COMPILED_FOLDER);
        let compiled_code = CompiledCode::open(&self.places.compiled_code, own_code);
        let mut command = task_env::command(self, &slot_folder, &compiled_code)?;
        command.args(self.arguments);
        let program = command.get_program().to_owned();
        let (reader, writer) = io::pipe()?;
        let streams = self.streams(writer)?;
        // We see no progress of a program that reports to the client itself.
        if !self.task.boinc_api {
            self.count_start()?;
        }

        let stub_called = Arc::new(AtomicBool::new(false));
        let has_stubs = self.job.variables.contains_key(Job::UNUSED_GPU_CODE_VARIABLE);
        let output = TaskOutput::forward(reader, has_stubs.then(|| stub_called.clone()))?;
        log(&format!("starting task {name}"));
        Event::TaskStarted(name).record(&slot.folder());
        let mut state = supervisor.state_when_running();
        state.output = Some(output);
        if self.task.boinc_api {
            handover::begin(&mut state);
        }
        let spawned = ProcessTree::spawn(command, streams).map(|tree| state.tree = Some(tree));
        drop(state);
        beginning::flush(slot);
        if self.task.stdout.is_some() {
            // Where this task's part of the file starts must survive a power cut too.
            let _ = supervisor.record(|_| {});
        }
        let exit = spawned.and_then(|()| self.follow(progress_file, checkpoint_file, &stub_called));
        let mut state = supervisor.state();
        if let Some(bytes) = state.tree.as_ref().and_then(ProcessTree::peak_memory) {
            Event::PeakMemory(bytes).record(&slot.folder());
        }
        state.retire_tree();
        let last_output = state.output.take().map(TaskOutput::finish).unwrap_or_default();
        drop(state);
        self.forget_starts();
        // systemd removes the links in `/dev/shm` of a user who logs out.
        let has_lost_names = !slot_folder.exists();
        sys::forget_plain_name(&slot.folder());
        if self.task.boinc_api {
            handover::end(supervisor, exit.as_ref().ok().copied());
        }
        let mut failure = match exit {
            // A stub ends only the process that calls it, and a script might go on without that one.
            Ok(_) if stub_called.load(Ordering::Relaxed) => {
                Failure::new(format!("task {name} has called a stub"), &last_output)
            }
            Ok(Exit::Code(0)) if !self.is_last => return Ok(None),
            Ok(Exit::Code(0)) => {
                match slot_files::missing_output(slot, self.job, &self.beginning.found)? {
                    Some(headline) => Failure::new(headline, &last_output),
                    None => return Ok(None),
                }
            }
            Ok(exit) => Failure::of_exit(name, exit, &last_output),
            Err(error) if passing_cause(&error).is_some() => return Err(error.into()),
            Err(error) => Failure::of_start(name, Path::new(&program), &error),
        };
        Event::TaskFailed(name).record(&slot.folder());
        failure.came_from_outside |= has_lost_names;
        if failure.came_from_outside {
            // A host that shuts down ends the task a moment before it ends us.
            std::thread::sleep(Duration::from_secs(1));
        }
        Ok(Some(failure))
    }

    fn stdout(&self) -> Option<PathBuf> {
        Some(self.task.stdout.as_ref()?.under(&self.supervisor.slot.folder()))
    }

    /// What goes to no file of the task's goes to `log`.
    fn streams(&self, log: io::PipeWriter) -> Result<Streams, Error> {
        let slot = self.supervisor.slot.folder();
        if let Some(input) = self.task.stdin.as_ref().filter(|name| !name.under(&slot).is_file()) {
            return Err(Error::Failed(format!(
                "task {} has {input} as its stdin, which is neither an input nor written by an earlier task",
                self.task.name
            )));
        }
        let kept = self.supervisor.state().progress.last_checkpoint().map(|last| last.stdout.most);
        let output = match self.stdout() {
            Some(path) => stdout::open(&path, kept.unwrap_or(0))?.into(),
            None => log.try_clone()?.into(),
        };
        Ok(Streams {
            input: self.task.stdin.as_ref().map(|name| name.under(&slot)),
            output,
            errors: log,
        })
    }

    /// A kill that takes the launcher with the task leaves no record, and the client restarts it
    /// for ever. So each start is counted until it ends in any other way, or makes progress.
    fn count_start(&self) -> Result<(), Error> {
        let path = self.supervisor.slot.work(UNFINISHED_STARTS_FILE);
        if fs::metadata(&path).is_ok_and(|starts| starts.len() >= MOST_RESTARTS.into()) {
            return Err(Error::Failed(format!(
                "task {} and the launcher have been killed {MOST_RESTARTS} times with no progress. \
                 If the host is short of memory, run fewer tasks at once",
                self.task.name
            )));
        }
        let _ = plain::open_to_append(&path).and_then(|mut file| file.write_all(b"."));
        Ok(())
    }

    fn forget_starts(&self) {
        let _ = fs::remove_file(self.supervisor.slot.work(UNFINISHED_STARTS_FILE));
    }

    fn follow(
        &self,
        mut progress_file: Option<ProgressFile>,
        mut checkpoint_file: CheckpointFile,
        stub_called: &AtomicBool,
    ) -> io::Result<Exit> {
        // The stock wrapper enforces the limit itself.
        let time_limit = self.step.time_limit.filter(|_| self.supervisor.role == Role::Main);
        let expected_seconds = self.task.expected_seconds.filter(|_| progress_file.is_none());
        let has_both = self.task.stdout.is_some() && self.step.checkpoint_filename.is_some();
        let looks = if has_both { LOOKS_PER_POLL } else { 1 };
        let mut is_out_of_time = false;
        let mut next_flush = SECONDS_BETWEEN_FLUSHES;
        loop {
            let mut checkpoint = None;
            for _ in 0..looks {
                std::thread::sleep(POLL / looks);
                checkpoint = checkpoint_file.look().or(checkpoint);
            }
            // Before the files are read, so that a task's last progress is seen.
            let exit =
                self.supervisor.state().tree.as_mut().expect("set at the start").try_wait()?;
            let checkpoint = checkpoint_file.look().or(checkpoint);
            let has_checkpointed = checkpoint.is_some();

            let mut state = self.supervisor.state();
            let tree = state.tree.as_mut().expect("set at the start");
            let is_wanted_now = exit.is_some() || has_checkpointed;
            let fraction =
                progress_file.as_mut().and_then(|file| file.fraction(tree, is_wanted_now));
            let seconds = state.progress.step_seconds();
            let earlier_setbacks = state.progress.milestones.setbacks.clone();
            let has_progressed = fraction.is_some_and(|fraction| state.progress.advance(fraction));
            if has_progressed {
                state.progress.milestones.setbacks.note_progress();
            }
            if let Some(expected) = expected_seconds {
                state.progress.advance(creep(seconds, expected));
            }
            if let Some(stdout) = checkpoint {
                state.progress.keep(false, checkpoint_file.stamp(), stdout);
                state.note_checkpoint();
            }
            if let Some(exit) = exit {
                return Ok(if is_out_of_time { Exit::Code(0) } else { exit });
            }
            if stub_called.load(Ordering::Relaxed) {
                state.tree.as_mut().map(ProcessTree::kill);
            }
            if !is_out_of_time && time_limit.is_some_and(|limit| seconds >= limit) {
                log(&format!(
                    "task {} has reached its time limit, and counts as finished",
                    self.task.name
                ));
                Event::TimeLimitReached(&self.task.name).record(&self.supervisor.slot.folder());
                state.tree.as_mut().map(ProcessTree::kill);
                is_out_of_time = true;
            }
            let has_recovered = state.progress.milestones.setbacks != earlier_setbacks;
            drop(state);
            if let Some(stdout) = self.stdout().filter(|path| has_checkpointed && path.is_file()) {
                let _ = sys::flush_one(&stdout);
            }
            if has_progressed || has_checkpointed {
                self.forget_starts();
            }
            if seconds >= next_flush || has_recovered {
                next_flush = seconds + SECONDS_BETWEEN_FLUSHES;
                let _ = self.supervisor.record(|_| {});
            }
        }
    }
}
