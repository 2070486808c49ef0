//! What a release says of itself: to tools, to the engineer and to volunteers.

pub mod announcement;
mod explorer;
pub mod page;
pub mod report;
pub mod sbom;
