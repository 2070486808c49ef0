//! Running a user's command so that we outlive it, and can clean up after it.

use std::io;
use std::process::{Command, ExitStatus};
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

/// A signal that is yet to be passed on, or 0.
static PENDING: AtomicI32 = AtomicI32::new(0);

extern "C" fn note(signal: libc::c_int) {
    // The terminal has sent the other two to the command as well.
    if [libc::SIGHUP, libc::SIGTERM].contains(&signal) {
        PENDING.store(signal, Ordering::SeqCst);
    }
}

/// From now on, every request to end this process is left to the command.
pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    for signal in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGTERM] {
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::signal(signal, note as *const () as libc::sighandler_t) };
    }
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if let signal @ 1.. = PENDING.swap(0, Ordering::SeqCst) {
            // SAFETY: takes no pointer, and the id is that of our own unreaped child.
            unsafe { libc::kill(child.id() as i32, signal) };
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
