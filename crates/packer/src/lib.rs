//! Divides trees into packs, and writes them.
//!
//! A pack's bytes depend on its files and the compression alone, never on threads, clocks or paths.

mod cached;
mod compression;
mod data;
mod division;
mod frames;
mod lz4_data;
mod numbers;
mod shares;
mod temporary;
mod writer;

pub use cached::{CachedPack, find_or_write};
pub use compression::Compression;
pub use division::{FILES_BESIDE_PACKS, PlannedPack, divide};
pub use writer::{PackInput, WrittenPack, assemble_unchecked};
