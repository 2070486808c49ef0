//! Decoding a pack's frames.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use boincpack_support::files::attempt;
use zstd::zstd_safe::{DCtx, ResetDirective};

use crate::listing::TAR_BLOCK;
use crate::{Blob, Digest, Frame, PackError, Span};

type Decoder<'a> = zstd::Decoder<'a, BufReader<io::Take<File>>>;

/// zstd's window, kept from one frame to the next. The system takes longer to hand out fresh
/// memory than zstd takes to fill it.
#[derive(Default)]
pub struct Window(DCtx<'static>);

pub(crate) struct PackFile {
    pub path: PathBuf,
    pub name: String,
}

impl PackFile {
    pub fn read_frame<'a>(
        &'a self,
        frame: &'a Frame,
        window: Option<&'a mut Window>,
    ) -> Result<FrameReader<'a>, PackError> {
        if !self.has_checksum(&frame.span)? {
            self.check_hash(&frame.span)?;
        }
        Ok(FrameReader {
            name: &self.name,
            decoder: self.decode(&frame.span, frame.window_log, window)?,
            blobs: frame.blobs.iter(),
            buffer: Vec::new(),
            spare: Vec::new(),
            last_len: 0,
        })
    }

    fn open(&self, span: &Span) -> io::Result<io::Take<File>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(span.offset))?;
        Ok(file.take(span.len))
    }

    fn has_checksum(&self, span: &Span) -> io::Result<bool> {
        /// A frame's descriptor follows four bytes of magic number.
        const DESCRIPTOR: usize = 4;
        const CHECKSUM_BIT: u8 = 1 << 2;
        let mut start = Vec::new();
        attempt("read", &self.path, || {
            self.open(span)?.take(DESCRIPTOR as u64 + 1).read_to_end(&mut start)
        })?;
        Ok(start.get(DESCRIPTOR).is_some_and(|descriptor| descriptor & CHECKSUM_BIT != 0))
    }

    pub fn check_hash(&self, span: &Span) -> Result<(), PackError> {
        if attempt("read", &self.path, || Digest::of_reader(self.open(span)?))? != span.sha256 {
            let reason = format!("the {} bytes at {} have the wrong hash", span.len, span.offset);
            return Err(PackError::damaged(&self.name, reason));
        }
        Ok(())
    }

    pub fn decode<'a>(
        &self,
        span: &Span,
        window_log: u32,
        window: Option<&'a mut Window>,
    ) -> io::Result<Decoder<'a>> {
        let compressed = attempt("read", &self.path, || self.open(span))?;
        let compressed = BufReader::with_capacity(DCtx::in_size(), compressed);
        let mut decoder = match window {
            None => Decoder::with_buffer(compressed)?,
            Some(Window(context)) => {
                // zstd cannot fail to forget a frame.
                let _ = context.reset(ResetDirective::SessionOnly);
                Decoder::with_context(compressed, context)
            }
        };
        decoder.window_log_max(window_log.max(10))?;
        Ok(decoder.single_frame())
    }
}

/// Yields a frame's blobs in order, holding one at a time.
pub struct FrameReader<'a> {
    name: &'a str,
    decoder: Decoder<'a>,
    blobs: std::slice::Iter<'a, Blob>,
    /// The last tar member that was read.
    buffer: Vec<u8>,
    /// For undoing a filter.
    spare: Vec<u8>,
    last_len: usize,
}

impl<'a> FrameReader<'a> {
    /// The next blob and its bytes, or `None` at the frame's end.
    pub fn next_blob(&mut self) -> Result<Option<(&'a Blob, &[u8])>, PackError> {
        let failed = |error| PackError::of_decoding(self.name, error);
        let Some(blob) = self.blobs.next() else {
            // Reading past the end is what makes zstd compare its checksum.
            return match self.decoder.read(&mut [0]).map_err(failed)? {
                0 => Ok(None),
                _ => Err(PackError::damaged(self.name, "a frame is longer than listed")),
            };
        };
        let member_len = (TAR_BLOCK + blob.len.next_multiple_of(TAR_BLOCK)) as usize;
        if self.buffer.len() < member_len {
            let reserved = self.buffer.try_reserve_exact(member_len - self.buffer.len());
            reserved.map_err(|error| failed(error.into()))?;
            self.buffer.resize(member_len, 0);
        }
        let member = &mut self.buffer[..member_len];
        self.decoder.read_exact(member).map_err(failed)?;
        self.last_len = blob.len as usize;
        if let Some(filter) = blob.filter {
            filter.undo(&mut member[TAR_BLOCK as usize..][..self.last_len], &mut self.spare);
        }
        Ok(Some((blob, self.last_blob())))
    }

    /// The bytes that [`Self::next_blob`] last gave.
    pub(crate) fn last_blob(&self) -> &[u8] {
        &self.buffer[TAR_BLOCK as usize..][..self.last_len]
    }
}
