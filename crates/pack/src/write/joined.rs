//! Content that is put together from ranges of other contents, literal bytes and zeros.

use std::io::{self, Read, Seek, SeekFrom};

use super::{Content, ContentReader};
use crate::Extent;

#[derive(Clone, Debug)]
pub enum Segment {
    /// A range of the source at `index`.
    Source {
        index: usize,
        offset: u64,
        len: u64,
    },
    Literal(Vec<u8>),
    Zeros(u64),
}

#[derive(Debug)]
pub struct Joined {
    sources: Vec<Content>,
    segments: Vec<Segment>,
    ends: Vec<u64>,
}

impl Joined {
    pub fn new(sources: Vec<Content>, segments: Vec<Segment>) -> Self {
        let ends = segments.iter().scan(0, |end, segment| {
            *end += match segment {
                Segment::Source { len, .. } | Segment::Zeros(len) => *len,
                Segment::Literal(bytes) => bytes.len() as u64,
            };
            Some(*end)
        });
        Self { ends: ends.collect(), sources, segments }
    }

    pub(super) fn size(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// How a listing describes it, given the extents in which each source is stored.
    pub fn extents(&self, stored: &[Vec<Extent>]) -> Vec<Extent> {
        let mut extents = Vec::new();
        for segment in &self.segments {
            match segment {
                Segment::Literal(bytes) => extents.push(Extent::Literal(bytes.clone())),
                Segment::Zeros(len) => extents.push(Extent::Hole(*len)),
                Segment::Source { index, offset, len } => {
                    let mut start = 0;
                    for extent in &stored[*index] {
                        let (from, to) =
                            (start.max(*offset), (start + extent.size()).min(offset + len));
                        extents.extend((from < to).then(|| extent.slice(from - start, to - from)));
                        start += extent.size();
                    }
                }
            }
        }
        extents
    }

    pub(super) fn open(&self) -> io::Result<JoinedReader<'_>> {
        let readers = self.sources.iter().map(Content::open).collect::<io::Result<_>>()?;
        Ok(JoinedReader { joined: self, readers, position: 0 })
    }
}

pub(super) struct JoinedReader<'a> {
    joined: &'a Joined,
    readers: Vec<ContentReader<'a>>,
    position: u64,
}

impl Read for JoinedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Joined { segments, ends, .. } = self.joined;
        let place = ends.partition_point(|end| *end <= self.position);
        let Some(segment) = segments.get(place) else {
            return Ok(0);
        };
        let within = self.position - place.checked_sub(1).map_or(0, |before| ends[before]);
        let count = (ends[place] - self.position).min(buffer.len() as u64) as usize;
        let buffer = &mut buffer[..count];
        match segment {
            Segment::Zeros(_) => buffer.fill(0),
            Segment::Literal(bytes) => buffer.copy_from_slice(&bytes[within as usize..][..count]),
            Segment::Source { index, offset, .. } => {
                self.readers[*index].seek(SeekFrom::Start(offset + within))?;
                self.readers[*index].read_exact(buffer)?;
            }
        }
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for JoinedReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        // A `ContentReader` stands before this one, and gives it only absolute positions.
        let SeekFrom::Start(position) = to else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        self.position = position;
        Ok(position)
    }
}
