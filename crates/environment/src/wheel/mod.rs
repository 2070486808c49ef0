//! Wheels: choosing them with uv, building those that a recipe names, and installing them without
//! running Python.

mod building;
mod direct;
mod explanations;
mod fetch;
mod files;
mod fitness;
mod folder_index;
mod indexes;
mod layout;
mod resolver;
mod source_trees;
mod ties;
mod uv;
mod zips;

pub use direct::{DirectSource, host_markers, label_of};
pub use explanations::{explain_failure, fall_backs};
pub use fetch::packages;
pub use files::{WheelFiles, WheelSizes};
pub use indexes::{DEFAULT_INDEX, Indexes, PAGE_OF_LINKS, is_default_index};
pub use resolver::{WheelRequest, WheelResolver};
pub use uv::export_project_lock;
pub use zips::stored_member;
