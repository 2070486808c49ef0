//! The files in which frames and packs grow.

use std::io::{self, Read, Seek, Write};
use std::path::Path;

use boincpack_pack::{Digest, Span};

/// A file that is removed unless it has been renamed.
pub struct TemporaryFile {
    pub path: std::path::PathBuf,
}

impl TemporaryFile {
    pub fn new(folder: &Path) -> io::Result<Self> {
        let path = boincpack_support::files::scratch_beside(&folder.join("pack"));
        fs_err::File::create(&path)?;
        Ok(Self { path })
    }

    pub fn open(&self) -> io::Result<fs_err::File> {
        fs_err::OpenOptions::new().append(true).open(&self.path)
    }

    pub fn append(&mut self, mut frame: impl Read + Seek) -> io::Result<Span> {
        let sha256 = Digest::of_reader(&mut frame)?;
        frame.rewind()?;
        let offset = fs_err::metadata(&self.path)?.len();
        let mut output = io::BufWriter::with_capacity(1 << 20, self.open()?);
        let len = io::copy(&mut frame, &mut output)?;
        output.flush()?;
        Ok(Span { offset, len, sha256 })
    }
}

impl Drop for TemporaryFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
