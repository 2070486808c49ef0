//! Conda's packages, adopted environments and folders as files in their places, and merging those.
//!
//! Never runs a package's code, and never lets the builder's OS shape a tree.

mod adopt;
pub mod conda;
pub mod data;
mod entry_points;
mod exclusions;
pub mod folder;
pub mod hub;
mod links;
mod merge;
pub mod no_solution;
pub mod nvidia_packages;
mod package;
mod python;
mod sources;
pub mod variables;

pub use entry_points::EntryPoint;
pub use exclusions::Exclusions;
pub use merge::Merger;
pub use package::{PLACEHOLDER, Package, generated, read_member};
pub use python::*;
pub use sources::{Base, Sources, only_python};
