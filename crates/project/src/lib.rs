//! A BOINC project's folder and database, on this machine, over SSH or in a container.
//!
//! Every change is planned as data first, is made under a lock, and can be made twice.

mod class_edits;
mod class_file;
mod class_history;
mod database;
mod feeder;
mod guards;
mod install;
mod missing;
mod numbering;
mod offered;
mod plan;
mod project;
mod promotion;
mod publish;
mod records;
mod reissue;
mod retire;
mod risk;
mod setup;
mod shell;
mod status;
mod survey;
mod untried;

pub use numbering::NumberSource;
pub use offered::AppVersion;
pub use plan::{Publication, PublishStep};
pub use project::Project;
pub use reissue::{BetaSource, merge, promote, reissue_earlier};
pub use retire::Retirement;
pub use risk::Risk;
pub use status::{RESULTS_COUNTED, VersionState, VersionStatus};
