//! What a host is: its operating system, processor and GPU.
//!
//! Never looks at the machine that it runs on, but for [`Os::HOST`].

mod cards;
pub mod cuda;
mod major_minor;
mod processor;
mod system;
mod vendor;

pub use cards::{CardRange, ComputeCapability};
pub use major_minor::MajorMinor;
pub use processor::ProcessorLevel;
pub use system::{ONLY_X86_64, Os};
pub use vendor::Vendor;
