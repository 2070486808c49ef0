//! Inspects PE and ELF files and works out patches. Knows nothing of BOINC, and writes no file.

mod code;
pub mod cuda_patch;
pub mod fatbin;
pub mod linking;
pub mod sample;
pub mod split;

pub use code::x86_code_ranges;
