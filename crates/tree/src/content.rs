//! Where a file's bytes are on the builder. They are read in place and never changed.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use boincpack_pack::Digest;
use boincpack_support::files::ReadSeek;
use serde::{Serialize, Serializer};

use crate::{Edit, Segment};

/// The bytes of one file, known by their hash.
#[derive(Clone, Debug)]
pub struct Content {
    /// The hash that the bytes had when they were first read.
    pub sha256: Digest,
    size: u64,
    origin: Origin,
}

/// Where a file's bytes are kept.
#[derive(Clone, Debug)]
pub enum Origin {
    /// In a file on the builder, which may hold other files' bytes too.
    File {
        /// That file.
        path: Arc<Path>,
        /// Where the bytes start in it.
        offset: u64,
    },
    /// In memory.
    Memory(Arc<[u8]>),
    /// Nowhere: they are put together from other contents as they are read.
    Edited {
        /// What the edit takes bytes from.
        sources: Arc<[Content]>,
        /// How the bytes are put together.
        edit: Arc<Edit>,
    },
}

/// Why a file's bytes cannot be had.
#[derive(Debug, thiserror::Error)]
pub enum ContentError {
    /// This file on the builder no longer has the bytes that were hashed.
    #[error("{} changed while it was being read. Leave it alone and run the command again", .0.display())]
    SourceChanged(std::path::PathBuf),
    /// It cannot be read.
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Content {
    /// Content whose size and hash are known already.
    pub fn new(origin: Origin, size: u64, sha256: Digest) -> Self {
        Self { sha256, size, origin }
    }

    /// Content that is held in memory.
    pub fn of_bytes(bytes: &[u8]) -> Self {
        Self::new(Origin::Memory(bytes.into()), bytes.len() as u64, Digest::of(bytes))
    }

    /// Hashes a whole file on the builder.
    pub fn of_file(path: &Path) -> io::Result<Self> {
        let origin = Origin::File { path: path.into(), offset: 0 };
        let size = fs_err::metadata(path)?.len();
        Ok(Self::new(origin, size, Digest::of_file(path)?))
    }

    /// What `edit` makes of `sources`. The result is hashed, and is never written anywhere.
    pub fn edited(sources: &[Self], edit: Edit) -> io::Result<Self> {
        let sha256 = Digest::of_reader(EditReader::new(sources, &edit)?)?;
        Ok(Self::edited_before(sources, edit, sha256))
    }

    /// As [`Self::edited`], where that has given this hash before.
    pub fn edited_before(sources: &[Self], edit: Edit, sha256: Digest) -> Self {
        let size = edit.0.iter().map(Segment::size).sum();
        Self::new(Origin::Edited { sources: sources.into(), edit: edit.into() }, size, sha256)
    }

    /// A stretch of it, whose hash is known already.
    pub fn part(&self, offset: u64, len: u64, sha256: Digest) -> Result<Self, ContentError> {
        let origin = match &self.origin {
            Origin::File { path, offset: start } => {
                Origin::File { path: path.clone(), offset: start + offset }
            }
            _ => Origin::Memory(self.read_range(offset, len)?.into()),
        };
        Ok(Self::new(origin, len, sha256))
    }

    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// The stretches that edits have made zeros of, in order.
    pub fn holes(&self) -> Vec<Range<u64>> {
        let Origin::Edited { sources, edit } = &self.origin else {
            return Vec::new();
        };
        edit.holes(&Vec::from_iter(sources.iter().map(Self::holes)))
    }

    /// Starts to read it. What is read is not checked against the hash.
    pub fn open(&self) -> io::Result<ContentReader<'_>> {
        let (inner, start): (Box<dyn ReadSeek>, u64) = match &self.origin {
            Origin::File { path, offset } => (Box::new(fs_err::File::open(&**path)?), *offset),
            Origin::Memory(bytes) => (Box::new(io::Cursor::new(bytes)), 0),
            Origin::Edited { sources, edit } => (Box::new(EditReader::new(sources, edit)?), 0),
        };
        let mut reader = ContentReader { inner, start, position: 0, size: self.size };
        reader.rewind()?;
        Ok(reader)
    }

    /// All the bytes, checked against their hash.
    pub fn to_vec(&self) -> Result<Vec<u8>, ContentError> {
        let bytes = self.read_range(0, self.size)?;
        self.compare(Digest::of(&bytes)).map(|()| bytes)
    }

    /// Whether its first bytes are these.
    pub fn starts_with(&self, start: &[u8]) -> io::Result<bool> {
        Ok(self.read_range(0, self.size.min(start.len() as u64))? == start)
    }

    /// `len` bytes from `offset` on.
    pub fn read_range(&self, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        let mut reader = self.open()?;
        reader.seek(SeekFrom::Start(offset))?;
        let mut bytes = vec![0; len as usize];
        reader.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Fails if the source no longer has the bytes that were hashed.
    pub fn check(&self) -> Result<(), ContentError> {
        self.compare(Digest::of_reader(self.open()?)?)
    }

    /// Fails if this, which was made from `earlier` to have the same bytes, has others.
    pub fn ensure_same_as(&self, earlier: &Self) -> Result<(), ContentError> {
        earlier.compare(self.sha256)
    }

    /// Fails if reading it has given bytes with this other hash.
    pub fn compare(&self, found: Digest) -> Result<(), ContentError> {
        match self.file_behind() {
            Some(path) if found != self.sha256 => Err(ContentError::SourceChanged(path.to_owned())),
            _ => Ok(()),
        }
    }

    fn file_behind(&self) -> Option<&Path> {
        match &self.origin {
            Origin::File { path, .. } => Some(path),
            Origin::Memory(_) => None,
            Origin::Edited { sources, .. } => sources.iter().find_map(Self::file_behind),
        }
    }
}

/// Content is its bytes, wherever they are kept.
impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        self.sha256 == other.sha256
    }
}

impl Serialize for Content {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.sha256.serialize(serializer)
    }
}

/// Reads one [`Content`].
pub struct ContentReader<'a> {
    inner: Box<dyn ReadSeek + 'a>,
    start: u64,
    position: u64,
    size: u64,
}

impl Read for ContentReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.size.saturating_sub(self.position);
        let wanted = left.min(buffer.len() as u64) as usize;
        let count = self.inner.read(&mut buffer[..wanted])?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for ContentReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
            SeekFrom::End(delta) => self.size.checked_add_signed(delta),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        let absolute = self.start.saturating_add(self.position);
        self.inner.seek(SeekFrom::Start(absolute))?;
        Ok(self.position)
    }
}

/// Puts an edit's result together as it is read.
struct EditReader<'a> {
    sources: Vec<ContentReader<'a>>,
    segments: &'a [Segment],
    /// Where each segment ends in the result.
    ends: Vec<u64>,
    position: u64,
}

impl<'a> EditReader<'a> {
    fn new(sources: &'a [Content], Edit(segments): &'a Edit) -> io::Result<Self> {
        let ends = segments.iter().scan(0, |end, segment| {
            *end += segment.size();
            Some(*end)
        });
        let sources = sources.iter().map(Content::open).collect::<io::Result<_>>()?;
        Ok(Self { sources, segments, ends: ends.collect(), position: 0 })
    }
}

impl Read for EditReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let current = self.ends.partition_point(|end| *end <= self.position);
        let Some(segment) = self.segments.get(current) else {
            return Ok(0);
        };
        let left = self.ends[current] - self.position;
        let within = segment.size() - left;
        let count = left.min(buffer.len() as u64) as usize;
        let buffer = &mut buffer[..count];
        match segment {
            Segment::Zeros(_) => buffer.fill(0),
            Segment::Literal(bytes) => buffer.copy_from_slice(&bytes[within as usize..][..count]),
            Segment::Kept { source, range } => {
                self.sources[*source].seek(SeekFrom::Start(range.start + within))?;
                self.sources[*source].read_exact(buffer)?;
            }
        }
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for EditReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        // A `ContentReader` stands before this one, and gives it only absolute positions.
        let SeekFrom::Start(position) = to else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        self.position = position;
        Ok(position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_of_an_edit_reads_right_and_notices_a_changed_source() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(file.path(), "0123456789").unwrap();
        let original = Content::of_file(file.path()).unwrap();
        let patched = Content::edited(&[original], Edit::overwriting(vec![(2, b"ab".into())], 8));
        let moved = Edit(vec![Segment::kept(3..8), Segment::Zeros(1), Segment::kept(0..3)]);
        let result = Content::edited(&[patched.unwrap()], moved).unwrap();
        assert_eq!(result.to_vec().unwrap(), b"b4567\x0001a");
        let shifted = Edit(vec![Segment::Zeros(2), Segment::kept(4..9)]);
        let again = Content::edited(std::slice::from_ref(&result), shifted).unwrap();
        assert_eq!(again.holes(), [0..2, 3..4]);
        std::fs::write(file.path(), "X123456789").unwrap();
        assert!(matches!(result.check(), Err(ContentError::SourceChanged(_))));
    }
}
