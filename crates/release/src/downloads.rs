//! Where the bytes of a cell's download go. Files are compressed together, so these are estimates.

use serde::{Deserialize, Serialize};

/// One package's part of a download.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PackageDownload {
    /// The package, with its version and source.
    pub package: String,
    /// Its compressed bytes.
    pub size: u64,
    /// The files that take most of them, the largest first.
    pub files: Vec<FileDownload>,
}

/// One file's part of a download.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileDownload {
    /// Its path in the environment, or from `$APP`.
    pub path: String,
    /// Its compressed bytes.
    pub size: u64,
    /// Its size on a host.
    pub installed_size: u64,
    /// The least and the most of `size` that splitting its GPU code would spare a host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub split_saving: Option<[u64; 2]>,
}
