//! The versions of the pack and index formats.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::PackError;

/// Packs have had the versions 1 and 3.
pub(crate) const NEWEST_PACK_FORMAT: u32 = 3;

/// Parses a JSON document of ours, and blames the version first if that is past `newest`.
pub(crate) fn parse_versioned<T: DeserializeOwned>(
    file: &str,
    json: &[u8],
    newest: u32,
) -> Result<T, PackError> {
    #[derive(Deserialize)]
    struct Header {
        format: u64,
    }
    let Header { format } =
        serde_json::from_slice(json).map_err(|error| PackError::damaged(file, error))?;
    if !(1..=newest.into()).contains(&format) {
        return Err(PackError::UnknownFormat { file: file.to_owned(), found: format, newest });
    }
    serde_json::from_slice(json).map_err(|error| PackError::invalid(file, error))
}

#[cfg(test)]
mod tests {
    use crate::Index;

    #[test]
    fn a_later_index_is_refused_for_its_version_and_a_known_one_for_a_tree_it_cannot_have() {
        let released = include_str!("../../../tests/fixtures/format-2/built/job.index");
        let refusal = |json: String| Index::parse("f", json.as_bytes()).unwrap_err().to_string();
        let other_tree = released.replace("\"app\":", "\"weights\":");
        assert!(
            refusal(other_tree.replace("\"format\":2", "\"format\":99")).contains("version 99")
        );
        assert!(refusal(other_tree).contains("weights"));
    }
}
