//! Every edit of the bytes that ship.
//!
//! A transform describes its result as an [`Edit`](boincpack_tree::Edit), and never changes a package's files.

mod code_ranges;
mod dll_patch;
mod editing;
mod executable_stack;
mod gpu_split;
mod holes;
mod in_place;
mod parts;
mod pieces;
mod rewrite;
mod sequence;
mod strip;
mod stubs;

pub use in_place::patch_in_place;
pub use sequence::{TransformSettings, Transformed, transform};
