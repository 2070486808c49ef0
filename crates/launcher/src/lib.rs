//! The one program that runs on hosts: it installs an environment once and runs tasks from it.
//!
//! Holds no solver, network or async code, and may be killed between any two instructions.

mod error;
pub mod events;
pub mod install;
mod plain;
pub mod run;
mod sys;

pub use error::Error;
