//! Whether the app's Python finds what it imports, judged from the files alone.

mod environment;
mod imports;
mod modules;
mod parse;
mod requirements;

pub(crate) use environment::check;
pub use imports::Scripts;
