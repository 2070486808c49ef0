//! Running other programs, and what Linux tells about them.

use std::io::{self, Write};
use std::process::{Command, Output, Stdio};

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
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(1024 * line.split_whitespace().next()?.parse::<u64>().ok()?)
}
