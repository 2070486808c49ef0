use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{file} is damaged: {reason}. Delete it, so that it is downloaded or built again")]
    Damaged { file: String, reason: String },

    #[error(
        "{file} has format version {found}, and this program reads version {}. \
         Use the boincpack that made it, or a newer one",
        crate::FORMAT
    )]
    UnknownFormat { file: String, found: u64 },

    #[error("{file} is refused: {reason}. Build the release again")]
    Invalid { file: String, reason: String },

    #[error(
        "the install path is {prefix_len} bytes long, and {path} has room for only \
         {placeholder_len}. Use a shorter data directory"
    )]
    PrefixTooLong { path: String, prefix_len: usize, placeholder_len: usize },

    #[error("{} changed while it was being read. Leave it alone and run the command again", .0.display())]
    SourceChanged(std::path::PathBuf),

    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    pub(crate) fn damaged(file: &str, reason: impl ToString) -> Self {
        Self::Damaged { file: file.to_owned(), reason: reason.to_string() }
    }

    /// A frame's hash is checked before it is decoded, so the fault is often the host's own.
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

/// Parses a JSON document of ours, and blames the version first if that is not ours.
pub(crate) fn parse_versioned<T: serde::de::DeserializeOwned>(
    file: &str,
    json: &[u8],
) -> Result<T, Error> {
    #[derive(serde::Deserialize)]
    struct Version {
        format: u64,
    }
    let Version { format } = serde_json::from_slice(json).map_err(|e| Error::damaged(file, e))?;
    if format != u64::from(crate::FORMAT) {
        return Err(Error::UnknownFormat { file: file.to_owned(), found: format });
    }
    serde_json::from_slice(json).map_err(|error| Error::invalid(file, error))
}
