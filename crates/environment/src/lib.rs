//! Solves, fetches and assembles an environment for any target.
//!
//! Runs a package's code only to build one that the recipe names, and never
//! looks at the builder's OS to decide what a tree holds.

mod adopt;
mod assemble;
mod bytecode;
mod commands;
mod conda;
mod cpu_count;
mod cuda_limit;
mod entry_points;
mod exclusions;
mod folder;
mod links;
mod local_sources;
mod merge;
mod no_solution;
mod package;
mod pip_settings;
mod python;
mod resolve;
mod run_time_compilers;
mod solving;
mod sources;
mod toolkit_links;
pub mod tools;
mod variables;
mod wheel;

pub use assemble::{Environment, assemble};
pub use exclusions::Excluded;
pub use python::{Python, metadata_field};
pub use resolve::{LockUpdate, Locking, ensure_lock};
pub use wheel::{
    DEFAULT_INDEX, PAGE_OF_LINKS, WheelFiles, WheelSizes, export_project_lock, host_markers,
    is_default_index,
};
