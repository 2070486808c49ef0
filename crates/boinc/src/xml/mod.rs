//! BOINC's dialect of XML: one element a line, no attributes, and not always well formed.
//!
//! Clients write paths unescaped and in the host's code page, which a strict parser refuses, so
//! elements are found by their tags alone, as BOINC does.

mod element;
mod scan;
mod writer;

pub use element::Element;
pub use scan::{Token, tokens, without_comments};
pub use writer::{Writer, escape};
