//! A BOINC project's folder and database, on this machine or over SSH.
//!
//! Every change is planned as data first, is made under a lock, and can be made twice.

mod class_file;
mod database;
mod guards;
mod install;
mod missing;
mod offered;
mod plan;
mod project;
mod promotion;
mod publish;
mod records;
mod retire;
mod shell;
mod status;
mod survey;

pub use guards::Risk;
pub use offered::AppVersion;
pub use plan::{Publication, Step};
pub use project::Project;
pub use retire::Retirement;
pub use status::{Line, State};
