//! Trees of files, as ranges of bytes that lie elsewhere.
//!
//! A tree is never laid out on the builder, and the bytes that it points at are never changed.

mod blobs;
mod content;
mod edit;
mod host_view;
mod item;
mod paths;
mod placeholders;
mod split_file;
mod tree;

pub use blobs::BlobRange;
pub use content::{Content, ContentError, ContentReader, Origin};
pub use edit::{Edit, Segment, overlaps};
pub use host_view::{HostFile, HostView};
pub use item::{Files, HostEdit, Item, TreeFile};
pub use paths::{found_path, tree_path};
pub use split_file::{GroupSet, SplitFile};
pub use tree::{Node, Tree, Trees};
