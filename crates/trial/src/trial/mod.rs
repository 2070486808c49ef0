//! A release's trial run: the real job, through the real launcher, measured.

mod batch;
mod cell;
mod evidence;
mod judge;
mod missed;
mod outputs;
mod records;
mod restart;
mod run;
mod trace;
mod unread;
mod usage;

pub use batch::{BatchRequest, LocalResult, try_batch};
pub use cell::run_trials;
