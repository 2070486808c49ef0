//! Recipe, platform and lock files: their types, and reading and checking them.
//!
//! Never uses the network.

mod class_tags;
mod cpus;
mod data;
mod direct;
mod env;
mod find;
mod lock;
mod patterns;
mod platform;
mod recipe;
mod selection;
mod task;
pub mod toml_file;
mod validate;
mod values;
mod wheel_tags;
mod work;

pub use class_tags::ClassTags;
pub use cpus::Cpus;
pub use data::{DataSet, DataSource};
pub use direct::{DirectKind, DirectRequirement, split_marker, split_revision};
pub use env::{DEFAULT_CHANNEL, Env};
pub use find::{find_all_recipes, find_recipe, is_recipe, platforms_for};
pub use lock::{CondaPin, DataFile, DataPin, LOCK_FILE_NAME, Lock, Section, WheelOrigin, WheelPin};
pub use patterns::{literal_pattern, matcher};
pub use platform::{Gpu, Platform, Platforms};
pub use recipe::{App, Check, ClassNames, PackTable, RECIPE_FILE, Recipe, Wrapper};
pub use selection::Selection;
pub use task::{Task, TaskChanges};
pub use validate::{RuleTable, RuleWord, WrittenRule};
pub use values::*;
pub use wheel_tags::{WheelFit, WheelPlatform, WheelPython, build_tag};
pub use work::{Resources, Workunit};
