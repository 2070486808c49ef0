//! Downloads, unpacked archives and packs, kept between runs.
//!
//! Never gives out bytes that it has not checked, and never makes a path of a name in an archive.

mod archives;
mod builder;
mod cache;
pub mod compression;
pub mod download;
mod known_files;
mod results;
pub mod seals;
pub mod servers;
pub mod store;
mod transfer;

pub use archives::{NOT_A_FILE, fetch_and_unpack};
pub use builder::Builder;
pub use cache::{Area, Cache, Scratch, Trimmed};
