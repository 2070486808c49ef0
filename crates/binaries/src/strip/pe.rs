//! Stripping a PE file. Microsoft's linker keeps symbols in another file; MinGW's puts them last.

use object::read::ReadRef;
use object::read::pe::{ImageNtHeaders, PeFile64};
use object::{LittleEndian as LE, pe};

use crate::layout::{LayoutBuilder, LayoutPiece};

/// The offsets of fields, from the `PE` signature.
const SECTION_COUNT: u64 = 6;
const SYMBOL_TABLE: u64 = 12;
const IMAGE_SIZE: u64 = 80;
const CHECKSUM: u64 = 88;

pub fn layout<'a>(data: impl ReadRef<'a>) -> Option<Vec<LayoutPiece>> {
    let file = PeFile64::parse(data).ok()?;
    let headers = file.nt_headers();
    let sections = file.section_table();
    let symbols = u64::from(headers.file_header.pointer_to_symbol_table.get(LE));
    let symbol_count = u64::from(headers.file_header.number_of_symbols.get(LE));
    // The names follow the symbols, and start with their own length.
    let names = symbols + symbol_count * pe::IMAGE_SIZEOF_SYMBOL as u64;
    let names_len = u32::from_le_bytes(data.read_bytes_at(names, 4).ok()?.try_into().ok()?);
    // Anything behind them is a signature, or an archive that the program reads.
    (symbols > 0 && names + u64::from(names_len) == data.len().ok()?).then_some(())?;

    let strings = headers.symbols(data).ok()?.strings();
    let is_debug = |section: &&'a pe::ImageSectionHeader| {
        section.name(strings).is_ok_and(|name| name.starts_with(b".debug"))
    };
    let kept_count = sections.len() - sections.iter().rev().take_while(is_debug).count();
    let kept = || sections.iter().take(kept_count);
    // A long name is an offset into the names that go.
    kept().all(|section| !section.name.starts_with(b"/")).then_some(())?;
    let file_ends = kept().map(|section| {
        u64::from(section.pointer_to_raw_data.get(LE)) + u64::from(section.size_of_raw_data.get(LE))
    });
    let start = u64::from(file.dos_header().nt_headers_offset());
    let end = file_ends.max()?;
    (start + CHECKSUM + 4 <= end && end <= symbols).then_some(())?;
    let image_size = match sections.iter().nth(kept_count) {
        Some(first_to_go) => first_to_go.virtual_address.get(LE),
        None => headers.optional_header.size_of_image.get(LE),
    };

    let mut layout = LayoutBuilder::default();
    layout.overwrite(start + SECTION_COUNT, &(kept_count as u16).to_le_bytes());
    // The table's offset, and the count of its symbols.
    layout.overwrite(start + SYMBOL_TABLE, &[0; 8]);
    layout.overwrite(start + IMAGE_SIZE, &image_size.to_le_bytes());
    // Zero means that there is none. Only drivers need one.
    layout.overwrite(start + CHECKSUM, &[0; 4]);
    Some(layout.finish(end))
}
