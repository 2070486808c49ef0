//! Whether a result is valid, and whether two results agree. The trial and the server both ask here.
//!
//! Outputs come from strangers, so none is ever held whole in memory.

mod archive;
mod array;
mod content;
mod differences;
mod judge;
mod script;
#[cfg(test)]
mod tests;
mod text;

pub use differences::{Disagreement, merged};
pub use judge::{Invalid, Judge};
