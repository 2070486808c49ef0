//! Wheels: choosing them with uv, building those that a recipe names, and installing them without
//! running Python.
//!
//! Runs a package's code only to build one that the recipe names.

mod building;
mod compilers;
mod confinement;
mod direct;
mod explanations;
mod fetch;
mod files;
mod fitness;
mod folder_index;
mod indexes;
mod layout;
mod query;
mod resolver;
mod setting;
mod source_trees;
mod ties;
mod urls;
mod uv;
mod zips;

pub use direct::{DirectSource, label_of};
pub use explanations::{explain_failure, fall_backs};
pub use fetch::packages;
pub use files::{WheelFiles, WheelSizes};
pub use indexes::{DEFAULT_INDEX, Indexes, PAGE_OF_LINKS, is_default_index};
pub use resolver::WheelRequest;
pub use setting::WheelResolver;
pub use uv::export_project_lock;
pub use zips::stored_member;
