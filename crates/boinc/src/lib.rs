//! BOINC's own formats and app API. Never touches the network.

pub mod channels;
pub mod init_data;
pub mod job;
mod names;
pub mod server;
#[cfg(feature = "signing")]
pub mod signing;
pub mod slot;
mod templates;
pub mod xml;

pub use names::{ComputeCapability, Version, check_name, check_plan_class, without_misread_words};
