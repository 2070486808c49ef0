//! A cubin that lies among a library's data as a bare zstd frame, with no container around it.
//!
//! The frame's layout is that of RFC 8878.

use std::io::{self, Read, SeekFrom};
use std::ops::Range;

use boincpack_support::files::ReadSeek;

use super::entry::number;
use super::{Architecture, Code, CodeEntry, Container, Scope};
use crate::layout::{LayoutPiece, read_range};

pub const MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
const ELF_HEADER: usize = 64;
const BLOCK_HEADER: u64 = 3;
const LARGEST_BLOCK: u64 = 128 << 10;
/// The kinds of block that hold plain bytes, and one byte to repeat.
const RAW: u64 = 0;
const REPEATED: u64 = 1;
/// A decoder takes no larger window by default.
const LARGEST_CUBIN: u64 = 128 << 20;

/// What a bare frame says of its cubin.
#[derive(Clone, Debug, PartialEq)]
pub struct BareFrame {
    /// The size that it decodes to.
    pub size: u64,
    elf_header: [u8; ELF_HEADER],
}

/// The frame that starts at `room.start`, if one does and it fits. Gives its end, and a container if it holds a cubin.
pub(super) fn at(
    file: &mut dyn ReadSeek,
    room: Range<u64>,
) -> io::Result<Option<(u64, Option<Container>)>> {
    const LONGEST_HEADER: u64 = 18;
    let header = read_range(file, &(room.start..room.end.min(room.start + LONGEST_HEADER)))?;
    let Ok(stated_size) = zstd::zstd_safe::get_frame_content_size(&header) else {
        return Ok(None);
    };
    let mut elf_header = [0; ELF_HEADER];
    file.seek(SeekFrom::Start(room.start))?;
    let mut decoder = zstd::Decoder::new(file.take(room.end - room.start))?.single_frame();
    if !header.starts_with(&MAGIC) || decoder.read_exact(&mut elf_header).is_err() {
        return Ok(None);
    }
    let Some(end) = end_of(file, header[MAGIC.len()], room.clone())? else {
        return Ok(None);
    };
    let range = room.start..end;
    let container = architecture_of(&elf_header).map(|architecture| {
        let bare = BareFrame { size: stated_size.unwrap_or(0), elf_header };
        let is_understood = architecture.is_some() && bare.filler(end - room.start).is_some();
        let entry = CodeEntry {
            range: range.clone(),
            payload_start: range.start,
            code: Code::Cubin,
            architecture: architecture.unwrap_or(0),
            // It may be for one architecture alone, but to keep it for more does no harm.
            scope: Scope::General,
            // The library expands it, and not the driver.
            is_zstd: false,
            is_understood,
        };
        Container {
            range,
            entries: vec![entry],
            is_understood,
            is_embedded: true,
            bare: Some(bare),
        }
    });
    Ok(Some((end, container)))
}

/// Follows the blocks' headers. `descriptor` is the byte that tells which fields the frame's own has.
fn end_of(file: &mut dyn ReadSeek, descriptor: u8, room: Range<u64>) -> io::Result<Option<u64>> {
    const SINGLE_SEGMENT: u8 = 0x20;
    const CHECKSUM: u8 = 0x04;
    let is_single = descriptor & SINGLE_SEGMENT != 0;
    let window_field = u64::from(!is_single);
    let dictionary_field = [0, 1, 2, 4][usize::from(descriptor & 3)];
    let size_field = [u64::from(is_single), 2, 4, 8][usize::from(descriptor >> 6)];
    let mut position =
        room.start + MAGIC.len() as u64 + 1 + window_field + dictionary_field + size_field;
    while position + BLOCK_HEADER <= room.end {
        let header = number(&read_range(file, &(position..position + BLOCK_HEADER))?);
        let is_last = header & 1 == 1;
        position += BLOCK_HEADER + if header >> 1 & 3 == REPEATED { 1 } else { header >> 3 };
        if is_last {
            let end = position + if descriptor & CHECKSUM != 0 { 4 } else { 0 };
            return Ok((end <= room.end).then_some(end));
        }
    }
    Ok(None)
}

/// `None` for anything but a cubin, and `Some(None)` for one whose version of the format is new to us.
fn architecture_of(header: &[u8; ELF_HEADER]) -> Option<Option<Architecture>> {
    const ABI_VERSION: usize = 8;
    const MACHINE: Range<usize> = 18..20;
    const CUDA: u64 = 190;
    const FLAGS: usize = 48;
    (header.starts_with(b"\x7fELF\x02\x01") && number(&header[MACHINE]) == CUDA).then(|| {
        match header[ABI_VERSION] {
            7 => Some(header[FLAGS].into()),
            8 => Some(header[FLAGS + 1].into()),
            _ => None,
        }
    })
}

impl BareFrame {
    /// A frame of `len` bytes that decodes to the same size: the cubin's header, and then zeros.
    /// Plain blocks of zeros give it its length, and repeated ones the rest of its size.
    pub fn filler(&self, len: u64) -> Option<Vec<LayoutPiece>> {
        /// One segment, whose size follows in four bytes.
        const DESCRIPTOR: u8 = 0xa0;
        let block = |kind: u64, size: u64, is_last: bool| {
            (size << 3 | kind << 1 | u64::from(is_last)).to_le_bytes()[..3].to_vec()
        };
        let size = u32::try_from(self.size).ok().filter(|_| self.size <= LARGEST_CUBIN)?;
        let start = [
            &MAGIC[..],
            &[DESCRIPTOR],
            &size.to_le_bytes(),
            &block(RAW, ELF_HEADER as u64, false),
            &self.elf_header,
        ]
        .concat();
        let repeated_blocks = self.size.div_ceil(LARGEST_BLOCK);
        let room = len.checked_sub(start.len() as u64 + repeated_blocks * (BLOCK_HEADER + 1))?;
        let raw_blocks = room.div_ceil(BLOCK_HEADER + LARGEST_BLOCK);
        let raw = room.checked_sub(raw_blocks * BLOCK_HEADER)?;
        let repeated = self
            .size
            .checked_sub(ELF_HEADER as u64 + raw)
            .filter(|rest| *rest >= repeated_blocks)?;
        let shares = |total: u64, count: u64| {
            (0..count).map(move |place| total / count + u64::from(place < total % count))
        };

        let mut pieces = vec![LayoutPiece::Literal(start)];
        for size in shares(raw, raw_blocks) {
            pieces
                .extend([LayoutPiece::Literal(block(RAW, size, false)), LayoutPiece::Zeros(size)]);
        }
        let ends = (1..).zip(shares(repeated, repeated_blocks));
        let ends = ends.flat_map(|(count, size)| {
            [block(REPEATED, size, count == repeated_blocks), vec![0]].concat()
        });
        pieces.push(LayoutPiece::Literal(ends.collect()));
        Some(pieces)
    }

    /// Whether the frame in `range` decodes to this one's size.
    pub fn is_size_of(&self, file: &mut dyn ReadSeek, range: &Range<u64>) -> io::Result<bool> {
        let decoded = zstd::bulk::decompress(&read_range(file, range)?, self.size as usize);
        Ok(decoded.is_ok_and(|cubin| cubin.len() as u64 == self.size))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::layout::applied;

    #[test]
    fn a_filler_of_any_length_is_one_frame_that_decodes_to_the_stated_size() {
        let lens = [83, 84, 200, 131_150, 131_190, 131_194, 131_195, 400_000];
        let mut made = 0;
        for (len, size) in lens
            .into_iter()
            .flat_map(|len| [100, 131_072, 131_073, 1_300_000].map(|size| (len, size)))
        {
            let Some(pieces) = (BareFrame { size, elf_header: [7; ELF_HEADER] }).filler(len) else {
                continue;
            };
            let frame = applied(&[], pieces);
            assert_eq!(zstd::zstd_safe::find_frame_compressed_size(&frame), Ok(len as usize));
            assert_eq!(
                (frame.len(), zstd::decode_all(&frame[..]).unwrap().len()),
                (len as usize, size as usize)
            );
            made += 1;
        }
        assert!(made >= 10, "{made}");
    }
}
