//! A changed binary, described by the stretches that it is made of.

use std::io::{self, SeekFrom};
use std::ops::Range;

use boincpack_support::files::ReadSeek;

/// A stretch of a changed binary.
#[derive(Clone, Debug, PartialEq)]
pub enum LayoutPiece {
    /// Bytes of the file as it was.
    Original(Range<u64>),
    /// New bytes, such as a header.
    Literal(Vec<u8>),
    /// This many zeros, where bytes have gone.
    Zeros(u64),
}

impl LayoutPiece {
    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        match self {
            Self::Original(range) => range.end - range.start,
            Self::Literal(bytes) => bytes.len() as u64,
            Self::Zeros(len) => *len,
        }
    }
}

/// Builds the layout of a file in which some stretches are replaced, and the rest stays in place.
#[derive(Default)]
pub struct LayoutBuilder {
    pieces: Vec<LayoutPiece>,
    position: u64,
}

impl LayoutBuilder {
    /// Puts `pieces` in the place of `range`, which lies after all that has been replaced so far.
    pub fn replace(&mut self, range: Range<u64>, pieces: impl IntoIterator<Item = LayoutPiece>) {
        self.pieces.push(LayoutPiece::Original(self.position..range.start));
        self.pieces.extend(pieces);
        self.position = range.end;
    }

    /// Puts zeros in the place of `range`.
    pub fn zero(&mut self, range: Range<u64>) {
        self.replace(range.clone(), [LayoutPiece::Zeros(range.end - range.start)]);
    }

    /// Writes `bytes` over those at `offset`.
    pub fn overwrite(&mut self, offset: u64, bytes: &[u8]) {
        self.replace(offset..offset + bytes.len() as u64, [LayoutPiece::Literal(bytes.to_vec())]);
    }

    /// The layout, which keeps the rest of the file up to `end`.
    pub fn finish(mut self, end: u64) -> Vec<LayoutPiece> {
        self.replace(end..end, []);
        self.pieces.retain(|piece| piece.size() > 0);
        self.pieces
    }
}

pub(crate) fn read_range(file: &mut dyn ReadSeek, range: &Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; (range.end - range.start) as usize];
    file.seek(SeekFrom::Start(range.start))?;
    file.read_exact(&mut bytes).map(|()| bytes)
}

/// The file that `pieces` make of `file`.
#[cfg(test)]
pub(crate) fn applied(file: &[u8], pieces: Vec<LayoutPiece>) -> Vec<u8> {
    let bytes = pieces.into_iter().flat_map(|piece| match piece {
        LayoutPiece::Original(range) => file[range.start as usize..range.end as usize].to_vec(),
        LayoutPiece::Literal(bytes) => bytes,
        LayoutPiece::Zeros(len) => vec![0; len as usize],
    });
    bytes.collect()
}
