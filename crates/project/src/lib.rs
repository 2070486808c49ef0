//! A BOINC project's folder and database, on this machine, over SSH or in a container.
//!
//! Every change is planned as data first, is made under a lock, and can be made twice.

mod alarms;
mod batches;
mod cards;
mod class_edits;
mod class_file;
mod class_history;
mod daemons;
mod estimates;
mod failures;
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
mod replay;
mod retire;
mod risk;
mod set_up;
mod shell;
mod status;
mod status_page;
mod survey;
mod untried;

pub use alarms::Alarm;
pub use batches::{BatchReport, Fetch, Submission, SubmitOptions};
pub use estimates::{Estimate, Estimates};
pub use failures::AppFailures;
pub use numbering::NumberSource;
pub use offered::AppVersion;
pub use plan::{Publication, PublishStep};
pub use project::Project;
pub use publish::PublishOptions;
pub use reissue::{BetaSource, merge, promote, reissue_earlier};
pub use replay::Replay;
pub use retire::Retirement;
pub use risk::Risk;
pub use set_up::SetUpStep;
pub use status::{RESULTS_COUNTED, VersionState, VersionStatus};
