//! The pack and index formats, shared by the builder and the launcher.
//!
//! Never depends on a solver, the network or BOINC. `docs/formats.md` describes the bytes.

#[cfg(feature = "builder")]
mod audit;
mod contents;
mod decoding;
mod digest;
mod error;
mod filter;
mod format;
mod host_path;
mod index;
mod listing;
mod lz4_fields;
mod path;
mod placement;
mod planes;
pub mod relocate;

#[cfg(feature = "builder")]
pub use audit::{Audit, SplitFiles};
pub use contents::{Contents, Pack};
pub use decoding::{FrameReader, Window};
pub use digest::{Digest, Hasher};
pub use error::PackError;
pub use filter::Filter;
pub use host_path::{DataName, HostPath, Root};
pub use index::{Index, Job, OpenClFloor, PackRef, TaskCommand, TreeRef};
pub use listing::{
    Blob, Entry, EntryKind, Extent, Frame, ListedFile, Listing, MAX_BLOB, MAX_LISTING, Span,
    TAR_BLOCK, allocated_size,
};
pub use lz4_fields::Lz4Fields;
pub use path::TreePath;
pub use placement::RelocatedFile;
pub use planes::Width;
