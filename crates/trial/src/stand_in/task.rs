//! A task that has started: its reports, and all that a client or a host can do to it.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::sync::mpsc::Receiver;
use std::time::Duration;

use anyhow::Result;
use boincpack_boinc::shared_memory::{MessageChannel, SharedMemory, TaskStatus};

/// Wine's own processes may keep the helper's pipe open after it has gone, so the wait is bounded.
pub(super) fn read_number(output: &Receiver<String>) -> Option<i32> {
    output.recv_timeout(Duration::from_secs(120)).ok()?.trim().parse().ok()
}

/// As in a shell, death by a signal counts as 128 plus its number.
pub(crate) fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or(128 + status.signal().unwrap_or(0))
}

pub(super) enum TaskProcess {
    Native { client: Child, task: Child },
    InWine { client: Child, output: Receiver<String> },
}

impl TaskProcess {
    /// Gives the helper in Wine a letter, or the native task a signal.
    pub(super) fn order(&mut self, letter: u8, signal: i32) {
        match self {
            Self::InWine { client, .. } => {
                drop(client.stdin.as_mut().map(|input| input.write_all(&[letter])))
            }
            Self::Native { task, .. } => {
                if matches!(task.try_wait(), Ok(None)) {
                    // SAFETY: takes no pointer, and the id is that of our own unreaped child.
                    unsafe { libc::kill(task.id() as i32, signal) };
                }
            }
        }
    }
}

/// A started task. Dropping it kills it.
pub struct RunningTask {
    process: TaskProcess,
    shared_memory: Option<SharedMemory>,
    /// Every status that the task has sent.
    pub reports: Vec<TaskStatus>,
    exit: Option<i32>,
}

impl RunningTask {
    pub(super) fn new(process: TaskProcess, shared_memory: Option<SharedMemory>) -> Self {
        Self { process, shared_memory, reports: Vec::new(), exit: None }
    }

    /// Collects a status if there is one, and gives the exit status once there is one. Death by
    /// a signal counts as 128 plus its number.
    pub fn poll(&mut self) -> Result<Option<i32>> {
        if self.exit.is_none() {
            self.exit = match &mut self.process {
                TaskProcess::Native { task, .. } => task.try_wait()?.map(exit_code),
                TaskProcess::InWine { client, output } => {
                    client.try_wait()?.map(|_| read_number(output).unwrap_or(-1))
                }
            };
        }
        if let Some(shared_memory) = &self.shared_memory {
            shared_memory.send(MessageChannel::Heartbeat, "<heartbeat/>");
            self.reports.extend(
                shared_memory
                    .receive(MessageChannel::TaskStatus)
                    .map(|message| TaskStatus::parse(&message)),
            );
        }
        Ok(self.exit)
    }

    /// Sends `suspend`, `resume`, `quit` or `abort`. False if the last request is still unread.
    pub fn request(&self, name: &str) -> bool {
        self.shared_memory.as_ref().is_some_and(|shared_memory| {
            shared_memory.send(MessageChannel::Control, &format!("<{name}/>"))
        })
    }

    /// The most memory that the running main program has held. Unknown in Wine.
    pub fn peak_memory(&self) -> Option<u64> {
        match &self.process {
            TaskProcess::Native { task, .. } => boincpack_support::process::peak_memory(task.id()),
            TaskProcess::InWine { .. } => None,
        }
    }

    /// Ends the main program alone, with no warning.
    pub fn kill(&mut self) {
        self.process.order(b'k', libc::SIGKILL);
    }

    /// Ends the main program as a shutdown does: by SIGTERM, or in Wine with no warning.
    pub fn terminate(&mut self) {
        self.process.order(b'k', libc::SIGTERM);
    }

    /// Stops the main program alone, without telling it.
    pub fn freeze(&mut self) {
        self.process.order(b'f', libc::SIGSTOP);
    }

    /// Lets a frozen main program go on.
    pub fn thaw(&mut self) {
        self.process.order(b't', libc::SIGCONT);
    }

    /// Ends the process that the task knows as its client. In Wine, the exit status is then lost.
    pub fn end_client(&mut self) {
        let (TaskProcess::Native { client, .. } | TaskProcess::InWine { client, .. }) =
            &mut self.process;
        drop(client.stdin.take());
        let _ = client.wait();
    }
}

impl Drop for RunningTask {
    fn drop(&mut self) {
        self.kill();
        match &mut self.process {
            TaskProcess::Native { task, .. } => drop(task.wait()),
            TaskProcess::InWine { client, output } => {
                if matches!(client.try_wait(), Ok(None)) {
                    read_number(output);
                }
            }
        }
        self.end_client();
    }
}
