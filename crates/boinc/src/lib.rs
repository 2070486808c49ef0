//! BOINC's own formats and app API. Never touches the network.

pub mod host_line;
pub mod init_data;
pub mod job;
mod names;
pub mod server;
pub mod shared_memory;
#[cfg(feature = "signing")]
pub mod signing;
pub mod slot;
mod templates;
pub mod validation;
pub mod xml;

pub use names::{
    LONGEST_PLAN_CLASS, Version, check_name, check_plan_class, vendor_in_name,
    without_misread_words,
};
