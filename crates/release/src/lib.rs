//! Plans, packs, signs, emits and verifies a release.
//!
//! Nothing reaches the output folder until every cell is whole.

mod build;
mod classes;
mod consistency;
mod describe;
pub mod diff;
mod emit;
mod groups;
mod guards;
mod inventory;
mod job;
pub mod keys;
mod label;
pub mod launchers;
mod manifest;
mod output;
mod packing;
pub mod patch;
mod plan;
mod prepare;
mod project_files;
mod reissue;
mod replacement;
mod secrets;
mod signing;
mod split;
mod trial_report;
mod verdict;
mod verify;
mod version_dir;

pub use build::{Options, release};
pub use label::{History, Label};
pub use manifest::{Cell, FILE_NAME as MANIFEST_FILE, Manifest, PUBLIC_KEY_FILE, SignedWith};
pub use plan::{Channel, Plan};
pub use prepare::examine;
pub use reissue::reissue;
pub use signing::{Published, Signer};
pub use trial_report::{Rehearsal, Usage};
pub use verdict::{Refused, Verdict, Verdicts};
pub use verify::{check_cells, check_if_present, check_version, own_public_key, verify};
pub use version_dir::VersionDir;
