//! Runs the stages of a release in order. Start at `pipeline.rs`.
//!
//! No stage calls back into its caller, and none reads another's prose.

mod cells;
mod checking;
mod downloads;
mod emit;
mod guards;
mod inventory;
mod job;
pub mod launchers;
mod matrix;
mod never_called;
mod options;
mod pipeline;
mod plan;
mod prepared;
mod previews;
mod report;

pub use matrix::{MatrixEntry, ci_matrix};
pub use never_called::never_called;
pub use options::BuildOptions;
pub use pipeline::{Outcome, release};
pub use plan::Plan;
pub use previews::{
    PlannedCell, Preview, build_unchecked, check_recipe, check_release, examine_all, preview,
};
pub use report::CheckReport;
