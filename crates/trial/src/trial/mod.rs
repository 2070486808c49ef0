//! A release's trial run: the real job, through the real launcher, measured.

mod borrowed;
mod cell;
mod evidence;
mod judge;
mod records;
mod unread;
mod usage;

pub use cell::run_trials;
