//! `stderr.txt`, the end of which is all that a project learns about a task.

use std::fs;
use std::io::Write;
use std::sync::OnceLock;

use boincpack_boinc::slot::STDERR_FILE;
use boincpack_pack::relocate::replace;

use super::slot::Slot;
use crate::sys;

#[derive(Default)]
struct Log {
    /// Set where standard error does not lead to the file already.
    file: Option<fs::File>,
    account_key: Option<String>,
}

static LOG: OnceLock<Log> = OnceLock::new();

/// Under the stock wrapper, standard error is enough.
pub fn open(slot: &Slot, is_main_program: bool) {
    let open =
        || fs::File::options().append(true).create(true).open(slot.folder.join(STDERR_FILE)).ok();
    let file = is_main_program.then(open).flatten().filter(|file| !sys::stderr_is(file));
    let account_key = slot.init.authenticator.clone();
    LOG.get_or_init(|| Log { file, account_key });
}

pub fn log(message: &str) {
    write(format!("boincpack: {message}\n").as_bytes());
}

/// Writes bytes as they are, except that the volunteer's account key never gets through.
pub fn write(bytes: &[u8]) {
    let log = LOG.get_or_init(Log::default);
    let cleaned =
        log.account_key.as_ref().map(|key| replace(bytes, key.as_bytes(), b"[account key]"));
    let bytes = cleaned.as_deref().unwrap_or(bytes);
    let _ = std::io::stderr().write_all(bytes);
    if let Some(mut file) = log.file.as_ref() {
        let _ = file.write_all(bytes);
    }
}
