use std::io;

use boincpack_support::files::{is_busy, system_code};
use boincpack_support::units::bytes;

use crate::sys;

/// Why a job cannot go on just now.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A pack or the index cannot be used.
    #[error(transparent)]
    Pack(#[from] boincpack_pack::PackError),

    /// A call to the system failed.
    #[error(transparent)]
    Io(#[from] io::Error),

    /// The disk has too little room.
    #[error(
        "This task needs {} of disk, and {} is free. Free {} more.",
        bytes(*needed), bytes(*available), bytes(needed.saturating_sub(*available))
    )]
    DiskFull {
        /// The bytes that are needed.
        needed: u64,
        /// The bytes that are free.
        available: u64,
    },

    /// The volunteer lets BOINC use too little disk.
    #[error(
        "Installing needs {} of disk, and BOINC may use only {} more. \
         Allow {} more in BOINC's computing preferences.",
        bytes(*needed), bytes(*available), bytes(needed.saturating_sub(*available))
    )]
    AllowanceShort {
        /// The bytes that are needed.
        needed: u64,
        /// The bytes that BOINC may still use.
        available: u64,
    },

    /// The task itself found the disk full.
    #[error("This task ran out of disk as it worked. Free some space.")]
    TaskRanOutOfDisk,

    /// This downloaded file is gone.
    #[error(
        "The download {0} is missing, or was damaged and has been removed. \
         Restart BOINC, so that it is downloaded again."
    )]
    DownloadLost(String),

    /// Something else ended the task. It may run again.
    #[error("{0}")]
    Killed(String),

    /// What stood in the way has changed, so the job can go on at once.
    #[error("{0}")]
    TryAgain(String),

    /// For this reason, the job can only start over.
    #[error("{0}")]
    CannotResume(String),

    /// This task stalled, and another went on with its work.
    #[error("another task took over the install")]
    Superseded,

    /// The task fails, for this reason.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// The bytes that must be freed, if the volunteer can mend this by making room.
    pub fn room_wanted(&self) -> Option<u64> {
        match self {
            Self::DiskFull { needed, available } | Self::AllowanceShort { needed, available } => {
                Some(needed.saturating_sub(*available))
            }
            Self::TaskRanOutOfDisk => Some(1),
            _ => None,
        }
    }

    /// The system's own error, if that is what this is.
    pub(crate) fn io(&self) -> Option<&io::Error> {
        match self {
            Self::Io(error) | Self::Pack(boincpack_pack::PackError::Io(error)) => Some(error),
            _ => None,
        }
    }

    /// Turns a write that found the disk full into a request for `needed` bytes.
    pub(crate) fn or_disk_full(self, needed: impl FnOnce() -> u64) -> Self {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        match self {
            Self::Io(error) if matches!(error.kind(), StorageFull | QuotaExceeded) => {
                Self::DiskFull { needed: needed().max(1 << 20), available: 0 }
            }
            other => other,
        }
    }
}

/// What the host lacks just now, if that is why a call failed. Such an error says nothing about
/// the file or program that the call was for.
pub(crate) fn shortage(error: &io::Error) -> Option<&'static str> {
    let code = system_code(error).unwrap_or(0);
    if error.kind() == io::ErrorKind::OutOfMemory || sys::OUT_OF_MEMORY.contains(&code) {
        Some("The host is short of memory. Close other programs, or run fewer tasks at once.")
    } else if sys::OUT_OF_HANDLES.contains(&code) {
        Some("The host's limit on open files or processes is reached. Run fewer tasks at once.")
    } else {
        None
    }
}

/// What the volunteer is told, if `error` is of a kind that goes away.
pub(crate) fn passing_cause(error: &io::Error) -> Option<&'static str> {
    if is_busy(error) {
        Some("Another program, perhaps a virus scanner, holds a file or denies access to it.")
    } else if error.kind() == io::ErrorKind::ReadOnlyFilesystem {
        Some("BOINC's disk has become read-only. Check it for errors.")
    } else {
        shortage(error)
    }
}
