//! Where a file's bytes are on the builder. They are read in place and never changed.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use boincpack_support::files::ReadSeek;
use serde::{Serialize, Serializer};

use super::Joined;
use crate::{Digest, Error};

#[derive(Clone, Debug)]
pub struct Content {
    pub sha256: Digest,
    origin: Origin,
    edits: Edits,
}

#[derive(Clone, Debug)]
pub enum Origin {
    /// Bytes from `offset` on in a file.
    File {
        path: Arc<Path>,
        offset: u64,
    },
    Memory(Arc<[u8]>),
    Joined(Arc<Joined>),
}

/// Bytes to overwrite, in order and apart, and the length at which the file then ends.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Edits {
    pub writes: Vec<(u64, Vec<u8>)>,
    pub len: u64,
}

impl Content {
    pub fn new(origin: Origin, len: u64, sha256: Digest) -> Self {
        let writes = Vec::new();
        Self { sha256, origin, edits: Edits { writes, len } }
    }

    pub fn of_bytes(bytes: &[u8]) -> Self {
        let origin = Origin::Memory(bytes.into());
        Self::new(origin, bytes.len() as u64, Digest::of(bytes))
    }

    pub fn of_file(path: &Path) -> io::Result<Self> {
        let origin = Origin::File { path: path.into(), offset: 0 };
        let len = fs_err::metadata(path)?.len();
        Ok(Self::new(origin, len, Digest::of_file(path)?))
    }

    pub fn of_joined(joined: Joined) -> io::Result<Self> {
        let (len, sha256) = (joined.size(), Digest::of_reader(joined.open()?)?);
        Ok(Self::new(Origin::Joined(Arc::new(joined)), len, sha256))
    }

    pub fn size(&self) -> u64 {
        self.edits.len
    }

    /// The same source, seen through `edits`.
    pub fn edited(&self, edits: Edits) -> io::Result<Self> {
        let edited = Self { edits, ..self.clone() };
        let sha256 = Digest::of_reader(edited.open()?)?;
        Ok(Self { sha256, ..edited })
    }

    pub fn open(&self) -> io::Result<ContentReader<'_>> {
        let (inner, start): (Box<dyn ReadSeek>, u64) = match &self.origin {
            Origin::File { path, offset } => (Box::new(fs_err::File::open(&**path)?), *offset),
            Origin::Memory(bytes) => (Box::new(io::Cursor::new(bytes)), 0),
            Origin::Joined(joined) => (Box::new(joined.open()?), 0),
        };
        let mut reader = ContentReader { inner, start, position: 0, edits: &self.edits };
        reader.rewind()?;
        Ok(reader)
    }

    /// All the bytes, checked against their hash.
    pub fn to_vec(&self) -> Result<Vec<u8>, Error> {
        let bytes = self.read_range(0, self.size())?;
        self.compare(Digest::of(&bytes)).map(|()| bytes)
    }

    pub fn starts_with(&self, start: &[u8]) -> io::Result<bool> {
        Ok(self.read_range(0, self.size().min(start.len() as u64))? == start)
    }

    pub fn read_range(&self, offset: u64, len: u64) -> io::Result<Vec<u8>> {
        let mut reader = self.open()?;
        reader.seek(SeekFrom::Start(offset))?;
        let mut bytes = vec![0; len as usize];
        reader.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Fails if the source no longer has the bytes that were hashed.
    pub fn check(&self) -> Result<(), Error> {
        self.compare(Digest::of_reader(self.open()?)?)
    }

    fn compare(&self, found: Digest) -> Result<(), Error> {
        match &self.origin {
            Origin::File { path, .. } if found != self.sha256 => {
                Err(Error::SourceChanged(path.to_path_buf()))
            }
            _ => Ok(()),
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

pub struct ContentReader<'a> {
    inner: Box<dyn ReadSeek + 'a>,
    start: u64,
    position: u64,
    edits: &'a Edits,
}

impl Read for ContentReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = self.edits.len.saturating_sub(self.position);
        let wanted = left.min(buffer.len() as u64) as usize;
        let count = self.inner.read(&mut buffer[..wanted])?;
        let window = self.position..self.position + count as u64;
        for (offset, bytes) in &self.edits.writes {
            let end = offset + bytes.len() as u64;
            for at in window.start.max(*offset)..window.end.min(end) {
                buffer[(at - window.start) as usize] = bytes[(at - offset) as usize];
            }
        }
        self.position = window.end;
        Ok(count)
    }
}

impl Seek for ContentReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
            SeekFrom::End(delta) => self.edits.len.checked_add_signed(delta),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        let absolute = self.start.saturating_add(self.position);
        self.inner.seek(SeekFrom::Start(absolute))?;
        Ok(self.position)
    }
}
