//! What a release is made of, as `release.json` stores it.
//!
//! Imports no stage, and reads no file.

mod cell;
mod channel;
mod finding;
mod manifest;
mod needs;
mod owner;
mod records;

pub use cell::{Cell, cell_name, version_folder};
pub use channel::Channel;
pub use finding::{Finding, FindingKind, Severity, Waivers};
pub use manifest::{Manifest, PatchDlls, SignedWith, TrialSettings};
pub use needs::{
    Accelerator, CudaNeeds, GpuRam, HostPromise, NamedClass, OpenClNeeds, PlanClass, Tier,
};
pub use owner::{Owner, Source, normalise_name};
pub use records::*;
