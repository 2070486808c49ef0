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

/// Only ever compared for change, so a clock that jumps back hides no checkpoint.
pub type Stamp = (i128, u64);

/// Where a task reads and writes.
pub struct Streams {
    /// A file to read. With none, its input is empty.
    pub input: Option<std::path::PathBuf>,
    pub output: std::process::Stdio,
    pub errors: std::io::PipeWriter,
}
