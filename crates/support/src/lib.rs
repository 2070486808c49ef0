//! Small pieces that every crate needs. Knows nothing of BOINC, conda or packs.

#[cfg(feature = "builder")]
pub mod decoding;
pub mod files;
#[cfg(target_os = "linux")]
pub mod huge_pages;
pub mod interrupts;
#[cfg(feature = "builder")]
mod markers;
pub mod patterns;
pub mod process;
pub mod progress;
#[cfg(feature = "builder")]
pub mod secrets;
#[cfg(feature = "builder")]
pub mod spelling;
pub mod text;
pub mod units;
