//! Passing a task's output on to the log as it comes: the first 8 MiB, and always the end.

use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use boincpack_pack::Job;

use super::log::{self, log};

const FORWARDED: usize = 8 << 20;
/// Half of what the client reports, which leaves room for our own last words.
const KEPT: usize = 32 << 10;

pub struct TaskOutput {
    relay: Arc<Mutex<Relay>>,
    thread: JoinHandle<()>,
}

#[derive(Default)]
struct Relay {
    /// The last bytes read, while they may be the start of the account key.
    held_back: Vec<u8>,
    total: usize,
    tail: Vec<u8>,
    /// Set when a stub's message passes. `None` if the app has no stub.
    stub_called: Option<Arc<AtomicBool>>,
}

impl TaskOutput {
    pub fn forward(
        mut pipe: io::PipeReader,
        stub_called: Option<Arc<AtomicBool>>,
    ) -> io::Result<Self> {
        let relay = Arc::new(Mutex::new(Relay { stub_called, ..Relay::default() }));
        let shared = relay.clone();
        let thread = std::thread::Builder::new().spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(count @ 1..) = pipe.read(&mut buffer) {
                let mut relay = shared.lock().unwrap_or_else(PoisonError::into_inner);
                let safe = without_key(&mut relay.held_back, &buffer[..count], log::account_key());
                relay.pass_on(&safe);
            }
        })?;
        Ok(Self { relay, thread })
    }

    /// Logs all that is left, and gives the end of the output. Waits only briefly for the pipe to
    /// close, as a service that the task talked to may hold it open.
    pub fn finish(self) -> Vec<u8> {
        for _ in 0..1000 {
            if self.thread.is_finished() {
                break;
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        let mut relay = self.relay.lock().unwrap_or_else(PoisonError::into_inner);
        let held_back = std::mem::take(&mut relay.held_back);
        relay.pass_on(&held_back);
        let unlogged = relay.total.saturating_sub(FORWARDED);
        let end = &relay.tail[relay.tail.len().saturating_sub(unlogged)..];
        if unlogged > end.len() {
            log(&format!("{} bytes of the task's output are left out here", unlogged - end.len()));
        }
        log::write(end);
        relay.tail.clone()
    }
}

impl Relay {
    fn pass_on(&mut self, bytes: &[u8]) {
        let room = FORWARDED.saturating_sub(self.total);
        log::write(&bytes[..room.min(bytes.len())]);
        self.total += bytes.len();
        // The message may have begun in the last read.
        let unsearched = self.tail.len().saturating_sub(Job::STUB_WAS_CALLED.len());
        self.tail.extend(bytes);
        if let Some(stub_called) = &self.stub_called
            && String::from_utf8_lossy(&self.tail[unsearched..]).contains(Job::STUB_WAS_CALLED)
        {
            stub_called.store(true, Ordering::Relaxed);
        }
        let excess = self.tail.len().saturating_sub(KEPT);
        self.tail.drain(..excess);
    }
}

/// What can be shown of `held_back` and `more`. A key may arrive in two reads, so an end that
/// could be its start is held back.
fn without_key(held_back: &mut Vec<u8>, more: &[u8], key: &[u8]) -> Vec<u8> {
    let mut shown = log::without_key(&[held_back, more].concat(), key);
    let doubtful = (1..key.len()).rfind(|len| shown.ends_with(&key[..*len])).unwrap_or(0);
    *held_back = shown.split_off(shown.len() - doubtful);
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_key_is_hidden_wherever_the_reads_divide_it() {
        let text = b"a aabab, abab and ab";
        for size in 1..=text.len() {
            let mut held_back = Vec::new();
            let chunks = text.chunks(size).map(|chunk| without_key(&mut held_back, chunk, b"abab"));
            let shown = chunks.collect::<Vec<_>>().concat();
            assert_eq!([shown, held_back].concat(), b"a a[account key], [account key] and ab");
        }
    }
}
