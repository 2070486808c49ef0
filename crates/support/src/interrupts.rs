//! Holding back Ctrl-C and its like during the instant in which a result replaces another.

#[cfg(unix)]
use std::sync::atomic::{AtomicI32, Ordering};

/// Runs `work`. A request to end the process takes effect only once that has returned.
#[cfg(unix)]
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    static HELD_BACK: AtomicI32 = AtomicI32::new(0);
    extern "C" fn hold_back(signal: libc::c_int) {
        HELD_BACK.store(signal, Ordering::SeqCst);
    }
    // SAFETY: a handler here is either the one that was in place, or only stores to an atomic.
    let handle = |signal, handler| unsafe { libc::signal(signal, handler) };
    let earlier_handlers = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM]
        .map(|signal| (signal, handle(signal, hold_back as *const () as libc::sighandler_t)));
    let result = work();
    for (signal, handler) in earlier_handlers {
        handle(signal, handler);
    }
    if let signal @ 1.. = HELD_BACK.swap(0, Ordering::SeqCst) {
        // SAFETY: takes no pointer.
        unsafe { libc::raise(signal) };
    }
    result
}

/// Runs `work`. Windows has no signals to hold back.
#[cfg(not(unix))]
pub fn uninterrupted<T>(work: impl FnOnce() -> T) -> T {
    work()
}
