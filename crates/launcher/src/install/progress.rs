//! Counting an install's work, which is also where it pauses and learns that it was replaced.

use std::io::{self, Read};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use super::lock::InstallLock;
use super::request::InstallHost;
use crate::Error;

pub struct InstallProgress<'a> {
    pub host: &'a dyn InstallHost,
    pub lock: &'a InstallLock,
    calls: AtomicU64,
    done: AtomicU64,
    total: AtomicU64,
}

impl<'a> InstallProgress<'a> {
    pub fn new(host: &'a dyn InstallHost, lock: &'a InstallLock) -> Self {
        Self { host, lock, calls: 0.into(), done: 0.into(), total: u64::MAX.into() }
    }

    pub fn expect(&self, total: u64) {
        self.total.store(total.max(1), Relaxed);
    }

    /// Adds finished bytes. Call it before each write, even with none.
    pub fn advance(&self, bytes: u64) -> Result<(), Error> {
        self.host.wait_while_suspended();
        if self.lock.is_superseded() {
            return Err(Error::Superseded);
        }
        let done = self.done.fetch_add(bytes, Relaxed) + bytes;
        let calls = self.calls.fetch_add(1, Relaxed);
        if bytes >= 1 << 20 || calls.is_multiple_of(16) {
            let fraction = (done as f64 / self.total.load(Relaxed) as f64).min(1.0);
            self.lock.publish(calls, fraction);
            self.host.progress(fraction);
        }
        Ok(())
    }

    /// Shows movement with no bytes to count, for code that knows only I/O errors.
    pub fn tick(&self) -> io::Result<()> {
        self.advance(0).map_err(io::Error::other)
    }

    /// A reader that shows movement, for long reads.
    pub fn watch<R: Read>(&self, inner: R) -> impl Read {
        Watched { progress: self, inner }
    }
}

struct Watched<'a, R> {
    progress: &'a InstallProgress<'a>,
    inner: R,
}

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        if count == buffer.len() {
            self.progress.tick()?;
        }
        Ok(count)
    }
}

/// The items, in order, for which `test` holds. Runs on up to `threads` threads, and stops at
/// the first error.
pub fn filter_in_parallel<T: Sync>(
    items: &[T],
    threads: usize,
    test: impl Fn(&T) -> Result<bool, Error> + Sync,
) -> Result<Vec<&T>, Error> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let next = AtomicUsize::new(0);
    let failure = Mutex::new(None);
    let verdicts: Vec<AtomicBool> = items.iter().map(|_| false.into()).collect();
    let work = || loop {
        let place = next.fetch_add(1, Relaxed);
        match items.get(place).map(&test) {
            None => break,
            Some(Ok(verdict)) => verdicts[place].store(verdict, Relaxed),
            Some(Err(error)) => {
                next.store(items.len(), Relaxed);
                failure.lock().expect("no panic while locked").get_or_insert(error);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..threads.min(cores).min(items.len()) {
            // A host that is short of threads still gets the work done, on this one.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    match failure.into_inner().expect("no panic while locked") {
        Some(error) => Err(error),
        None => Ok(items
            .iter()
            .zip(verdicts)
            .filter_map(|(item, v)| v.into_inner().then_some(item))
            .collect()),
    }
}

/// Hashing is bound by the disk beyond this.
pub const HASHING_THREADS: usize = 4;
