//! `stderr.txt`, the end of which is all that a project learns about a task.

use std::fs;
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use boincpack_boinc::slot::STDERR_FILE;
use boincpack_pack::relocate::replace;

use super::slot::Slot;
use crate::{plain, sys};

#[derive(Default)]
struct Log {
    /// Set where standard error does not lead to the file already.
    file: Option<fs::File>,
    account_key: Option<String>,
    /// Whether a task's output has stopped short of a line end.
    is_in_mid_line: AtomicBool,
}

static LOG: OnceLock<Log> = OnceLock::new();

fn the_log() -> &'static Log {
    LOG.get_or_init(Log::default)
}

/// Under the stock wrapper, standard error is enough.
pub fn open(slot: &Slot, is_main_program: bool) {
    let open = || plain::open_to_append(&slot.file(STDERR_FILE)).ok();
    let file = is_main_program.then(open).flatten().filter(|file| !sys::stderr_is(file));
    let account_key = slot.init.authenticator.clone();
    LOG.get_or_init(|| Log { file, account_key, ..Log::default() });
}

/// Writes a line of the launcher's own.
pub fn log(message: &str) {
    let line_end = if the_log().is_in_mid_line.load(Ordering::Relaxed) { "\n" } else { "" };
    let line = format!("{line_end}boincpack: {message}\n");
    write(&without_key(line.as_bytes(), account_key()));
}

/// The volunteer's secret, which must never get into the log. Empty if there is none.
pub fn account_key() -> &'static [u8] {
    the_log().account_key.as_deref().unwrap_or_default().as_bytes()
}

pub fn without_key(bytes: &[u8], key: &[u8]) -> Vec<u8> {
    if key.is_empty() { bytes.to_vec() } else { replace(bytes, key, b"[account key]") }
}

/// Writes bytes that hold no account key. A NUL is spelt out, as the client reports nothing after one.
pub fn write(bytes: &[u8]) {
    let (log, Some(last)) = (the_log(), bytes.last()) else {
        return;
    };
    log.is_in_mid_line.store(*last != b'\n', Ordering::Relaxed);
    let bytes = replace(bytes, b"\0", b"\\0");
    let _ = std::io::stderr().write_all(&bytes);
    if let Some(mut file) = log.file.as_ref() {
        let _ = file.write_all(&bytes);
    }
}
