//! The one way in which shipped bytes are changed: a list of what the new file is made of.

use std::collections::HashMap;
use std::ops::Range;

use boincpack_pack::Extent;
use serde::{Deserialize, Serialize};

/// A stretch of an edited file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Segment {
    /// Bytes that are taken as they are.
    Kept {
        /// Which of the edit's sources they come from.
        source: usize,
        /// Where they lie in it.
        range: Range<u64>,
    },
    /// New bytes.
    Literal(Vec<u8>),
    /// This many zeros, which need no disk on a host.
    Zeros(u64),
}

impl Segment {
    /// A range of the first source, which is the only one in most edits.
    pub fn kept(range: Range<u64>) -> Self {
        Self::Kept { source: 0, range }
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        match self {
            Self::Kept { range, .. } => range.end - range.start,
            Self::Literal(bytes) => bytes.len() as u64,
            Self::Zeros(len) => *len,
        }
    }
}

/// A new file, as segments in order. [`Content::edited`](crate::Content::edited) applies it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Edit(pub Vec<Segment>);

impl Edit {
    /// Writes bytes over a file at these offsets, which are in order and apart, and ends it at `len`.
    pub fn overwriting(writes: Vec<(u64, Vec<u8>)>, len: u64) -> Self {
        let mut segments = Vec::new();
        let mut position = 0;
        for (offset, bytes) in writes {
            segments.push(Segment::kept(position..offset.max(position)));
            position = offset + bytes.len() as u64;
            segments.push(Segment::Literal(bytes));
        }
        segments.push(Segment::kept(position..len.max(position)));
        segments.retain(|segment| segment.size() > 0);
        Self(segments)
    }

    /// The same edit, with each run of bytes that follow each other in a source as one segment.
    pub fn joined(self) -> Self {
        let mut segments: Vec<Segment> = Vec::new();
        for segment in self.0 {
            match (segments.last_mut(), segment) {
                (
                    Some(Segment::Kept { source: earlier, range: run }),
                    Segment::Kept { source, range },
                ) if *earlier == source && run.end == range.start => {
                    run.end = range.end;
                }
                (_, segment) => segments.push(segment),
            }
        }
        Self(segments)
    }

    /// Where the new file has holes, given those of each source.
    pub(crate) fn holes(&self, of_sources: &[Vec<Range<u64>>]) -> Vec<Range<u64>> {
        let mut holes = Vec::new();
        let mut position = 0;
        for segment in &self.0 {
            match segment {
                Segment::Literal(_) => {}
                Segment::Zeros(len) => holes.push(position..position + len),
                Segment::Kept { source, range } => {
                    let moved = |offset: u64| position + offset - range.start;
                    let kept = overlaps(&of_sources[*source], range);
                    holes.extend(kept.map(|hole| moved(hole.start)..moved(hole.end)));
                }
            }
            position += segment.size();
        }
        holes
    }

    /// How a pack's listing describes the new file, given the extents that hold each source.
    pub fn extents(&self, of_sources: &[Vec<Extent>]) -> Vec<Extent> {
        let mut extents = Vec::new();
        for segment in &self.0 {
            match segment {
                Segment::Literal(bytes) => extents.push(Extent::Literal(bytes.clone())),
                Segment::Zeros(len) => extents.push(Extent::Hole(*len)),
                Segment::Kept { source, range } => {
                    extents.extend(slices(&of_sources[*source], range))
                }
            }
        }
        extents
    }

    /// The edit that reads `extents` as a host will, given the extents that hold each source.
    /// `None` if one of them names a blob of no source.
    pub fn of_extents(extents: &[Extent], of_sources: &[Vec<Extent>]) -> Option<Self> {
        let mut blob_starts = HashMap::new();
        for (source, stored) in of_sources.iter().enumerate() {
            let mut start = 0;
            for extent in stored {
                if let Extent::Blob { id, .. } = extent {
                    blob_starts.insert(id, (source, start));
                }
                start += extent.size();
            }
        }
        let segments = extents.iter().map(|extent| match extent {
            Extent::Literal(bytes) => Some(Segment::Literal(bytes.clone())),
            Extent::Hole(len) => Some(Segment::Zeros(*len)),
            Extent::Blob { id, offset, len } => {
                let (source, start) = *blob_starts.get(id)?;
                Some(Segment::Kept { source, range: start + offset..start + offset + len })
            }
        });
        segments.collect::<Option<_>>().map(Self)
    }
}

/// The parts of `extents` that lie within `range` of the file that they make.
fn slices(extents: &[Extent], range: &Range<u64>) -> Vec<Extent> {
    let mut slices = Vec::new();
    let mut start = 0;
    for extent in extents {
        let end = start + extent.size();
        let from = start.max(range.start);
        let to = end.min(range.end);
        if from < to {
            slices.push(extent.slice(from - start, to - from));
        }
        start = end;
    }
    slices
}

/// The parts of `ranges`, which are in order and apart, that lie within `window`.
pub fn overlaps(ranges: &[Range<u64>], window: &Range<u64>) -> impl Iterator<Item = Range<u64>> {
    let later = &ranges[ranges.partition_point(|range| range.end <= window.start)..];
    let within = later.iter().take_while(|range| range.start < window.end);
    within.map(|range| range.start.max(window.start)..range.end.min(window.end))
}
