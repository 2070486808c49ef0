//! A release folder: its manifest, number and signatures, and making one of others.
//!
//! Nothing reaches an output folder until the whole release is ready.

mod cell;
mod channel;
mod consistency;
mod describe;
pub mod diff;
pub mod division;
mod downloads;
pub mod hosts;
pub mod keys;
mod label;
mod manifest;
mod output;
mod plain_files;
pub mod project_files;
mod reissue;
mod replacement;
mod shared_files;
mod signing;
mod verdict;
mod verify;
mod version_dir;

pub use boincpack_pack::SplitFiles;
pub use cell::{
    Archive, Cell, LargeFile, NamedClass, PackageSummary, ShippedFile, cell_name, version_folder,
};
pub use channel::Channel;
pub use downloads::{FileDownload, PackageDownload};
pub use label::{History, Label};
pub use manifest::{MANIFEST_FILE, Manifest, PUBLIC_KEY_FILE, SignedWith, TrialSettings};
pub use output::Output;
pub use reissue::JoinedRelease;
pub use shared_files::SharedFiles;
pub use signing::{Published, Signer};
pub use verdict::Verdict;
pub use verify::{check_cells, check_if_present, check_version, own_public_key, verify};
pub use version_dir::VersionDir;
