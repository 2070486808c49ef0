//! Conda channels and packages.

mod channels;
mod explanations;
mod fetch;
mod layout;
mod lists;
mod solve;

pub use channels::{CondaChannels, without_server};
pub use explanations::explain_failure;
pub use fetch::{fetch_archives, packages};
pub(crate) use layout::{PathRecord, lay_out};
pub use lists::PackageLists;
pub use solve::{SolveRequest, solve};
