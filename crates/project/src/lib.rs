//! A BOINC project's folder and database, on this machine, over SSH or in a container.
//!
//! Every change is planned as data first, is made under a lock, and can be made twice.

mod batches;
mod class_edits;
mod class_file;
mod class_history;
mod daemons;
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
mod queued;
mod records;
mod reissue;
mod retire;
mod risk;
mod set_up;
mod shell;
mod status;
mod survey;
mod untried;

pub use batches::{BatchReport, Fetch, Submission};
pub use numbering::NumberSource;
pub use offered::AppVersion;
pub use plan::{Publication, PublishStep};
pub use project::Project;
pub use publish::PublishOptions;
pub use reissue::{BetaSource, merge, promote, reissue_earlier};
pub use retire::Retirement;
pub use risk::Risk;
pub use set_up::SetUpStep;
pub use status::{RESULTS_COUNTED, VersionState, VersionStatus};
