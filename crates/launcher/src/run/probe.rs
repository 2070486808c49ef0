//! Asking a GPU driver in another process, as it may hang or crash.

use std::fs;
use std::io;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use boincpack_support::files::patiently;

use crate::sys;

/// The driver gets 20 seconds, counted in polls, as the host may sleep.
const POLLS: u32 = 10_000;
const POLL: Duration = Duration::from_millis(2);

/// What the probe writes, or `None` if it hangs. Its files go into `folder`.
pub fn ask(folder: &Path, prepare: impl FnOnce(Command) -> Command) -> io::Result<Option<Vec<u8>>> {
    let mut probe = prepare(sys::card_probe(&folder.join("card-probe"))?);
    // A driver may print more than a pipe holds.
    let answer = folder.join("card-answer");
    probe.stdin(Stdio::null()).stdout(fs::File::create(&answer)?);
    let mut child = patiently(|| probe.spawn())?;
    for _ in 0..POLLS {
        if child.try_wait()?.is_some() {
            return fs::read(answer).map(Some);
        }
        std::thread::sleep(POLL);
    }
    let _ = child.kill();
    Ok(None)
}
