//! Running a user's command so that we outlive it, and can clean up after it.

use std::io;
use std::os::unix::process::CommandExt;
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

fn first_child(parent: u32) -> Option<u32> {
    let children =
        std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).ok()?;
    children.split(' ').next()?.parse().ok()
}

/// From now on, every request to end this process is left to the command.
pub fn run(command: &mut Command, is_in_sandbox: bool) -> io::Result<ExitStatus> {
    if is_in_sandbox {
        // bubblewrap would die of these, and take the command along.
        let ignore = || {
            for signal in [libc::SIGINT, libc::SIGQUIT] {
                // SAFETY: takes no pointer.
                unsafe { libc::signal(signal, libc::SIG_IGN) };
            }
            Ok(())
        };
        // SAFETY: the hook makes only system calls.
        unsafe { command.pre_exec(ignore) };
    }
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
            // In a sandbox, the command is the first child of the first process.
            let inner = first_child(child.id()).and_then(first_child).filter(|_| is_in_sandbox);
            // SAFETY: takes no pointer, and the id is that of our own child or its descendant.
            unsafe { libc::kill(inner.unwrap_or(child.id()) as i32, signal) };
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
