//! The pack and index formats, shared by the builder and the launcher.
//!
//! Never depends on a solver, the network or BOINC. `docs/formats.md` describes the bytes.

#[cfg(feature = "write")]
mod audit;
mod contents;
mod digest;
mod error;
mod filter;
mod index;
mod listing;
mod path;
mod placement;
pub mod relocate;
#[cfg(feature = "write")]
pub mod write;

pub use contents::{Contents, FrameReader, Pack};
pub use digest::{Digest, Hasher};
pub use error::Error;
pub use filter::Filter;
pub use index::{Index, Job, Os, PackRef, Task, TreeRef};
pub use listing::{Blob, Entry, Extent, File, Frame, Kind, Listing, Span};
pub use path::TreePath;
pub use placement::Placed;

/// The version of the pack and index formats that this code writes.
pub const FORMAT: u32 = 1;
