//! Clocks, memory and disk.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// CPU time stays comparable on a machine that has other work; elapsed time does not.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cost {
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// The most that this program had held by the end.
    #[serde(default)]
    pub own_peak_memory: u64,
    /// Whether this was measured by an earlier run, whose result was kept.
    #[serde(default)]
    pub kept: bool,
}

fn usage(who: libc::c_int) -> libc::rusage {
    // SAFETY: zeros are a valid `rusage`, and the pointer is to a live one.
    unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(who, &mut usage);
        usage
    }
}

fn cpu_seconds() -> f64 {
    let usages = [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN].map(usage);
    let times = usages.iter().flat_map(|usage| [usage.ru_utime, usage.ru_stime]);
    times.map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum()
}

pub fn own_peak_memory() -> u64 {
    usage(libc::RUSAGE_SELF).ru_maxrss as u64 * 1024
}

/// That of the largest program that this one has run.
pub fn peak_memory_of_children() -> u64 {
    usage(libc::RUSAGE_CHILDREN).ru_maxrss as u64 * 1024
}

/// Starts with nothing left to write, so that no one pays for the step before.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Cost)> {
    // SAFETY: takes no argument.
    unsafe { libc::sync() };
    let started = Instant::now();
    let cpu_before = cpu_seconds();
    let value = work()?;
    let seconds = started.elapsed().as_secs_f64();
    let cpu_seconds = cpu_seconds() - cpu_before;
    Ok((value, Cost { seconds, cpu_seconds, own_peak_memory: own_peak_memory(), kept: false }))
}

/// The cost that an earlier run left in `record` if there is one, and otherwise that of `work`.
pub fn kept_or_timed(record: &Path, work: impl FnOnce() -> Result<()>) -> Result<Cost> {
    if let Ok(cost) = serde_json::from_slice(&std::fs::read(record).unwrap_or_default()) {
        return Ok(Cost { kept: true, ..cost });
    }
    let ((), cost) = timed(work)?;
    fs_err::write(record, serde_json::to_vec(&cost)?)?;
    Ok(cost)
}

pub fn run(command: &mut Command) -> Result<()> {
    let output = command
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot start {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

/// Reads a file or folder, so that it is in the page cache as a fresh download is.
pub fn load_into_memory(path: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(path) {
        let path = entry?.into_path();
        if path.is_file() {
            let mut file = BufReader::with_capacity(1 << 20, fs_err::File::open(path)?);
            std::io::copy(&mut file, &mut std::io::sink())?;
        }
    }
    Ok(())
}

/// The elapsed time of `work`.
pub fn seconds<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    Ok(timed(work)?.1.seconds)
}

/// The bytes of a file, or of those in a folder.
pub fn size_of_files(path: &Path) -> Result<u64> {
    let mut total = 0;
    for entry in walkdir::WalkDir::new(path) {
        let metadata = entry?.metadata()?;
        total += if metadata.is_file() { metadata.len() } else { 0 };
    }
    Ok(total)
}

/// The blocks that a tree takes, with each file counted once.
pub fn disk_use(path: &Path) -> Result<u64> {
    let mut seen = std::collections::HashSet::new();
    let mut total = 0;
    for entry in walkdir::WalkDir::new(path) {
        let metadata = entry?.metadata()?;
        total += if seen.insert(metadata.ino()) { metadata.blocks() * 512 } else { 0 };
    }
    Ok(total)
}

pub struct StartTimes {
    /// Until the launcher starts the task.
    pub launcher_seconds: f64,
    pub first_line_seconds: f64,
    /// Unknown if, on a busy machine, the launcher ended before we could read it.
    pub peak_memory: Option<u64>,
}

/// Runs the launcher to its end, and times its lines.
pub fn start(launcher: &mut Command) -> Result<StartTimes> {
    let started = Instant::now();
    let mut child = launcher.stderr(Stdio::piped()).spawn().context("cannot start the launcher")?;
    let mut start =
        StartTimes { launcher_seconds: f64::NAN, first_line_seconds: f64::NAN, peak_memory: None };
    let mut log = String::new();
    for line in BufReader::new(child.stderr.take().expect("piped")).lines() {
        let line = line?;
        let seconds = started.elapsed().as_secs_f64();
        if line.starts_with("boincpack: starting task") {
            start.launcher_seconds = seconds;
            start.peak_memory = boincpack_support::process::peak_memory(child.id());
        } else if !line.starts_with("boincpack:") {
            start.first_line_seconds = start.first_line_seconds.min(seconds);
        }
        log = log + &line + "\n";
    }
    ensure!(
        child.wait()?.success() && start.first_line_seconds.is_finite(),
        "the task failed or printed nothing:\n{log}"
    );
    Ok(start)
}

/// A virtual machine gives back memory that has been free for a few seconds, and a write into such
/// pages then takes ten times as long. So a timing starts just after this has used and freed `wanted` bytes.
pub fn touch_memory(wanted: u64) -> Result<()> {
    let facts = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let free = facts.lines().find_map(|line| {
        line.strip_prefix("MemFree:")?.trim_end_matches("kB").trim().parse::<u64>().ok()
    });
    let size = wanted.min(free.unwrap_or(0) * 1024 / 10 * 9).max(1);
    // In a child, so that it does not count as the builder's memory.
    run(Command::new("dd").args([
        "if=/dev/zero",
        "of=/dev/null",
        "count=1",
        "iflag=fullblock",
        &format!("bs={size}"),
    ]))
    .map(drop)
}

/// Leaves a download in the page cache, and room for what it unpacks to in memory that was just used.
pub fn prepare_start(download: &Path) -> Result<()> {
    const MOST_EXPANSION: u64 = 6;
    load_into_memory(download)?;
    touch_memory(MOST_EXPANSION * size_of_files(download)?)
}
