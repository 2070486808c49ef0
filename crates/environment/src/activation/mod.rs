//! The variables that packages set on `conda activate`, read without running their scripts.

mod batch;
mod conditions;
mod scripts;
mod session;
mod shell;

pub use scripts::read;
pub use session::Activation;
