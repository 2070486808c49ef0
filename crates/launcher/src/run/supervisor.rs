//! The thread that answers the client while the job works, and the one way out of the process.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use boincpack_boinc::host_line::HostLine;
use boincpack_boinc::shared_memory::TaskStatus;
use boincpack_boinc::slot::{EXIT_ABORTED, EXIT_CHILD_FAILED, FINISH_FILE};
use boincpack_pack::Job;
use boincpack_support::files::write_atomic;

use super::client::{Client, ClientRequest};
use super::log::log;
use super::output::TaskOutput;
use super::progress::{Milestones, Progress};
use super::role::Role;
use super::slot::{RESERVE_FILE, Slot};
use super::{diagnosis, slot_listing};
use crate::install::Tenancy;
use crate::sys::{self, ProcessTree};

const TICK: Duration = Duration::from_millis(100);
/// Holds a byte for each start of a task that ended with a signal to the launcher.
pub const UNFINISHED_STARTS_FILE: &str = "unfinished-starts";
const TICKS_PER_REPORT: u32 = 5;

pub enum Ending {
    Finished,
    Failed(String),
    /// The client has been told for how long.
    Postponed {
        seconds: u64,
        reason: String,
    },
    Quit,
    /// A program that talks to the client itself has stopped short of its end.
    Paused,
    Aborted,
    ClientGone,
    Signal(i32),
}

pub struct Supervisor {
    pub slot: Slot,
    pub role: Role,
    pub has_client: bool,
    suspended: AtomicBool,
    state: Mutex<TaskState>,
}

pub struct TaskState {
    client: Option<Client>,
    /// Keeps a second copy of this task out of the slot.
    pub slot_lock: Option<std::fs::File>,
    /// Keeps the installs from being removed.
    pub tenancy: Option<Tenancy>,
    /// Whether the task's own program is talking to the client, so that we must not.
    pub is_handed_over: bool,
    /// Our exit status if the job fails.
    pub failure_status: i32,
    pub progress: Progress,
    pub tree: Option<ProcessTree>,
    pub output: Option<TaskOutput>,
    pub threads: u32,
    pub host: HostLine,
    /// Whether a stock wrapper is to read our figure, as the task writes none.
    pub writes_progress_file: bool,
    /// The CPU time of the tasks that have ended in this start, and of the current one.
    ended_cpu_time: f64,
    tree_cpu_time: f64,
    checkpoint_cpu_time: f64,
    has_checkpointed: bool,
}

impl TaskState {
    pub fn note_checkpoint(&mut self) {
        self.has_checkpointed = true;
        self.progress.milestones.setbacks.note_checkpoint();
    }

    /// Forgets the task's processes, which have ended, and keeps their CPU time.
    pub fn retire_tree(&mut self) {
        self.measure_tree();
        self.ended_cpu_time += std::mem::take(&mut self.tree_cpu_time);
        self.tree = None;
    }

    fn measure_tree(&mut self) {
        // A process that is reaped while we count is missed, so the highest count stands.
        self.tree_cpu_time =
            self.tree.as_ref().map_or(0.0, ProcessTree::cpu_time).max(self.tree_cpu_time);
    }
}

impl Supervisor {
    pub fn new(slot: Slot, role: Role) -> Self {
        let client = if role == Role::Main { Client::attach(&slot) } else { None };
        Self {
            has_client: client.is_some(),
            suspended: false.into(),
            state: Mutex::new(TaskState {
                client,
                slot_lock: None,
                tenancy: None,
                is_handed_over: false,
                failure_status: EXIT_CHILD_FAILED,
                progress: Progress::load(&slot.work_folder()),
                tree: None,
                output: None,
                threads: slot.threads(1.0),
                host: slot.init.host.clone(),
                writes_progress_file: false,
                ended_cpu_time: 0.0,
                tree_cpu_time: 0.0,
                checkpoint_cpu_time: slot.init.wu_cpu_time,
                has_checkpointed: false,
            }),
            slot,
            role,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, TaskState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the milestones and puts them on disk.
    pub fn record(&self, change: impl FnOnce(&mut Milestones)) -> std::io::Result<()> {
        self.record_progress(|progress| change(&mut progress.milestones))
    }

    /// The same for a change to the figure too.
    pub fn record_progress(&self, change: impl FnOnce(&mut Progress)) -> std::io::Result<()> {
        let mut state = self.state();
        change(&mut state.progress);
        let milestones = state.progress.milestones_now();
        drop(state);
        milestones.save(&self.slot.work_folder())
    }

    pub fn wait_while_suspended(&self) {
        while self.suspended.load(Ordering::Relaxed) {
            std::thread::sleep(TICK / 4);
        }
    }

    /// The state, at a moment when the task is not suspended and cannot become so.
    pub fn state_when_running(&self) -> MutexGuard<'_, TaskState> {
        loop {
            self.wait_while_suspended();
            let state = self.state();
            if !self.suspended.load(Ordering::Relaxed) {
                return state;
            }
        }
    }

    /// Runs until the process ends.
    pub fn watch(&self) {
        let mut last_tick = Instant::now();
        for until_report in (0..TICKS_PER_REPORT).cycle() {
            let mut state = self.state();
            let elapsed = std::mem::replace(&mut last_tick, Instant::now()).elapsed().as_secs_f64();
            if !self.suspended.load(Ordering::Relaxed) {
                let task_is_running = state.tree.is_some();
                state.progress.add_running_time(elapsed, task_is_running);
            }
            if let Some(signal) = sys::pending_signal() {
                self.end_with(state, Ending::Signal(signal));
            }
            let is_ours = !state.is_handed_over;
            match state.client.as_mut().filter(|_| is_ours).and_then(Client::poll) {
                Some(ClientRequest::Quit) => self.end_with(state, Ending::Quit),
                Some(ClientRequest::Abort) => self.end_with(state, Ending::Aborted),
                Some(ClientRequest::Gone) => self.end_with(state, Ending::ClientGone),
                Some(ClientRequest::Suspend) => {
                    self.suspended.store(true, Ordering::Relaxed);
                    state.tree.as_mut().map(ProcessTree::suspend);
                }
                Some(ClientRequest::Resume) => {
                    self.suspended.store(false, Ordering::Relaxed);
                    state.tree.as_mut().map(ProcessTree::resume);
                }
                None => {}
            }
            if until_report == 0 {
                self.report(&mut state, None);
            }
            drop(state);
            std::thread::sleep(TICK);
        }
    }

    fn report(&self, state: &mut TaskState, fraction: Option<f64>) {
        let fraction_done =
            fraction.unwrap_or(state.progress.fraction_to_report(&self.slot.work_folder()));
        if state.writes_progress_file {
            let _ = write_atomic(
                &self.slot.file(Job::PROGRESS_FILE),
                format!("{fraction_done:.6}\n").as_bytes(),
            );
        }
        if state.client.is_none() || state.is_handed_over {
            return;
        }
        state.measure_tree();
        let cpu_time = self.slot.init.wu_cpu_time
            + sys::own_cpu_time()
            + state.ended_cpu_time
            + state.tree_cpu_time;
        if std::mem::take(&mut state.has_checkpointed) {
            state.checkpoint_cpu_time = cpu_time;
        }
        let status =
            TaskStatus { cpu_time, checkpoint_cpu_time: state.checkpoint_cpu_time, fraction_done };
        if let Some(client) = &state.client {
            client.report(status, fraction.is_some());
        }
    }

    pub fn end(&self, ending: Ending) -> ! {
        self.end_with(self.state(), ending)
    }

    /// Keeps the state locked to the last, so that the other thread cannot act on a killed task.
    fn end_with(&self, mut state: MutexGuard<TaskState>, ending: Ending) -> ! {
        state.measure_tree();
        state.tree.as_mut().map(ProcessTree::kill);
        state.output.take().map(TaskOutput::finish);
        if state.tree.is_some() && !matches!(ending, Ending::Signal(_)) {
            let _ = std::fs::remove_file(self.slot.work(UNFINISHED_STARTS_FILE));
        }
        let fraction = state.progress.fraction_to_report(&self.slot.work_folder());
        self.report(
            &mut state,
            Some(if matches!(ending, Ending::Finished) { 1.0 } else { fraction }),
        );
        let (outcome, code) = match &ending {
            Ending::Finished => ("finished".to_owned(), 0),
            Ending::Failed(reason) => (format!("failed: {reason}"), state.failure_status),
            Ending::Postponed { seconds, reason } => {
                (format!("postponed for {seconds} s: {reason}"), 0)
            }
            Ending::Quit => ("quitting, as the client asked".to_owned(), 0),
            Ending::Paused => ("quitting, as the task's program has".to_owned(), 0),
            Ending::Aborted => ("aborted by the client".to_owned(), EXIT_ABORTED),
            Ending::ClientGone => ("quitting, as the client is gone".to_owned(), 0),
            Ending::Signal(signal) => (format!("quitting on signal {signal}"), 0),
        };
        log(&outcome);
        if matches!(ending, Ending::Failed(_) | Ending::Aborted) {
            log(&diagnosis::host_summary(&self.slot.folder()));
        }
        log(&diagnosis::run_summary(
            &self.slot,
            state.threads,
            state.progress.seconds_since_movement,
        ));
        log(&state.host.to_string());
        state.tenancy = None;
        if state.tree.is_some() {
            sys::forget_plain_name(&self.slot.folder());
        }
        let is_over = matches!(ending, Ending::Finished | Ending::Failed(_) | Ending::Aborted);
        if is_over && self.role == Role::Main {
            slot_listing::remove_too_long(&self.slot);
        }
        match ending {
            Ending::Signal(signal) => sys::die_of(signal),
            Ending::Finished | Ending::Failed(_) if self.role == Role::Main => {
                // The disk may be full, and the client restarts a task that leaves no such file.
                let _ = std::fs::remove_file(self.slot.work(RESERVE_FILE));
                let _ = write_atomic(&self.slot.file(FINISH_FILE), format!("{code}\n").as_bytes());
            }
            _ => {}
        }
        std::process::exit(code)
    }
}
