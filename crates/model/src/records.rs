//! What `release.json` records of the stages that made a cell.

use boincpack_pack::Digest;
use boincpack_target::ComputeCapability;
use serde::{Deserialize, Serialize};

use crate::{Finding, Owner};

/// One file that a host downloads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShippedFile {
    /// Its size in bytes.
    pub size: u64,
    /// Its hash.
    pub sha256: Digest,
}

/// One package of a cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PackageSummary {
    /// Its name, version and source.
    #[serde(flatten)]
    pub owner: Owner,
    /// The bytes of its files that ship.
    pub installed_size: u64,
    /// Differs whenever the package's files do, even at one version.
    pub contents: Digest,
    /// The file that it came from, if it was locked.
    pub archive: Option<Archive>,
}

/// The locked file that a package came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Archive {
    /// Its conda channel.
    pub channel: Option<String>,
    /// Its name.
    pub file: String,
    /// Its hash.
    pub sha256: Digest,
}

/// One of the largest files of an environment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LargeFile {
    /// Its path there.
    pub path: String,
    /// Its size in bytes.
    pub size: u64,
}

/// One package's part of a download. Files are compressed together, so it is an estimate.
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

/// What one rule left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Excluded {
    /// How many files.
    pub files: u64,
    /// Their size together.
    pub bytes: u64,
}

/// A DLL that was patched.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Patched {
    /// Its path in the environment, or from `$APP`.
    pub path: String,
    /// Its hash as its package has it.
    pub original_sha256: Digest,
    /// Its hash once patched, before any other edit.
    pub patched_sha256: Digest,
}

/// Which Python a platform has, and where it looks for modules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImportPath {
    /// The 9 of 3.9.
    pub minor: u32,
    /// In order, as `release.json` writes them. One from `PYTHONPATH` need not start with a root.
    pub folders: Vec<String>,
}

/// One line of the table of GPU code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// The library's path.
    pub library: String,
    /// The bytes of its GPU code.
    pub size: u64,
    /// Whether the app cannot work without its code.
    pub is_main: bool,
    /// For each card that the class admits.
    pub cards: Vec<(ComputeCapability, CardSupport)>,
    /// Each section with many bytes that are not known as GPU code, and how many.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown_parts: Vec<(String, u64)>,
}

/// How a library serves one card, from the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CardSupport {
    /// It has nothing that the card can run.
    None,
    /// The driver must compile it first, which can take minutes.
    Ptx,
    /// It has machine code for the card.
    Code,
}

/// What the checks made of one cell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// All that they found, errors first.
    pub findings: Vec<Finding>,
    /// Which cards each GPU library serves.
    pub gpu_code: Vec<Coverage>,
    /// Whether the job has had a trial run.
    pub was_tried: bool,
    /// Whether that was among the builder's own files, for want of namespaces.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacked_bare_host: bool,
    /// A sentence for each file that makes its class ask more of hosts than its platform does.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub raised_floors: Vec<String>,
}

impl Verdict {
    /// Whether any finding stops the release.
    pub fn has_errors(&self) -> bool {
        self.findings.iter().any(Finding::is_error)
    }
}
