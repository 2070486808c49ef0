//! Why a pack or index cannot be used.

use std::io;

/// Why a pack or index cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum PackError {
    /// Its bytes are not those that were built.
    #[error("{file} is damaged: {reason}. Delete it, so that it is downloaded or built again")]
    Damaged {
        /// The file.
        file: String,
        /// How that shows.
        reason: String,
    },

    /// It is in a format that this code does not know.
    #[error(
        "{file} has format version {found}, and this program reads version up to {newest}. \
         Use the boincpack that made it, or a newer one"
    )]
    UnknownFormat {
        /// The file.
        file: String,
        /// Its version.
        found: u64,
        /// The versions that are known.
        newest: u32,
    },

    /// It is whole, and breaks a rule of the format.
    #[error("{file} is refused: {reason}. Build the release again")]
    Invalid {
        /// The file.
        file: String,
        /// The rule.
        reason: String,
    },

    /// A binary has no room for the install folder's path.
    #[error(
        "the install path is {prefix_len} bytes long, and {path} has room for only \
         {placeholder_len}. Use a shorter data directory"
    )]
    PrefixTooLong {
        /// The binary.
        path: String,
        /// The length of that path.
        prefix_len: usize,
        /// The most that fits.
        placeholder_len: usize,
    },

    /// It cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl PackError {
    pub(crate) fn damaged(file: &str, reason: impl ToString) -> Self {
        Self::Damaged { file: file.to_owned(), reason: reason.to_string() }
    }

    /// Tells a fault of the host's own from damage to the pack.
    pub(crate) fn of_decoding(file: &str, error: io::Error) -> Self {
        use io::ErrorKind::OutOfMemory;
        // The text is all that the zstd crate gives of its error.
        if error.kind() == OutOfMemory || error.to_string().contains("not enough memory") {
            io::Error::new(OutOfMemory, format!("there is too little memory to unpack {file}"))
                .into()
        } else if error.raw_os_error().is_some() {
            error.into()
        } else {
            Self::damaged(file, error)
        }
    }

    pub(crate) fn invalid(file: &str, reason: impl ToString) -> Self {
        Self::Invalid { file: file.to_owned(), reason: reason.to_string() }
    }
}
