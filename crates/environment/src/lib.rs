//! Assembles the trees of a platform from its lock.
//!
//! Never runs a package's code, and never looks at the builder's OS to decide what a tree holds.

mod activation;
mod assemble;
mod bytecode;
mod commands;
mod cpu_count;
mod data;
mod opencl_device;
mod pip_settings;
mod run_time_compilers;
mod toolkit_links;

pub use assemble::{Environment, assemble};
pub use data::DataPlaces;
