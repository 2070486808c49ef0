//! Small pieces that every crate needs. Knows nothing of BOINC, conda or packs.

pub mod files;
pub mod interrupts;
pub mod process;
pub mod progress;
pub mod text;
pub mod units;
