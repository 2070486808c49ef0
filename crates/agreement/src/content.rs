//! A file to be judged, on disk or in an archive, and what kind it is.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use boincpack_support::files::scratch_beside;

use crate::archive::Archive;
use crate::array;

pub enum Content<'a> {
    File(&'a Path),
    Member(&'a mut Archive, usize),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Array,
    Binary,
}

/// A file or folder in the scratch folder, which goes when this is dropped.
pub struct Temporary(pub PathBuf);

impl Temporary {
    pub fn within(scratch: &Path) -> Self {
        Self(scratch_beside(&scratch.join("judged")))
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0).or_else(|_| std::fs::remove_dir_all(&self.0));
    }
}

/// The error for content that is at fault. Any error with a system's number is our own trouble.
pub fn bad(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

pub fn has_ending(name: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending))
}

impl Content<'_> {
    pub fn open(&mut self) -> io::Result<BufReader<Box<dyn Read + '_>>> {
        Ok(BufReader::new(match self {
            Self::File(path) => Box::new(File::open(path)?),
            Self::Member(archive, index) => archive.open(*index)?,
        }))
    }

    /// Its path, for what cannot work on a stream. A member is there while the other value lives.
    pub fn on_disk(&mut self, scratch: &Path) -> io::Result<(PathBuf, Option<Temporary>)> {
        if let Self::File(path) = self {
            return Ok((path.to_owned(), None));
        }
        let copy = Temporary::within(scratch);
        io::copy(&mut self.open()?, &mut File::create(&copy.0)?)?;
        Ok((copy.0.clone(), Some(copy)))
    }

    /// A copy under the last part of its `name`, which a script may go by.
    pub fn copy_named(&mut self, name: &str, scratch: &Path) -> io::Result<(PathBuf, Temporary)> {
        let folder = Temporary::within(scratch);
        std::fs::create_dir(&folder.0)?;
        let name = Path::new(name).file_name().filter(|name| name.len() <= 255);
        let path = folder.0.join(name.unwrap_or("file".as_ref()));
        io::copy(&mut self.open()?, &mut File::create(&path)?)?;
        Ok((path, folder))
    }

    /// Goes by the bytes. The `name` only tells what they must not be.
    pub fn kind(&mut self, name: &str) -> io::Result<Kind> {
        let mut reader = self.open()?;
        let mut start = Vec::new();
        reader.by_ref().take(array::MAGIC.len() as u64).read_to_end(&mut start)?;
        if start == array::MAGIC {
            return Ok(Kind::Array);
        }
        if has_ending(name, &[".npy"]) {
            return Err(bad("it is no NumPy array"));
        }
        let must_be_text = has_ending(name, &[".csv", ".tsv", ".json", ".txt"]);
        // Logs also have bells, backspaces and colours.
        let is_binary = |byte: &u8| match must_be_text {
            true => *byte == 0,
            false => matches!(byte, 0..=6 | 14..=26 | 28..=31),
        };
        let mut reader = start.as_slice().chain(reader);
        loop {
            let bytes = reader.fill_buf()?;
            match (bytes.len(), bytes.iter().any(is_binary)) {
                (0, _) => return Ok(Kind::Text),
                (_, true) if must_be_text => {
                    return Err(bad("it holds zero bytes, so it is no text in UTF-8"));
                }
                (_, true) => return Ok(Kind::Binary),
                (count, false) => reader.consume(count),
            }
        }
    }
}

/// Where two streams first differ.
pub fn first_other_byte(mut a: impl BufRead, mut b: impl BufRead) -> io::Result<Option<u64>> {
    let mut offset = 0;
    loop {
        let (left, right) = (a.fill_buf()?, b.fill_buf()?);
        if left.is_empty() && right.is_empty() {
            return Ok(None);
        }
        let same = left.iter().zip(right).take_while(|(left, right)| left == right).count();
        if same == 0 {
            return Ok(Some(offset));
        }
        a.consume(same);
        b.consume(same);
        offset += same as u64;
    }
}
