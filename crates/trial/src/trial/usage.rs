//! What each task uses, sampled from Linux's view of the processes in a slot.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use boincpack_support::files::tree_size;
use boincpack_support::process::status_number;

use crate::Usage;

/// Linux counts in these, whatever its own clock.
const TICKS_PER_SECOND: f64 = 100.0;

pub struct UsageSampler {
    slot: PathBuf,
    tasks: Vec<Usage>,
    sampled: Instant,
    /// The progress that was last reported.
    fraction_done: Option<f64>,
    /// For how many seconds that has stood.
    stall: f64,
    threads: HashMap<u32, Thread>,
    has_nvidia_smi: bool,
}

#[derive(Clone, Copy, Default)]
struct Thread {
    ticks: u64,
    /// How often it has waited, if it wants a CPU now.
    runnable_after: Option<u64>,
}

/// What we use of a process's or thread's `stat` file.
struct Stat {
    name: String,
    is_runnable: bool,
    parent: u32,
    /// Its time in user and in kernel mode.
    ticks: u64,
}

fn stat(folder: &Path) -> Option<Stat> {
    let text = std::fs::read_to_string(folder.join("stat")).ok()?;
    let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
    // As proc(5) numbers them, from the state on.
    let field = |number: usize| rest.split(' ').nth(number - 3);
    let state = field(3)?;
    let parent = field(4)?;
    let user_ticks = field(14)?;
    let kernel_ticks = field(15)?;
    let ticks = user_ticks.parse::<u64>().ok()? + kernel_ticks.parse::<u64>().ok()?;
    Some(Stat {
        name: name.to_owned(),
        is_runnable: state == "R",
        parent: parent.parse().ok()?,
        ticks,
    })
}

fn numbered(folder: &Path) -> impl Iterator<Item = (u32, PathBuf)> + use<> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
}

impl UsageSampler {
    pub fn new(slot: &Path) -> Result<Self> {
        Ok(Self {
            slot: fs_err::canonicalize(slot)?,
            tasks: Vec::new(),
            sampled: Instant::now(),
            fraction_done: None,
            stall: 0.0,
            threads: HashMap::new(),
            has_nvidia_smi: crate::is_installed("nvidia-smi"),
        })
    }

    /// `peaks` has the largest process of each task, where the launcher knows that.
    pub fn finish(mut self, peaks: &BTreeMap<String, u64>) -> Vec<Usage> {
        /// A few samples may all come before a task has taken its memory.
        const SHORTEST_SAMPLED: f64 = 1.0;
        for usage in &mut self.tasks {
            let peak = peaks.get(&usage.task).copied();
            let is_known = peak.is_some() || usage.seconds >= SHORTEST_SAMPLED;
            usage.peak_memory = usage.peak_memory.max(peak).filter(|bytes| is_known && *bytes > 0);
        }
        self.tasks
    }

    /// Charges the time since the last sample to the task that was running then.
    pub fn sample(&mut self, started_tasks: &[String], fraction_done: Option<f64>) {
        let seconds = std::mem::replace(&mut self.sampled, Instant::now()).elapsed().as_secs_f64();
        self.measure(seconds, fraction_done);
        for task in started_tasks {
            if !self.tasks.iter().any(|known| known.task == *task) {
                self.tasks.push(Usage { task: task.to_owned(), ..Usage::default() });
                self.stall = 0.0;
            }
        }
    }

    fn measure(&mut self, seconds: f64, fraction_done: Option<f64>) {
        let processes = self.processes();
        let cpu_seconds = self.cpu_seconds(&processes, seconds);
        let Some(usage) = self.tasks.last_mut() else {
            return;
        };
        let gpu_memory = self.has_nvidia_smi.then(|| gpu_memory(&processes)).flatten();
        usage.cpus = (usage.cpus * usage.seconds + cpu_seconds) / (usage.seconds + seconds);
        usage.seconds += seconds;
        let memory = processes.values().filter_map(|process| status_number(process, "VmRSS:"));
        usage.peak_memory = usage.peak_memory.max(Some(1024 * memory.sum::<u64>()));
        usage.peak_gpu_memory = usage.peak_gpu_memory.max(gpu_memory);
        usage.peak_slot_size = usage.peak_slot_size.max(tree_size(&self.slot));
        self.stall = if fraction_done == self.fraction_done { self.stall + seconds } else { 0.0 };
        self.fraction_done = fraction_done;
        usage.longest_stall = usage.longest_stall.max(self.stall);
    }

    /// Those that work in the slot and their descendants, less the launcher. Wine's processes
    /// have no parent to be found by.
    fn processes(&self) -> HashMap<u32, PathBuf> {
        let mut members = HashSet::new();
        let mut processes = HashMap::new();
        for (id, folder) in numbered(Path::new("/proc")) {
            let Some(Stat { name, parent, .. }) = stat(&folder) else {
                continue;
            };
            let is_in_slot = || {
                std::fs::read_link(folder.join("cwd")).is_ok_and(|cwd| cwd.starts_with(&self.slot))
            };
            // bubblewrap adopts the services of Wine, which are not the task's.
            if name != "bwrap" && (members.contains(&parent) || is_in_slot()) {
                members.insert(id);
                if !name.starts_with(boincpack_pack::Digest::SHIPPED_PREFIX) {
                    processes.insert(id, folder);
                }
            }
        }
        processes
    }

    /// A thread that has computed without a pause counts as one CPU, however little it was given,
    /// so that a small or busy builder measures what a larger host would see.
    fn cpu_seconds(&mut self, processes: &HashMap<u32, PathBuf>, seconds: f64) -> f64 {
        let threads = processes.values().flat_map(|process| numbered(&process.join("task")));
        let threads = threads.filter_map(|(id, folder)| {
            let Stat { ticks, is_runnable, .. } = stat(&folder)?;
            let waits = is_runnable.then(|| status_number(&folder, "voluntary_ctxt_switches:"));
            Some((id, Thread { ticks, runnable_after: waits.flatten() }))
        });
        let before = std::mem::replace(&mut self.threads, threads.collect());
        let used = self.threads.iter().map(|(id, now)| {
            let before = before.get(id).copied().unwrap_or_default();
            let ticks = now.ticks.saturating_sub(before.ticks);
            let never_paused =
                now.runnable_after.is_some() && now.runnable_after == before.runnable_after;
            if never_paused && ticks > 0 {
                seconds
            } else {
                seconds.min(ticks as f64 / TICKS_PER_SECOND)
            }
        });
        used.sum()
    }
}

fn gpu_memory(processes: &HashMap<u32, PathBuf>) -> Option<u64> {
    let query = ["--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"];
    let output = Command::new("nvidia-smi").args(query).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    let sizes = text.lines().filter_map(|line| {
        let (id, mebibytes) = line.split_once(',')?;
        processes.get(&id.trim().parse().ok()?)?;
        Some(mebibytes.trim().parse::<u64>().ok()? << 20)
    });
    sizes.reduce(|sum, size| sum + size)
}
