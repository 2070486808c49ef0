//! Reads PE and ELF files and fat binaries, and plans edits of them.
//!
//! Knows nothing of BOINC, and writes no file.

mod binary;
pub mod cuda_patch;
pub mod fatbin;
pub mod linking;
pub mod sample;
pub mod split;

pub use binary::Binary;
