//! Brings a recipe's lock up to date.
//!
//! Writes nothing but the cache, until it is told to save.

mod cuda_limit;
mod data;
mod local_sources;
mod resolve;
mod solving;

pub use resolve::{LockUpdate, Locking, ensure_lock};
