//! What the end of the log says about a run, for someone who cannot see the host.

use std::path::Path;
use std::{fmt, io};

use boincpack_support::text::last_lines;
use boincpack_support::units::bytes;

use super::slot::Slot;
use crate::sys::{self, Exit};

const DISK_IS_FULL: &str = "the disk is full. Free some space";
const NO_KERNEL: &str =
    "the app has no code for this GPU. The project should narrow its plan class";
/// Signs in a task's output or exit status, in lower case, and what they mean. The first fit wins.
const KNOWN_CAUSES: [(&[&str], &str); 12] = [
    (
        &["sent to its own process group"],
        "`kill 0` in a script ends the script too. Remove it: the launcher ends all that a task leaves",
    ),
    (
        &["error 4551", "application control policy", "0xc0e90002"],
        "Smart App Control, or another policy of Windows, blocks files that are not signed. \
         This host cannot run the app while that is on",
    ),
    (
        &["overflow in getpathp.c"],
        "the path of BOINC's data directory is too long for this Python. Move it to a shorter one",
    ),
    (
        &["winerror 1455", "paging file is too small", "0xc000012d"],
        "the page file is too small. Let Windows manage its size, or run fewer tasks at once",
    ),
    (
        &[
            "cuda out of memory",
            "cudaerrormemoryallocation",
            "cuda error: out of memory",
            "cuda_error_out_of_memory",
            "_status_alloc_failed",
            "mem_object_allocation_failure",
        ],
        "the GPU is out of memory. Close other programs that use it, or run one task per GPU",
    ),
    (
        &[
            "driver version is insufficient",
            "driver on your system is too old",
            "cudaerrorinsufficientdriver",
            "unsupported toolchain",
        ],
        "the NVIDIA driver is too old. Install a current one",
    ),
    (&["no kernel image is available", "nokernelimagefordevice", "no_binary_for_gpu"], NO_KERNEL),
    (
        &[
            "no cuda-capable device",
            "found no nvidia driver",
            "no visible gpu",
            "no cuda gpus are available",
        ],
        "the task sees no GPU. Check the NVIDIA driver, and restart BOINC after an update of it",
    ),
    (&["no space left on device", "not enough space on the disk"], DISK_IS_FULL),
    (
        &["memoryerror", "std::bad_alloc", "cannot allocate memory", "(sigkill)", "0xc0000017"],
        "the host may be out of memory. Run fewer tasks at once",
    ),
    (
        &["(sigill)", "0xc000001d"],
        "the CPU lacks an instruction that the app uses. The project should build for older CPUs",
    ),
    (
        &["modulenotfounderror", "0xc0000135", "cannot open shared object file", "dll load failed"],
        "the app needs a module or library that it does not ship. The project should add it",
    ),
];

/// The signals with which a system or a person ends a program: HUP, INT, QUIT, KILL and TERM.
const ENDING_SIGNALS: [i32; 5] = [1, 2, 3, 9, 15];
/// A shell exits with this plus the signal that ended its last command.
const SHELL_SIGNAL_BASE: i32 = 128;
/// What the client too takes for a shutdown: a terminated process, Ctrl-C, and two failures to start.
const WINDOWS_SHUTDOWN: [u32; 4] = [0x4001_0004, 0xc000_013a, 0xc000_0142, 0xc000_026b];
const LONGEST_QUOTE: usize = 8 << 10;

pub struct Failure {
    pub headline: String,
    last_output: String,
    /// Whether something else ended the task, as a shutdown does.
    pub came_from_outside: bool,
}

impl Failure {
    pub fn new(headline: String, output: &[u8]) -> Self {
        let last_output = last_lines(&output[output.len().saturating_sub(LONGEST_QUOTE)..], 30);
        Self { headline, last_output, came_from_outside: false }
    }

    pub fn of_exit(task: &str, exit: Exit, output: &[u8]) -> Self {
        let (how, came_from_outside) = match exit {
            Exit::Code(code @ 0..=0xffff) => (
                format!("exited with status {code}"),
                cfg!(unix) && ENDING_SIGNALS.contains(&(code - SHELL_SIGNAL_BASE)),
            ),
            Exit::Code(code) => (
                format!("exited with status {code} ({code:#010x})"),
                WINDOWS_SHUTDOWN.contains(&(code as u32)),
            ),
            Exit::Signal(signal) => (
                format!("was ended by signal {signal}{}", signal_name(signal)),
                ENDING_SIGNALS.contains(&signal),
            ),
            Exit::OwnSignal(signal) => (
                format!(
                    "was ended by signal {signal}{}, sent to its own process group",
                    signal_name(signal)
                ),
                false,
            ),
        };
        Self { came_from_outside, ..Self::new(format!("task {task} {how}"), output) }
    }

    pub fn of_start(task: &str, program: &Path, error: &io::Error) -> Self {
        // For these two, the system's own words point at the wrong file.
        let cause = match error.kind() {
            io::ErrorKind::NotFound if program.exists() => {
                "it is there, and the interpreter or loader that it names is not".to_owned()
            }
            io::ErrorKind::PermissionDenied if cfg!(unix) => {
                format!("{error}. BOINC's disk may be mounted with noexec")
            }
            _ => error.to_string(),
        };
        Self::new(format!("task {task} could not start {}: {cause}", program.display()), &[])
    }

    /// The disk may have room again by now, if the task removed what it was writing.
    pub fn ran_out_of_disk(&self) -> bool {
        self.known_cause() == Some(DISK_IS_FULL)
    }

    fn known_cause(&self) -> Option<&'static str> {
        let evidence = format!("{}\n{}", self.headline, self.last_output).to_lowercase();
        let fits = |signs: &[&str]| signs.iter().any(|sign| evidence.contains(sign));
        KNOWN_CAUSES.iter().find(|(signs, _)| fits(signs)).map(|(_, cause)| *cause)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.headline)?;
        if !self.last_output.is_empty() {
            write!(f, ". Its last output:\n    {}", self.last_output.replace('\n', "\n    "))?;
        }
        self.known_cause().map_or(Ok(()), |cause| write!(f, "\nboincpack: likely cause: {cause}"))
    }
}

fn signal_name(signal: i32) -> &'static str {
    match signal {
        4 => " (SIGILL)",
        6 => " (SIGABRT)",
        7 => " (SIGBUS)",
        8 => " (SIGFPE)",
        9 => " (SIGKILL)",
        11 => " (SIGSEGV)",
        15 => " (SIGTERM)",
        _ => "",
    }
}

pub fn host_summary(slot: &Path) -> String {
    let disk = sys::disk_space(slot).map_or("unknown".to_owned(), |(_, free)| bytes(free));
    let memory = sys::memory().map_or("unknown".to_owned(), |memory| {
        let [available, total, can_commit] =
            [memory.available, memory.total, memory.can_commit].map(bytes);
        format!("{available} of {total} ({can_commit} with swap or page file)")
    });
    format!("free disk {disk}; free memory {memory}")
}

pub fn run_summary(slot: &Slot, threads: u32, seconds_since_movement: f64) -> String {
    let init = &slot.init;
    let app = init.app_name.as_deref().unwrap_or("app");
    let version =
        init.app_version.map_or("unknown".to_owned(), |n| format!("{}.{:02}", n / 100, n % 100));
    let class = init.plan_class.as_ref().map_or(String::new(), |class| format!(" ({class})"));
    let gpu = init.gpu_device_num.map_or("none".to_owned(), |device| device.to_string());
    format!(
        "{app} version {version}{class}; launcher {}; GPU {gpu}; threads {threads}; \
         progress last moved {seconds_since_movement:.0} s ago",
        env!("CARGO_PKG_VERSION")
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_causes_are_named_and_others_are_not_guessed() {
        let cause =
            |exit, output: &str| Failure::of_exit("t", exit, output.as_bytes()).known_cause();
        for (exit, output, expected) in [
            (Exit::Code(1), "OSError: [WinError 1455] Die Auslagerungsdatei", "page file"),
            (Exit::Code(0xc000_012d_u32 as i32), "", "page file"),
            (Exit::Code(1), "RuntimeError: CUDA out of memory. Tried", "GPU is out of memory"),
            (Exit::Code(1), "CUDA driver version is insufficient for", "driver is too old"),
            (
                Exit::Code(1),
                "OSError: [WinError 4551] Eine Anwendungssteuerung",
                "Smart App Control",
            ),
            (Exit::Signal(9), "", "out of memory"),
        ] {
            assert!(cause(exit, output).unwrap().contains(expected), "{output}");
        }
        let blocked = io::Error::from_raw_os_error(4551);
        let cause_of_start =
            Failure::of_start("t", Path::new("python.exe"), &blocked).known_cause();
        assert!(cause_of_start.unwrap().contains("Smart App Control"));
        assert_eq!(cause(Exit::Code(1), "TypeError: bad operand"), None);
    }
}
