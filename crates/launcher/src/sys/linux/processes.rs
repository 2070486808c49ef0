//! Finding, stopping and timing the descendants of this process.

use std::collections::{HashMap, HashSet};
use std::fs;

struct Process {
    pid: i32,
    parent: i32,
    is_zombie: bool,
    /// Its own time and that of the children it has reaped, in clock ticks.
    ticks: u64,
}

impl Process {
    fn read(pid: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The name comes before the last bracket and may hold anything.
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let times = fields.get(11..15)?.iter().filter_map(|field| field.parse::<u64>().ok());
        Some(Self {
            pid,
            parent: fields[1].parse().ok()?,
            is_zombie: fields[0] == "Z",
            ticks: times.sum(),
        })
    }
}

/// The id of every process that we can see.
pub fn all_ids() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn descendant_ids() -> impl Iterator<Item = i32> {
    descendants().into_iter().map(|process| process.pid)
}

fn descendants() -> Vec<Process> {
    let mut children: HashMap<i32, Vec<Process>> = HashMap::new();
    for process in all_ids().filter_map(Process::read) {
        children.entry(process.parent).or_default().push(process);
    }
    let mut found = children.remove(&(std::process::id() as i32)).unwrap_or_default();
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children.remove(&process.pid).unwrap_or_default());
        next += 1;
    }
    found
}

/// Signals every descendant but `spared`, and looks again until none was born meanwhile.
pub fn signal_descendants(signal: i32, spared: Option<i32>) {
    let mut reached: HashSet<i32> = spared.into_iter().collect();
    loop {
        let before = reached.len();
        for process in descendants().iter().filter(|process| reached.insert(process.pid)) {
            // SAFETY: takes no pointer.
            unsafe { libc::kill(process.pid, signal) };
        }
        if reached.len() == before || signal == libc::SIGCONT {
            return;
        }
    }
}

/// Has orphaned descendants become our children instead of init's, so that none gets away.
pub fn adopt_orphans() {
    // SAFETY: takes no pointer.
    unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) };
}

/// Waits for any child, and gives its id and status. `None` once there is none.
pub fn reap() -> Option<(i32, i32)> {
    let mut status = 0;
    // SAFETY: the pointer is to a live integer.
    let pid = unsafe { libc::waitpid(-1, &mut status, 0) };
    (pid > 0).then_some((pid, status))
}

pub fn is_alive(pid: u32) -> bool {
    // SAFETY: takes no pointer, and signal 0 is never delivered.
    let is_missing = unsafe { libc::kill(pid as i32, 0) } == -1
        && std::io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH);
    !is_missing && !Process::read(pid as i32).is_some_and(|process| process.is_zombie)
}

fn usage(who: libc::c_int) -> f64 {
    // SAFETY: zeros are a valid `rusage`, and the pointer is to a live one.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(who, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6)
        .sum()
}

pub fn own_cpu_time() -> f64 {
    usage(libc::RUSAGE_SELF)
}

/// The CPU seconds of all descendants, living and dead.
pub fn descendants_cpu_time() -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let reaped = usage(libc::RUSAGE_CHILDREN);
    reaped
        + descendants().iter().map(|process| process.ticks).sum::<u64>() as f64 / TICKS_PER_SECOND
}
