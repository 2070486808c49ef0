//! Stripping an ELF file. Sections keep their numbers, as dynamic symbols refer to them.

use std::ops::Range;

use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::ReadRef;
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, U64, pod};

use crate::layout::{LayoutBuilder, LayoutPiece};

const DEBUG_NAMES: [&str; 5] = [".debug", ".zdebug", ".stab", ".gdb_index", ".gnu_debugdata"];
/// Where the file's header gives the offset of the section table.
const TABLE_OFFSET_FIELD: u64 = 0x28;
const ALIGNMENT: u64 = 8;

type Section = SectionHeader64<LE>;

pub fn layout<'a>(data: impl ReadRef<'a>) -> Option<Vec<LayoutPiece>> {
    let header = FileHeader64::<LE>::parse(data).ok()?;
    // An object file is linked by its symbols, and a cubin is loaded by them.
    let is_linked = [elf::ET_DYN, elf::ET_EXEC].contains(&header.e_type(LE));
    (is_linked && header.e_machine(LE) == elf::EM_X86_64).then_some(())?;
    let sections = header.section_headers(LE, data).ok()?;
    let goes = sections_that_go(header, data)?;
    goes.contains(&true).then_some(())?;

    let segments = header.program_headers(LE, data).ok()?;
    let headers = 0..header.e_phoff(LE).checked_add(size_of_val(segments) as u64)?;
    let in_segments = segments.iter().map(|segment| span(segment.file_range(LE)));
    let allocated = sections.iter().filter(|section| is_allocated(section)).map(range_of);
    let loaded = Vec::from_iter(in_segments.chain(allocated).chain([headers]));
    let loaded_end = loaded.iter().map(|range| range.end).max()?;
    let table_end = header.e_shoff(LE).checked_add(size_of_val(sections) as u64)?;
    let ends = sections.iter().map(|section| range_of(section).end);
    // A program may carry an archive behind its sections, and find it from the file's end.
    let known_end = ends.chain([loaded_end, table_end]).max()?;
    let trailer = data.len().ok()?.checked_sub(known_end)?;
    // `patchelf` ends a file with one zero.
    (trailer == 0 || trailer == 1 && data.read_bytes_at(known_end, 1).ok()? == [0]).then_some(())?;

    let mut table = Vec::new();
    let mut tail = Vec::new();
    let mut end = loaded_end;
    let mut holes = Vec::new();
    let mut append = |piece: LayoutPiece| {
        let start = end.next_multiple_of(ALIGNMENT);
        let padding = LayoutPiece::Zeros(start - end);
        end = start + piece.size();
        tail.extend([padding, piece]);
        start
    };
    for (section, goes) in sections.iter().zip(goes) {
        let (mut section, range) = (*section, range_of(section));
        if goes {
            table.extend([0; size_of::<Section>()]);
            holes.push(range);
            continue;
        }
        if range.end > loaded_end {
            section.sh_offset = U64::new(LE, append(LayoutPiece::Original(range)));
        }
        table.extend(pod::bytes_of(&section));
    }
    let table_offset = append(LayoutPiece::Literal(table));

    // `patchelf` leaves loaded sections behind those that go, which then become holes.
    let kept = sections.iter().map(range_of).filter(|range| !holes.contains(range));
    let mut taken = Vec::from_iter(kept.chain(loaded));
    let mut layout = LayoutBuilder::default();
    layout.overwrite(TABLE_OFFSET_FIELD, &table_offset.to_le_bytes());
    holes.sort_by_key(|hole| hole.start);
    for hole in holes.into_iter().filter(|hole| !hole.is_empty() && hole.end <= loaded_end) {
        if taken.iter().all(|other| other.end <= hole.start || hole.end <= other.start) {
            layout.zero(hole.clone());
            taken.push(hole);
        }
    }
    layout.replace(loaded_end..loaded_end, tail);
    Some(layout.finish(loaded_end))
}

/// For each section, whether it serves only debuggers and linkers.
fn sections_that_go<'a>(header: &FileHeader64<LE>, data: impl ReadRef<'a>) -> Option<Vec<bool>> {
    let table = header.sections(LE, data).ok()?;
    let names_index = header.shstrndx(LE, data).ok()? as usize;
    let symbols = table.iter().enumerate().find(|(_, s)| s.sh_type(LE) == elf::SHT_SYMTAB);
    let goes = |(index, section): (usize, &Section)| {
        let name = table.section_name(LE, section).unwrap_or_default();
        let is_debug = DEBUG_NAMES.iter().any(|start| name.starts_with(start.as_bytes()));
        let is_of_symbols = symbols.is_some_and(|(symbols_index, symbols)| {
            let their_names = symbols.sh_link(LE);
            let own_link = section.sh_link(LE);
            [symbols_index, their_names as usize].contains(&index)
                || own_link as usize == symbols_index
        });
        (is_debug || is_of_symbols) && !is_allocated(section) && ![0, names_index].contains(&index)
    };
    Some(table.iter().enumerate().map(goes).collect())
}

fn is_allocated(section: &Section) -> bool {
    section.sh_flags(LE).contains(elf::SHF_ALLOC)
}

fn range_of(section: &Section) -> Range<u64> {
    section.file_range(LE).map_or(0..0, span)
}

fn span((start, len): (u64, u64)) -> Range<u64> {
    start..start.saturating_add(len)
}

#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn no_damaged_header_gives_a_piece_outside_the_file_and_a_trailer_stops_it() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("a.c"), "int answer(void) { return 42; }").unwrap();
        let mut compiler = Command::new("cc");
        compiler.args(["-g", "-shared", "a.c", "-o", "a.so"]).current_dir(&folder);
        assert!(compiler.status().unwrap().success());
        let file = std::fs::read(folder.path().join("a.so")).unwrap();
        assert!(
            layout(&file[..]).is_some()
                && layout(&[&file[..], &[0]].concat()[..]) == layout(&file[..])
        );
        assert!(layout(&[&file[..], b"an archive"].concat()[..]).is_none());

        let headers = (0..700).chain(file.len() - 2200..file.len());
        for (place, value) in headers.flat_map(|place| [(place, 0), (place, 0xff)]) {
            let mut damaged = file.clone();
            damaged[place] = value;
            if let Some(pieces) = layout(&damaged[..]) {
                crate::layout::applied(&damaged, pieces);
            }
        }
    }
}
