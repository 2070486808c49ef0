//! Decides who gets what: each cell's plan class, and which hosts that admits.
//!
//! It is all functions over values, and reads no file.

mod division;
mod groups;
mod host;
pub mod hosts;
mod planning;
mod platform;
mod spec;

pub use division::divide;
pub use host::{Host, HostCard, HostDevice};
pub use planning::{Classes, count_twins};
pub use platform::{PlatformClasses, stricter};
pub use spec::plan_class_spec;
