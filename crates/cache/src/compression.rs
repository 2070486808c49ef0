//! Reading compressed streams, whose first bytes tell their kind.

use std::io::{self, BufRead, Read};

/// What `stream` expands to, or `None` if it is not gzip, bzip2, xz or zstd.
pub fn decompressed<'a>(mut stream: impl BufRead + 'a) -> io::Result<Option<Box<dyn Read + 'a>>> {
    Ok(Some(match *stream.fill_buf()? {
        [b'B', b'Z', b'h', ..] => Box::new(bzip2::bufread::MultiBzDecoder::new(stream)),
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(stream)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Box::new(xz2::bufread::XzDecoder::new_multi_decoder(stream))
        }
        // zstd's frames, and the frames that it skips.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            let mut decoder = zstd::Decoder::with_buffer(stream)?;
            decoder.window_log_max(31)?;
            Box::new(decoder)
        }
        _ => return Ok(None),
    }))
}
