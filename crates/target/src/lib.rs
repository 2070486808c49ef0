//! What a host is: its operating system, processor and GPU.
//!
//! Never looks at the machine that it runs on, but for [`Os::HOST`].

mod cards;
mod system;

pub use cards::{CardRange, ComputeCapability};
pub use system::{ONLY_X86_64, Os, Processor, Target};
