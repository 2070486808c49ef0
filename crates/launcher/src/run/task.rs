//! Running one task to its end, and following its progress and checkpoints.

use std::ffi::OsString;
use std::fs;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::Duration;

use boincpack_boinc::job::JobTask;
use boincpack_pack::{Job, TaskCommand};
use boincpack_support::files::attempt;

use super::compiled_code::CompiledCode;
use super::diagnosis::Failure;
use super::installs::Places;
use super::log::log;
use super::output::TaskOutput;
use super::progress::creep;
use super::slot::Slot;
use super::supervisor::{Supervisor, UNFINISHED_STARTS_FILE};
use super::trouble::MOST_RESTARTS;
use super::{Role, handover, slot_files, task_env};
use crate::Error;
use crate::error::passing_cause;
use crate::events::Event;
use crate::sys::{Exit, ProcessTree, Stamp, Streams, stamp};

const POLL: Duration = Duration::from_millis(100);
/// The most running time whose progress a power cut can take back.
const SECONDS_BETWEEN_FLUSHES: f64 = 60.0;

pub struct TaskRun<'a> {
    pub supervisor: &'a Supervisor,
    pub job: &'a Job,
    pub task: &'a TaskCommand,
    pub step: &'a JobTask,
    pub places: &'a Places,
    /// The workunit's, which follow the recipe's.
    pub arguments: &'a [OsString],
    /// The job's outputs must be there when its last task ends.
    pub is_last: bool,
}

impl TaskRun<'_> {
    /// `None` if the task succeeded.
    pub fn run(&self) -> Result<Option<Failure>, Error> {
        let (supervisor, name) = (self.supervisor, &self.task.name);
        let slot = &supervisor.slot;
        let own_progress_file =
            self.step.fraction_done_filename.as_deref().filter(|name| *name != Job::PROGRESS_FILE);
        let progress_file = own_progress_file.map(|name| WatchedFile::new(slot, name));
        let checkpoint_file =
            self.step.checkpoint_filename.as_deref().map(|name| WatchedFile::new(slot, name));
        let compiled_code = CompiledCode::open(&self.places.compiled_code, slot.work("compiled"));
        let mut command = task_env::command(self, &compiled_code)?;
        command.args(self.arguments);
        let program = command.get_program().to_owned();
        let (reader, writer) = io::pipe()?;
        let streams = self.streams(writer)?;
        // We see no progress of a program that reports to the client itself.
        if !self.task.boinc_api {
            self.count_start()?;
        }

        let output = TaskOutput::forward(reader)?;
        log(&format!("starting task {name}"));
        Event::TaskStarted(name).record(&slot.folder());
        let mut state = supervisor.state_when_running();
        state.output = Some(output);
        if self.task.boinc_api {
            handover::begin(&mut state);
        }
        let spawned = ProcessTree::spawn(command, streams).map(|tree| state.tree = Some(tree));
        drop(state);
        let exit = spawned.and_then(|()| self.follow(progress_file, checkpoint_file));
        let mut state = supervisor.state();
        state.retire_tree();
        let last_output = state.output.take().map(TaskOutput::finish).unwrap_or_default();
        drop(state);
        self.forget_starts();
        if self.task.boinc_api {
            handover::end(supervisor, exit.as_ref().ok().copied());
        }
        let failure = match exit {
            Ok(Exit::Code(0)) if !self.is_last => return Ok(None),
            Ok(Exit::Code(0)) => match slot_files::missing_output(slot, self.job)? {
                Some(headline) => Failure::new(headline, &last_output),
                None => return Ok(None),
            },
            Ok(exit) => Failure::of_exit(name, exit, &last_output),
            Err(error) if passing_cause(&error).is_some() => return Err(error.into()),
            Err(error) => Failure::of_start(name, Path::new(&program), &error),
        };
        if failure.came_from_outside {
            // A host that shuts down ends the task a moment before it ends us.
            std::thread::sleep(Duration::from_secs(1));
        }
        Ok(Some(failure))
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
        let output = match self.task.stdout.as_ref().map(|name| name.under(&slot)) {
            // As with BOINC's wrapper, a task that resumes adds to what it wrote before.
            Some(path) => attempt("write", &path, || {
                fs::create_dir_all(path.parent().unwrap_or(&slot))?;
                let mut file =
                    fs::File::options().write(true).create(true).truncate(false).open(&path)?;
                file.seek(SeekFrom::End(0)).map(|_| file)
            })?
            .into(),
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
        let _ = fs::File::options()
            .append(true)
            .create(true)
            .open(path)
            .and_then(|mut file| file.write_all(b"."));
        Ok(())
    }

    fn forget_starts(&self) {
        let _ = fs::remove_file(self.supervisor.slot.work(UNFINISHED_STARTS_FILE));
    }

    fn follow(
        &self,
        mut progress_file: Option<WatchedFile>,
        mut checkpoint_file: Option<WatchedFile>,
    ) -> io::Result<Exit> {
        // The stock wrapper enforces the limit itself.
        let time_limit = self.step.time_limit.filter(|_| self.supervisor.role == Role::Main);
        let expected_seconds = self.task.expected_seconds.filter(|_| progress_file.is_none());
        let mut is_out_of_time = false;
        let mut next_flush = SECONDS_BETWEEN_FLUSHES;
        loop {
            std::thread::sleep(POLL);
            // Before the files are read, so that a task's last progress is seen.
            let exit =
                self.supervisor.state().tree.as_mut().expect("set at the start").try_wait()?;
            let fraction = progress_file.as_mut().and_then(|file| file.fraction(exit.is_some()));
            let has_checkpointed = checkpoint_file.as_mut().is_some_and(WatchedFile::has_changed);

            let mut state = self.supervisor.state();
            let seconds = state.progress.step_seconds();
            let earlier_setbacks = state.progress.milestones.setbacks.clone();
            let has_progressed = fraction.is_some_and(|fraction| state.progress.advance(fraction));
            if has_progressed {
                state.progress.milestones.setbacks.note_progress();
            }
            if has_checkpointed {
                state.note_checkpoint();
            }
            if let Some(expected) = expected_seconds {
                state.progress.advance(creep(seconds, expected));
            }
            if let Some(exit) = exit {
                return Ok(if is_out_of_time { Exit::Code(0) } else { exit });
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

/// A file in which the task shows its work. It is never removed, as it may hold more than that.
struct WatchedFile<'a> {
    slot: &'a Slot,
    name: &'a str,
    stamp: Option<Stamp>,
    /// `None` until this run writes the file: what an earlier task left is not this one's figure.
    last_read: Option<f64>,
}

impl<'a> WatchedFile<'a> {
    fn new(slot: &'a Slot, name: &'a str) -> Self {
        Self { slot, name, stamp: stamp(&slot.file(name)), last_read: None }
    }

    /// Whether it has been written since the last look.
    fn has_changed(&mut self) -> bool {
        let latest = stamp(&self.slot.file(self.name));
        latest.is_some() && std::mem::replace(&mut self.stamp, latest) != latest
    }

    /// A file caught half written can read high, so a figure counts once it is seen twice, or
    /// the task has ended.
    fn fraction(&mut self, has_ended: bool) -> Option<f64> {
        if self.last_read.is_none() && !self.has_changed() {
            return None;
        }
        let before = *self.last_read.get_or_insert(0.0);
        let read = read_fraction(&self.slot.file(self.name))?;
        self.last_read = Some(read);
        Some(if has_ended { read } else { read.min(before) })
    }
}

/// The last number in the file, so that a task may append or overwrite.
fn read_fraction(path: &Path) -> Option<f64> {
    let mut file = fs::File::open(path).ok()?;
    let _ = file.seek(SeekFrom::End(-64));
    let mut end = Vec::new();
    file.take(128).read_to_end(&mut end).ok()?;
    let number = String::from_utf8_lossy(&end).split_whitespace().last()?.parse().ok();
    number.filter(|fraction| (0.0..=1.0).contains(fraction))
}
