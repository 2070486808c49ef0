//! The versions of the pack and index formats.

use boincpack_support::formats::FormatRange;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::PackError;

/// The versions of packs that this code reads.
pub const FORMATS: FormatRange = FormatRange { oldest: 1, newest: 1 };

/// Parses a JSON document of ours, and blames the version first if that is not `known`.
pub(crate) fn parse_versioned<T: DeserializeOwned>(
    file: &str,
    json: &[u8],
    known: FormatRange,
) -> Result<T, PackError> {
    #[derive(Deserialize)]
    struct Header {
        format: u64,
    }
    let Header { format } =
        serde_json::from_slice(json).map_err(|error| PackError::damaged(file, error))?;
    if !known.contains(format) {
        return Err(PackError::UnknownFormat { file: file.to_owned(), found: format, known });
    }
    serde_json::from_slice(json).map_err(|error| PackError::invalid(file, error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reader_that_knows_a_later_version_still_takes_the_first() {
        let parse = |version: u32| {
            let json = format!("{{\"format\": {version}}}");
            let known = FormatRange { oldest: 1, newest: 2 };
            parse_versioned::<serde_json::Value>("f", json.as_bytes(), known)
        };
        assert_eq!([0, 1, 2, 3].map(|version| parse(version).is_ok()), [false, true, true, false]);
        assert!(parse(3).unwrap_err().to_string().contains("reads version 1 to 2"));
    }
}
