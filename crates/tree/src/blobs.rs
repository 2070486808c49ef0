//! Where a file is cut into the blobs that packs store.

use std::io;

use boincpack_pack::{Digest, Extent, Filter, MAX_BLOB};

use crate::TreeFile;

/// The part of a file that becomes one blob.
#[derive(Clone, Copy)]
pub struct BlobRange {
    /// Where it starts in the file.
    pub offset: u64,
    /// Its length in bytes.
    pub len: u64,
    /// What makes it compress better, if it is machine code.
    pub filter: Option<Filter>,
}

impl TreeFile {
    /// Its blobs in order. None holds both machine code and other bytes.
    pub fn blob_ranges(&self) -> Vec<BlobRange> {
        let mut ranges = Vec::new();
        let mut offset = 0;
        let mut cut_until = |end: u64, is_code: bool| {
            let end = end.min(self.content.size());
            while offset < end {
                let len = (end - offset).min(MAX_BLOB);
                let filter = is_code.then_some(Filter::X86 { origin: offset as u32 });
                ranges.push(BlobRange { offset, len, filter });
                offset += len;
            }
        };
        for code in &self.code {
            cut_until(code.start, false);
            cut_until(code.end, true);
        }
        cut_until(u64::MAX, false);
        ranges
    }

    /// The extents that hold this file in whichever pack stores it.
    pub fn stored_extents(&self) -> io::Result<Vec<Extent>> {
        let extent = |BlobRange { offset, len, .. }| {
            let id = Digest::of(&self.content.read_range(offset, len)?);
            Ok(Extent::Blob { id, offset: 0, len })
        };
        self.blob_ranges().into_iter().map(extent).collect()
    }
}
