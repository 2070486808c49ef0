//! Every edit of the bytes that ship.
//!
//! A transform describes its result as an [`Edit`](boincpack_tree::Edit), and never writes to a package or the cache.

mod code_ranges;
mod dll_patch;
mod gpu_split;
mod in_place;
mod sequence;

pub use dll_patch::Patched;
pub use in_place::patch_in_place;
pub use sequence::{TransformSettings, Transformed, transform};
