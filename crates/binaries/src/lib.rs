//! Reads PE and ELF files and fat binaries, and plans edits of them.
//!
//! Knows nothing of BOINC, and writes no file.

mod binary;
pub mod cuda_patch;
pub mod fatbin;
pub mod layout;
pub mod linking;
pub mod sample;
pub mod split;
pub mod stack;
pub mod strip;
pub mod stub;

pub use binary::Binary;
