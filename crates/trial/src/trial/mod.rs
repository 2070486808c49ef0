//! A release's trial run: the real job, through the real launcher, measured.

mod cell;
mod evidence;
mod judge;
mod missed;
mod records;
mod restart;
mod run;
mod trace;
mod unread;
mod usage;

pub use cell::run_trials;
