//! Running one task to its end, and following its progress and checkpoints.

use std::ffi::OsString;
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use boincpack_boinc::job::JobTask;
use boincpack_pack::{Job, Task};

use super::diagnosis::Failure;
use super::installs::Places;
use super::log::{self, log};
use super::progress::creep;
use super::supervisor::Supervisor;
use super::{Role, slot_files, task_env};
use crate::Error;
use crate::sys::{Exit, ProcessTree, Stamp, stamp};

const POLL: Duration = Duration::from_millis(100);
/// The most running time whose progress a power cut can take back.
const SECONDS_BETWEEN_FLUSHES: f64 = 60.0;

pub struct TaskRun<'a> {
    pub supervisor: &'a Supervisor,
    pub job: &'a Job,
    pub task: &'a Task,
    pub step: &'a JobTask,
    pub places: &'a Places,
    /// The workunit's, which follow the recipe's.
    pub arguments: &'a [OsString],
}

impl TaskRun<'_> {
    /// `None` if the task succeeded.
    pub fn run(&self) -> Result<Option<Failure>, Error> {
        let (supervisor, name) = (self.supervisor, &self.task.name);
        let in_slot =
            |name: &Option<String>| name.as_ref().map(|name| supervisor.slot.folder.join(name));
        let own_file =
            self.step.fraction_done_filename.clone().filter(|name| name != Job::PROGRESS_FILE);
        let (progress_file, checkpoint_file) =
            (in_slot(&own_file), in_slot(&self.step.checkpoint_filename));
        if let Some(path) = &progress_file {
            slot_files::forget(path)?;
        }
        let checkpoint = checkpoint_file.as_deref().and_then(stamp);
        let mut command = task_env::command(self)?;
        command.args(self.arguments);
        let program = command.get_program().to_owned();

        let (reader, writer) = io::pipe()?;
        let output = Output::forward(reader);
        log(&format!("starting task {name}"));
        let mut state = supervisor.state_when_running();
        let spawned = ProcessTree::spawn(command, writer).map(|tree| state.tree = Some(tree));
        drop(state);
        let exit = spawned.and_then(|()| {
            self.follow(progress_file.as_deref(), checkpoint_file.as_deref(), checkpoint)
        });
        supervisor.state().retire_tree();
        let last_output = output.finish();
        let failure = match exit {
            Ok(Exit::Code(0)) => return Ok(None),
            Ok(exit) => Failure::of_exit(name, exit, &last_output),
            Err(error) => Failure::of_start(name, Path::new(&program), &error),
        };
        if failure.came_from_outside {
            // A host that shuts down ends the task a moment before it ends us, and that is no failure.
            std::thread::sleep(Duration::from_secs(1));
        }
        Ok(Some(failure))
    }

    fn follow(
        &self,
        progress_file: Option<&Path>,
        checkpoint_file: Option<&Path>,
        mut checkpoint: Option<Stamp>,
    ) -> io::Result<Exit> {
        // The stock wrapper enforces the limit itself.
        let time_limit = self.step.time_limit.filter(|_| self.supervisor.role == Role::Main);
        let mut is_out_of_time = false;
        let mut last_read = 0.0;
        let mut next_flush = SECONDS_BETWEEN_FLUSHES;
        loop {
            std::thread::sleep(POLL);
            // A file caught half written can read high, so a figure counts once it is seen twice.
            let read = progress_file.and_then(read_fraction);
            let fraction = read.map(|read| read.min(std::mem::replace(&mut last_read, read)));
            let latest = checkpoint_file.and_then(stamp);

            let mut state = self.supervisor.state();
            let seconds = state.progress.step_seconds();
            let guess = self
                .task
                .expected_seconds
                .filter(|_| progress_file.is_none())
                .map(|expected| creep(seconds, expected));
            state.progress.advance(fraction.or(guess).unwrap_or(0.0));
            if latest.is_some() && std::mem::replace(&mut checkpoint, latest) != latest {
                state.note_checkpoint();
            }
            let tree = state.tree.as_mut().expect("set when the task started");
            if let Some(exit) = tree.try_wait()? {
                return Ok(if is_out_of_time { Exit::Code(0) } else { exit });
            }
            if !is_out_of_time && time_limit.is_some_and(|limit| seconds >= limit) {
                log(&format!(
                    "task {} has reached its time limit, and counts as finished",
                    self.task.name
                ));
                tree.kill();
                is_out_of_time = true;
            }
            drop(state);
            if seconds >= next_flush {
                next_flush = seconds + SECONDS_BETWEEN_FLUSHES;
                let _ = self.supervisor.record(|_| {});
            }
        }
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

/// Copies a task's output to the log, up to a limit, and keeps the end of it.
struct Output {
    tail: Arc<Mutex<Vec<u8>>>,
    thread: std::thread::JoinHandle<()>,
}

impl Output {
    const FORWARDED: usize = 8 << 20;
    const KEPT: usize = 8 << 10;

    fn forward(pipe: io::PipeReader) -> Self {
        let tail = Arc::new(Mutex::new(Vec::new()));
        let kept = tail.clone();
        let thread = std::thread::spawn(move || {
            let (mut pipe, mut line, mut total) =
                (BufReader::with_capacity(64 << 10, pipe), Vec::new(), 0);
            // Whole lines, so that the account key is never split between two writes.
            while (&mut pipe)
                .take(1 << 20)
                .read_until(b'\n', &mut line)
                .is_ok_and(|count| count > 0)
            {
                if pipe.buffer().contains(&b'\n') {
                    continue;
                }
                if total < Self::FORWARDED {
                    total += line.len();
                    log::write(&line);
                    if total >= Self::FORWARDED {
                        log("the task has printed 8 MiB; the rest is left out unless it fails");
                    }
                }
                let mut tail = kept.lock().expect("no panic while locked");
                tail.append(&mut line);
                let excess = tail.len().saturating_sub(Self::KEPT);
                tail.drain(..excess);
            }
        });
        Self { tail, thread }
    }

    /// Waits only briefly, as a service that the task talked to may hold the pipe open.
    fn finish(self) -> Vec<u8> {
        for _ in 0..1000 {
            if self.thread.is_finished() {
                break;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        self.tail.lock().expect("no panic while locked").clone()
    }
}
