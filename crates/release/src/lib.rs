//! A release folder: its manifest, number and signatures, and making one of others.
//!
//! Nothing reaches an output folder until the whole release is ready.

mod consistency;
mod describe;
pub mod diff;
pub mod keys;
mod label;
mod manifest;
mod output;
pub mod project_files;
mod reissue;
mod replacement;
mod shared_files;
mod signing;
mod verify;
mod version_dir;

pub use describe::page;
pub use label::{History, Label, Numbering, WantedVersion};
pub use manifest::{MANIFEST_FILE, PUBLIC_KEY_FILE, is_release, read_manifest, write_manifest};
pub use output::Output;
pub use reissue::JoinedRelease;
pub use shared_files::SharedFiles;
pub use signing::{Published, Signer};
pub use verify::{check_cells, check_if_present, check_version, own_public_key, verify};
pub use version_dir::VersionDir;
