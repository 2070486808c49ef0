//! Telling whether a blob holds LZ4-compressed data, as most GPU code is.

use std::io;

use boincpack_pack::{Filter, Lz4Fields};
use boincpack_tree::{BlobRange, Content};

/// Below this, the fields are too short for zstd to tell apart.
const SMALLEST: u64 = 512 << 10;
const LEVEL: i32 = 1;
/// At that level. A release's level keeps about half of it, and the filter costs a host some time.
const LEAST_GAIN: f64 = 0.05;

/// The filter for it, if that pays. Any other data grows under this filter.
pub fn find(content: &Content, range: BlobRange) -> io::Result<Option<Filter>> {
    if range.filter.is_some() || range.len < SMALLEST {
        return Ok(None);
    }
    let mut bytes = content.read_range(range.offset, range.len)?;
    let filter = Filter::Lz4(Lz4Fields::of(&bytes));
    let plain = zstd::bulk::compress(&bytes, LEVEL)?.len() as f64;
    filter.apply(&mut bytes);
    let filtered = zstd::bulk::compress(&bytes, LEVEL)?.len() as f64;
    Ok((filtered < (1.0 - LEAST_GAIN) * plain).then_some(filter))
}
