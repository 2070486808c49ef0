//! The systems that hosts run, their properties, and the names that other tools give them.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Why any other system or processor is refused.
pub const ONLY_X86_64: &str = "boincpack has launchers only for Linux and Windows on x86-64";

/// An operating system, on an x86-64 processor.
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

    /// Every system that has a launcher.
    pub const ALL: [Self; 2] = [Self::Linux, Self::Windows];

    /// Whether an install can hold symbolic links.
    pub fn has_links(self) -> bool {
        self == Self::Linux
    }

    /// Whether names that differ only in case are one file.
    pub fn ignores_case(self) -> bool {
        self == Self::Windows
    }

    /// Whether it refuses some names, such as `aux` and those with a colon.
    pub fn restricts_names(self) -> bool {
        self == Self::Windows
    }

    /// Whether a file runs by its execute bit and its `#!` line, and not by its ending.
    pub fn has_execute_bit(self) -> bool {
        self == Self::Linux
    }

    /// Whether its programs need some version of glibc.
    pub fn has_glibc(self) -> bool {
        self == Self::Linux
    }

    /// Whether a builder can run its programs only in Wine.
    pub fn needs_wine(self) -> bool {
        self == Self::Windows
    }

    /// The variable whose folders the loader searches for libraries.
    pub fn library_path_variable(self) -> &'static str {
        match self {
            Self::Linux => "LD_LIBRARY_PATH",
            Self::Windows => "PATH",
        }
    }

    /// Rust's name for it.
    pub fn rust_triple(self) -> &'static str {
        match self {
            Self::Linux => "x86_64-unknown-linux-gnu",
            Self::Windows => "x86_64-pc-windows-gnu",
        }
    }

    /// The word for it in the file name of a Python extension module.
    pub fn python_module_tag(self) -> &'static str {
        match self {
            Self::Linux => "x86_64-linux-gnu",
            Self::Windows => "win_amd64",
        }
    }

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
