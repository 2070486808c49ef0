//! Running a task so that no descendant outlives it, even if the launcher is killed outright.
//!
//! The task's parent is a second copy of the launcher, the keeper. It adopts every orphan, and
//! kills them all when the task ends or its socket to the launcher closes.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use boincpack_support::files::patiently;

use super::processes::{adopt_orphans, descendants_cpu_time, reap, signal_descendants};
use crate::sys::Exit;

const KEEPER_FLAG: &str = "--boincpack-keep";

pub struct ProcessTree {
    keeper: Child,
    socket: UnixStream,
    cpu_time_before: f64,
}

impl ProcessTree {
    /// `task` has a cleared environment. Its output and errors both go to `output`.
    pub fn spawn(task: Command, output: io::PipeWriter) -> io::Result<Self> {
        adopt_orphans();
        let cpu_time_before = descendants_cpu_time();
        let (socket, keepers_end) = UnixStream::pair()?;
        let keeper = Command::new("/proc/self/exe")
            .arg(KEEPER_FLAG)
            .arg(task.get_program())
            .args(task.get_args())
            .env_clear()
            .envs(task.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .stdin(OwnedFd::from(keepers_end))
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()?;
        Ok(Self { keeper, socket, cpu_time_before })
    }

    pub fn suspend(&mut self) {
        signal_descendants(libc::SIGSTOP, Some(self.keeper.id() as i32));
    }

    pub fn resume(&mut self) {
        signal_descendants(libc::SIGCONT, None);
    }

    /// Does not wait: a process inside a GPU driver can take long to go.
    pub fn kill(&mut self) {
        signal_descendants(libc::SIGKILL, Some(self.keeper.id() as i32));
    }

    pub fn cpu_time(&self) -> f64 {
        descendants_cpu_time() - self.cpu_time_before
    }

    /// Once this gives an exit, every descendant is gone. An error says why the task never started.
    pub fn try_wait(&mut self) -> io::Result<Option<Exit>> {
        let Some(keepers_status) = self.keeper.try_wait()? else {
            return Ok(None);
        };
        end_descendants();
        let mut report = String::new();
        self.socket.read_to_string(&mut report)?;
        let status = match report.parse() {
            Ok(raw) => ExitStatus::from_raw(raw),
            Err(_) if report.is_empty() => keepers_status,
            Err(_) => return Err(io::Error::other(report)),
        };
        Ok(Some(status.signal().map_or(Exit::Code(status.code().unwrap_or(1)), Exit::Signal)))
    }
}

fn end_descendants() {
    signal_descendants(libc::SIGKILL, None);
    while reap().is_some() {}
}

/// Becomes the keeper, and never returns, if that is what the arguments ask for.
pub fn run_helper_if_asked(arguments: &[OsString]) {
    if let [flag, program, arguments @ ..] = arguments
        && flag == KEEPER_FLAG
    {
        let outcome = keep(Command::new(program).args(arguments));
        std::process::exit(outcome.is_err().into());
    }
}

fn keep(task: &mut Command) -> io::Result<()> {
    adopt_orphans();
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let task = match patiently(|| task.stdin(Stdio::null()).spawn()) {
        Ok(task) => task.id() as i32,
        Err(error) => return write!(socket, "{error}"),
    };
    std::thread::spawn(|| {
        let _ = io::stdin().read_to_end(&mut Vec::new());
        signal_descendants(libc::SIGKILL, None);
    });
    let status = std::iter::from_fn(reap).find(|(pid, _)| *pid == task);
    end_descendants();
    write!(socket, "{}", status.map_or(libc::SIGKILL, |(_, status)| status))
}
