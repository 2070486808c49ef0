//! Recipes, locks, fetching, and assembling a tree for any target OS.
//!
//! Never runs a package's code, and never looks at the builder's OS to decide what a tree holds.

mod adopt;
mod assemble;
mod bytecode;
pub mod cache;
pub mod compression;
mod conda;
mod download;
mod entry_points;
mod exclusions;
mod folder;
mod known_files;
mod links;
mod local_sources;
pub mod lock;
mod package;
pub mod platform;
mod python;
pub mod recipe;
mod resolve;
mod store;
mod toml_file;
pub mod tools;
mod tree;
mod wheel;

use boincpack_support::progress::Reporter;

pub use assemble::{Environment, assemble};
pub use exclusions::{Excluded, matcher};
pub use package::{Owner, Source};
pub use python::{Python, metadata_field, normalise_name};
pub use resolve::{Locking, ensure_lock};
pub use toml_file::suggest;
pub use tree::{Node, Tree};

/// What every stage needs from the machine that it runs on.
#[derive(Clone, Copy)]
pub struct Builder<'a> {
    pub cache: &'a cache::Cache,
    pub reporter: &'a dyn Reporter,
}
