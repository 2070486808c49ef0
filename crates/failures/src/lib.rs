//! What failed results have in common, and whether a version is to blame. Logs come from strangers,
//! so all text that leaves here is printable.

mod cause;
mod groups;
mod rates;
mod verdict;

pub use cause::{Cause, ClientLimit};
pub use groups::{FailedResult, FailureGroup, SharedTrait, Trait, Traits, group};
pub use rates::{Judged, Tally};
pub use verdict::Verdict;
