//! Running other programs, their variables, and what Linux tells about them.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

/// An empty variable counts as unset, as that is how CI systems pass a missing one.
pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Like [`variable`], as text.
pub fn text_variable(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_string_lossy().into_owned())
}

/// A list such as `PATH`, with `folders` before what it holds now.
pub fn prepended(
    list: &str,
    folders: impl IntoIterator<Item = PathBuf>,
) -> Result<OsString, std::env::JoinPathsError> {
    let inherited = variable(list);
    std::env::join_paths(
        folders.into_iter().chain(inherited.iter().flat_map(std::env::split_paths)),
    )
}

/// Runs a program to its end while `feed` writes its input. If the program fails, a failure to
/// write is only a symptom, and is not reported.
pub fn output_with_input(
    command: &mut Command,
    feed: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
) -> io::Result<Output> {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let mut input = io::BufWriter::with_capacity(1 << 20, child.stdin.take().expect("piped"));
    std::thread::scope(|scope| {
        let feeder = scope.spawn(move || feed(&mut input).and_then(|()| input.flush()));
        let output = child.wait_with_output()?;
        match feeder.join().expect("the feeder does not panic") {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error),
            _ => Ok(output),
        }
    })
}

/// The most memory that it has held, in bytes. A parent's count of this is no use, as it starts
/// from the parent's own size.
pub fn peak_memory(pid: u32) -> Option<u64> {
    Some(1024 * status_number(format!("/proc/{pid}").as_ref(), "VmHWM:")?)
}

/// The number after `label` in the status of the process or thread whose folder this is.
pub fn status_number(folder: &Path, label: &str) -> Option<u64> {
    let text = std::fs::read_to_string(folder.join("status")).ok()?;
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}
