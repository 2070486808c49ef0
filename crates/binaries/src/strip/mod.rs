//! A program or library without its debug and symbol sections. No byte that is loaded moves.

mod elf;
mod pe;

use std::io::{Read, Seek};

use object::read::ReadCache;

use crate::layout::LayoutPiece;

/// `None` if there is nothing to strip, or the file is not one that can be stripped safely.
pub fn layout(file: impl Read + Seek) -> Option<Vec<LayoutPiece>> {
    let data = ReadCache::new(file);
    elf::layout(&data).or_else(|| pe::layout(&data))
}
