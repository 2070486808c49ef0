use std::io;

use boincpack_support::units::bytes;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Pack(#[from] boincpack_pack::Error),

    #[error(transparent)]
    Io(#[from] io::Error),

    #[error(
        "This task needs {} of disk, and {} is free. Free {} more.",
        bytes(*needed), bytes(*available), bytes(needed.saturating_sub(*available))
    )]
    DiskFull { needed: u64, available: u64 },

    #[error(
        "Installing needs {} of disk, and BOINC may use only {} more. \
         Allow {} more in BOINC's computing preferences.",
        bytes(*needed), bytes(*available), bytes(needed.saturating_sub(*available))
    )]
    AllowanceShort { needed: u64, available: u64 },

    #[error("another task took over the install")]
    Superseded,

    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Whether the volunteer can mend this by making room.
    pub fn wants_room(&self) -> bool {
        matches!(self, Self::DiskFull { .. } | Self::AllowanceShort { .. })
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
