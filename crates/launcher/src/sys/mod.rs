//! The system calls that the standard library lacks. Both systems offer the same functions.

#[cfg(unix)]
mod linux;
#[cfg(unix)]
pub use linux::*;

#[cfg(windows)]
mod windows;
#[cfg(windows)]
pub use windows::*;

/// The disk that the files under `path` take, as a client counts it: holes are free.
pub fn disk_use(path: &std::path::Path) -> u64 {
    boincpack_support::files::sum_over_files(path, allocated_size)
}

/// How a task's own program ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exit {
    Code(i32),
    #[cfg_attr(windows, expect(dead_code, reason = "Windows has no signals"))]
    Signal(i32),
    /// By a signal that the task sent to its own process group.
    #[cfg_attr(windows, expect(dead_code, reason = "Windows has no signals"))]
    OwnSignal(i32),
}

/// What one look at a path shows, with no link followed.
pub struct FileFacts {
    pub is_plain_file: bool,
    pub size: u64,
    /// Unix permission bits. On Windows only the write bits vary.
    pub mode: u32,
    /// How many hard links lead to it.
    pub names: u64,
}

/// In bytes. What can still be committed counts swap, or the page file.
pub struct Memory {
    pub available: u64,
    pub total: u64,
    pub can_commit: u64,
}

/// When a file was last written, and its size. A clock may jump back, so a file has changed
/// whenever its stamp is another.
#[derive(Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Stamp {
    /// In the system's own units.
    pub time: i64,
    pub size: u64,
}

/// Waits until a file that is written gets a later time than any has now. File times move in
/// steps of milliseconds, or of two seconds on FAT. `scratch` is a name on the disk in question.
pub fn await_next_file_time(scratch: &std::path::Path) {
    let time_now = || Some(crate::plain::write(scratch, b".").ok().and(stamp(scratch))?.time);
    let start = time_now();
    for _ in 0..2500 {
        if start.is_none() || time_now() != start {
            break;
        }
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    let _ = std::fs::remove_file(scratch);
}

/// Folds facts about a file into one number. FNV's, as it must be the same in every launcher.
fn fold(facts: &[u64]) -> u64 {
    let bytes = facts.iter().flat_map(|fact| fact.to_le_bytes());
    bytes.fold(0xcbf2_9ce4_8422_2325, |sum, byte| {
        (sum ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3)
    })
}

/// Whether a script can name `path` with no quotes, and a list such as `PATH` can hold it.
fn is_plain_name(path: &std::path::Path) -> bool {
    let signs: &[u8] = if cfg!(windows) { br"\/:._-+~" } else { b"/._-+" };
    let bytes = path.as_os_str().as_encoded_bytes();
    bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || signs.contains(byte))
}

/// Where a task reads and writes.
pub struct Streams {
    /// A file to read. With none, its input is empty.
    pub input: Option<std::path::PathBuf>,
    pub output: std::process::Stdio,
    pub errors: std::io::PipeWriter,
}
