pub mod batch;
#[cfg(unix)]
pub mod bench;
pub mod channels;
pub mod check;
mod findings;
pub mod inspect;
pub mod keys;
pub mod project;
pub mod reference;
pub mod release;
#[cfg(unix)]
pub mod shell;
pub mod start;
pub mod status;
mod summary;
#[cfg(unix)]
pub mod trial;
