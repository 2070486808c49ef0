//! A BOINC project's folder and database, on this machine or over SSH.
//!
//! Every change is planned as data first, is made under a lock, and can be made twice.

mod class_file;
mod database;
mod guards;
mod install;
mod missing;
mod offered;
mod project;
mod promotion;
mod publish;
mod records;
mod retire;
mod shell;
mod status;

pub use guards::Risk;
pub use offered::AppVersion;
pub use project::Project;
pub use publish::{Publication, Step};
pub use retire::Retirement;
pub use status::{Line, State};
