//! Running a task so that no descendant outlives it, even if the launcher is killed outright.
//!
//! The task's parent is a second copy of the launcher, the keeper. It adopts every orphan, and
//! kills them all when the task ends or its socket to the launcher closes. It also leads the
//! task's process group, so that a script's `kill 0` reaches neither the launcher nor the client.
//! The group gets no session of its own, in which Linux would ignore the task's low priority.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

use boincpack_support::files::patiently;

use super::processes::{adopt_orphans, descendants_cpu_time, reap, signal_descendants};
use super::shared_memory::Leftovers;
use crate::sys::{Exit, Streams};

const KEEPER_FLAG: &str = "--boincpack-keep";
/// How often the keeper looks at what the task has in shared memory.
const LOOK: Duration = Duration::from_secs(1);

/// The keeper's task, once it has started.
static TASK: AtomicI32 = AtomicI32::new(0);
/// The last signal that the keeper got from within its group.
static OWN_SIGNAL: AtomicI32 = AtomicI32::new(0);

/// What the keeper tells the launcher as it ends, as one integer after another.
#[derive(Default)]
struct KeeperReport {
    /// The system's error if the task never started, or else 0.
    start_error: i32,
    raw_status: i32,
    own_signal: i32,
    /// The most memory that any one of the task's processes held.
    peak_kib: i32,
}

impl KeeperReport {
    fn to_bytes(&self) -> Vec<u8> {
        [self.start_error, self.raw_status, self.own_signal, self.peak_kib]
            .map(i32::to_ne_bytes)
            .concat()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let numbers: [[u8; 4]; 4] = bytes.as_chunks().0.try_into().ok()?;
        let [start_error, raw_status, own_signal, peak_kib] = numbers.map(i32::from_ne_bytes);
        Some(Self { start_error, raw_status, own_signal, peak_kib })
    }
}

pub struct ProcessTree {
    keeper: Child,
    socket: UnixStream,
    cpu_time_before: f64,
    peak_kib: i32,
}

impl ProcessTree {
    /// `task` has a cleared environment.
    pub fn spawn(task: Command, streams: Streams) -> io::Result<Self> {
        adopt_orphans();
        let cpu_time_before = descendants_cpu_time();
        let (socket, keepers_end) = UnixStream::pair()?;
        let keeper = Command::new("/proc/self/exe")
            .process_group(0)
            .arg(KEEPER_FLAG)
            .arg(streams.input.unwrap_or("/dev/null".into()))
            .arg(task.get_program())
            .args(task.get_args())
            .env_clear()
            .envs(task.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .stdin(OwnedFd::from(keepers_end))
            .stdout(streams.output)
            .stderr(streams.errors)
            .spawn()
            .map_err(|error| match error.kind() {
                io::ErrorKind::NotFound => io::Error::other(
                    "the launcher needs /proc, which is not mounted. Mount it where BOINC runs",
                ),
                _ => error,
            })?;
        Ok(Self { keeper, socket, cpu_time_before, peak_kib: 0 })
    }

    pub fn suspend(&mut self) {
        signal_descendants(libc::SIGSTOP, Some(self.keeper.id() as i32));
    }

    pub fn resume(&mut self) {
        signal_descendants(libc::SIGCONT, None);
    }

    /// Stops the task at once, and has the keeper end it. Does not wait: a process inside a GPU
    /// driver can take long to go.
    pub fn kill(&mut self) {
        self.suspend();
        let _ = self.socket.shutdown(std::net::Shutdown::Write);
        // SAFETY: takes no pointer, and the id is that of our own child, which leads its group.
        unsafe { libc::kill(self.keeper.id() as i32, libc::SIGCONT) };
    }

    /// How many polls pass between two reads of a task's progress file.
    pub const POLLS_PER_READ: u32 = 1;

    /// Runs `read` on a file of the task's. On Linux that is never in the task's way.
    pub fn read_unnoticed<T>(&mut self, read: impl FnOnce() -> T) -> T {
        read()
    }

    pub fn cpu_time(&self) -> f64 {
        descendants_cpu_time() - self.cpu_time_before
    }

    /// The most bytes that its largest process held, once it has ended.
    pub fn peak_memory(&self) -> Option<u64> {
        (self.peak_kib > 0).then(|| 1024 * self.peak_kib as u64)
    }

    /// Once this gives an exit, every descendant is gone. An error says why the task never started.
    pub fn try_wait(&mut self) -> io::Result<Option<Exit>> {
        let Some(keepers_status) = self.keeper.try_wait()? else {
            return Ok(None);
        };
        end_descendants();
        let mut bytes = Vec::new();
        self.socket.read_to_end(&mut bytes)?;
        // A keeper that was killed has said nothing, and its fate is the task's.
        let report = KeeperReport::from_bytes(&bytes).unwrap_or(KeeperReport {
            raw_status: keepers_status.into_raw(),
            ..KeeperReport::default()
        });
        self.peak_kib = report.peak_kib;
        if report.start_error != 0 {
            return Err(io::Error::from_raw_os_error(report.start_error));
        }
        let status = ExitStatus::from_raw(report.raw_status);
        Ok(Some(match status.signal() {
            Some(signal) if signal == report.own_signal => Exit::OwnSignal(signal),
            Some(signal) => Exit::Signal(signal),
            None => Exit::Code(status.code().unwrap_or(1)),
        }))
    }
}

fn end_descendants() {
    signal_descendants(libc::SIGKILL, None);
    while reap().is_some() {}
}

/// Becomes the keeper, and never returns, if that is what the arguments ask for.
pub fn run_helper_if_asked(arguments: &[OsString]) {
    if let [flag, input, program, arguments @ ..] = arguments
        && flag == KEEPER_FLAG
    {
        let outcome = keep(Command::new(program).args(arguments), input);
        std::process::exit(outcome.is_err().into());
    }
}

fn keep(task: &mut Command, input: &OsStr) -> io::Result<()> {
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let leftovers = Arc::new(Leftovers::before_task());
    let report = match run_to_end(task, input, socket.try_clone()?, leftovers.clone()) {
        Ok(raw_status) => KeeperReport {
            start_error: 0,
            raw_status,
            own_signal: OWN_SIGNAL.load(Ordering::Relaxed),
            peak_kib: childrens_peak_kib(),
        },
        Err(error) => KeeperReport {
            start_error: error.raw_os_error().unwrap_or(libc::EINVAL),
            ..KeeperReport::default()
        },
    };
    leftovers.look();
    end_descendants();
    leftovers.remove();
    (&socket).write_all(&report.to_bytes())
}

fn childrens_peak_kib() -> i32 {
    // SAFETY: zeros are a valid `rusage`, and the pointer is to a live one.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    usage.ru_maxrss.try_into().unwrap_or(i32::MAX)
}

/// Gives the task's raw exit status.
fn run_to_end(
    task: &mut Command,
    input: &OsStr,
    mut socket: UnixStream,
    leftovers: Arc<Leftovers>,
) -> io::Result<i32> {
    adopt_orphans();
    outlive_signals();
    set_usual_limits();
    task.stdin(File::open(input)?);
    let task = patiently(|| task.spawn())?.id() as i32;
    TASK.store(task, Ordering::Relaxed);
    socket.set_read_timeout(Some(LOOK))?;
    std::thread::Builder::new().spawn(move || {
        use io::ErrorKind::{Interrupted, WouldBlock};
        let is_still_open = |error: io::Error| matches!(error.kind(), WouldBlock | Interrupted);
        while socket.read(&mut [0]).is_err_and(is_still_open) {
            leftovers.look();
        }
        leftovers.look();
        signal_descendants(libc::SIGKILL, None);
    })?;
    let ended = std::iter::from_fn(reap).find(|(pid, _)| *pid == task);
    Ok(ended.map_or(libc::SIGKILL, |(_, status)| status))
}

/// Gives the task the same limits on every host, as far as the host's own allow.
fn set_usual_limits() {
    /// What BOINC's client asks for, unless the volunteer's account has more.
    const STACK: u64 = 64_000_000;
    const OPEN_FILES: u64 = 1 << 16;
    let limits =
        [(libc::RLIMIT_STACK, STACK), (libc::RLIMIT_NOFILE, OPEN_FILES), (libc::RLIMIT_CORE, 0)];
    for (resource, wanted) in limits {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: both pointers are to a live struct.
        unsafe {
            if libc::getrlimit(resource, &mut limit) == 0 {
                limit.rlim_cur = wanted.min(limit.rlim_max);
                libc::setrlimit(resource, &limit);
            }
        }
    }
    // SAFETY: takes no pointer.
    unsafe { libc::umask(0o022) };
}

/// Catches what a task may send to its group. Ignoring these would pass on to the task.
fn outlive_signals() {
    extern "C" fn note(signal: libc::c_int, about: *mut libc::siginfo_t, _: *mut libc::c_void) {
        // SAFETY: the kernel gives a valid pointer, and neither call takes one.
        let (sender, is_in_group) = unsafe {
            let sender = (*about).si_pid();
            (sender, sender > 0 && libc::getpgid(sender) == libc::getpgrp())
        };
        // A task that has been reaped is in no group.
        if is_in_group || sender == TASK.load(Ordering::Relaxed) {
            OWN_SIGNAL.store(signal, Ordering::Relaxed);
        }
    }
    use libc::{SIGBUS, SIGCHLD, SIGCONT, SIGFPE, SIGILL, SIGSEGV};
    let left_alone = [SIGCHLD, SIGCONT, SIGSEGV, SIGBUS, SIGFPE, SIGILL];
    for signal in (1..=libc::SIGRTMAX()).filter(|signal| !left_alone.contains(signal)) {
        // SAFETY: zeros are a valid `sigaction`, and the handler makes only calls that are safe
        // in one. A signal that cannot be caught is refused, which changes nothing.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = note as *const () as libc::sighandler_t;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}
