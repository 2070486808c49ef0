//! Operating systems and processors, and the names that other tools give them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why any other system or processor is refused.
pub const ONLY_X86_64: &str = "boincpack has launchers only for Linux and Windows on x86-64";

/// An operating system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Os {
    /// Linux.
    Linux,
    /// Windows.
    Windows,
}

impl Os {
    /// The system that this program runs on.
    pub const HOST: Self = if cfg!(windows) { Self::Windows } else { Self::Linux };

    /// How a program's file name ends there.
    pub fn exe_suffix(self) -> &'static str {
        match self {
            Self::Linux => "",
            Self::Windows => ".exe",
        }
    }
}

impl fmt::Display for Os {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Linux => "linux",
            Self::Windows => "windows",
        })
    }
}

/// A kind of processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    /// The 64-bit processors of Intel and AMD.
    X86_64,
}

/// The kind of machine that something is built for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// Its operating system.
    pub os: Os,
    /// Its processor.
    pub processor: Processor,
}

impl Target {
    /// Every target that has a launcher.
    pub const ALL: [Self; 2] = [Self::x86_64(Os::Linux), Self::x86_64(Os::Windows)];

    /// This system on an x86-64 processor.
    pub const fn x86_64(os: Os) -> Self {
        Self { os, processor: Processor::X86_64 }
    }

    /// Rust's name for it.
    pub fn rust_triple(self) -> &'static str {
        match (self.os, self.processor) {
            (Os::Linux, Processor::X86_64) => "x86_64-unknown-linux-gnu",
            (Os::Windows, Processor::X86_64) => "x86_64-pc-windows-gnu",
        }
    }

    /// What Python's `platform.machine()` gives there.
    pub fn python_machine(self) -> &'static str {
        match (self.os, self.processor) {
            (Os::Linux, Processor::X86_64) => "x86_64",
            (Os::Windows, Processor::X86_64) => "AMD64",
        }
    }

    /// The word for it in the file name of a Python extension module.
    pub fn python_module_tag(self) -> &'static str {
        match (self.os, self.processor) {
            (Os::Linux, Processor::X86_64) => "x86_64-linux-gnu",
            (Os::Windows, Processor::X86_64) => "win_amd64",
        }
    }
}
