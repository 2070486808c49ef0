//! Wheels: choosing them with uv, and installing them without running Python.

mod fetch;
mod indexes;
mod layout;
mod sizes;
mod uv;
mod zips;

pub use fetch::packages;
pub use indexes::Indexes;
pub use sizes::WheelSizes;
pub use uv::WheelResolver;
pub use zips::stored_member;
