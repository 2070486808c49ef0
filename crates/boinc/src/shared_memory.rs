//! The shared memory through which a client and its task exchange short messages.

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU8, Ordering};

use crate::xml::Element;

const CHANNEL_SIZE: usize = 1024;
/// The size of the shared memory, in bytes.
pub const MEMORY_SIZE: usize = 8 * CHANNEL_SIZE;

/// The channels that we use, by their place in the memory.
#[derive(Clone, Copy)]
pub enum MessageChannel {
    /// The client's requests, such as to suspend.
    Control = 0,
    /// The client's sign of life.
    Heartbeat = 4,
    /// The task's reports.
    TaskStatus = 5,
}

/// Each channel is a byte that says "unread", then text that ends in NUL.
pub struct SharedMemory {
    memory: &'static [AtomicU8],
}

impl SharedMemory {
    /// Uses memory that is already mapped.
    pub fn new(memory: &'static [AtomicU8; MEMORY_SIZE]) -> Self {
        Self { memory }
    }

    /// Maps the file that a Linux client shares with its task, for the life of the process.
    pub fn map_file(path: &Path) -> io::Result<Self> {
        let file = std::fs::File::options().read(true).write(true).open(path)?;
        let map = memmap2::MmapRaw::map_raw(&file)?;
        if map.len() < MEMORY_SIZE {
            return Err(io::Error::other("the shared memory file is too short"));
        }
        let map = Box::leak(Box::new(map));
        // SAFETY: mmap gave at least this many bytes, which stay mapped and are only used as atomics.
        Ok(Self::new(unsafe { &*map.as_ptr().cast() }))
    }

    fn parts(&self, channel: MessageChannel) -> (&AtomicU8, &[AtomicU8]) {
        let bytes = &self.memory[channel as usize * CHANNEL_SIZE..][..CHANNEL_SIZE];
        (&bytes[0], &bytes[1..])
    }

    /// Takes the unread message, if there is one.
    pub fn receive(&self, channel: MessageChannel) -> Option<Vec<u8>> {
        let (unread, text) = self.parts(channel);
        if unread.load(Ordering::Acquire) == 0 {
            return None;
        }
        let bytes = text.iter().map(|byte| byte.load(Ordering::Relaxed));
        let message = bytes.take_while(|byte| *byte != 0).collect();
        unread.store(0, Ordering::Release);
        Some(message)
    }

    /// Returns false if the last message is still unread.
    pub fn send(&self, channel: MessageChannel, message: &str) -> bool {
        let (unread, text) = self.parts(channel);
        if unread.load(Ordering::Acquire) != 0 {
            return false;
        }
        for (place, byte) in text.iter().zip(message.bytes().take(text.len() - 1).chain([0])) {
            place.store(byte, Ordering::Relaxed);
        }
        unread.store(1, Ordering::Release);
        true
    }
}

/// What a task reports each second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TaskStatus {
    /// The CPU seconds used, over all starts.
    pub cpu_time: f64,
    /// What that figure was at the last checkpoint.
    pub checkpoint_cpu_time: f64,
    /// Progress, from 0 to 1.
    pub fraction_done: f64,
}

impl TaskStatus {
    /// The message that the client reads.
    pub fn to_message(self) -> String {
        format!(
            "<current_cpu_time>{}</current_cpu_time>\n\
             <checkpoint_cpu_time>{}</checkpoint_cpu_time>\n\
             <fraction_done>{}</fraction_done>\n",
            self.cpu_time, self.checkpoint_cpu_time, self.fraction_done
        )
    }

    /// Reads a message; a figure that is absent is 0.
    pub fn parse(message: &[u8]) -> Self {
        let number = |tag| Element(message).number(tag).unwrap_or(0.0);
        Self {
            cpu_time: number("current_cpu_time"),
            checkpoint_cpu_time: number("checkpoint_cpu_time"),
            fraction_done: number("fraction_done"),
        }
    }
}
