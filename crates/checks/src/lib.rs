//! Finds what would break on a host, for any target.
//!
//! Never runs anything of the target's, and never changes a tree.

mod cpu_drivers;
mod data;
mod gpu;
mod leftovers;
pub mod limits;
pub mod lint;
mod native;
pub mod python;
mod secrets;
mod suite;
pub mod supplying;
mod tasks;
mod toolkit;

pub use suite::{optional_checks, required_checks};
