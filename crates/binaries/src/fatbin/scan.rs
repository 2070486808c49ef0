//! Finding the containers in an ELF or PE file.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use boincpack_support::files::ReadSeek;
use object::read::{ReadCache, ReadRef};
use object::{Object, ObjectSection, SectionKind};

use super::entry::{SHORTEST_HEADER, number};
use super::{CONTAINER_HEADER, CONTAINER_START, CodeEntry, Container, frame};

/// PE cuts section names at eight characters.
const STANDARD_SECTIONS: [&str; 4] = [".nv_fatbin", "__nv_relfatbin", ".nv_fatb", "__nv_rel"];

/// In a file with no standard section, a smaller one is not searched.
const SMALLEST_SEARCHED: u64 = 16 << 10;

/// A part of a file that may hold GPU code.
#[derive(Clone)]
pub struct Section {
    /// Its name.
    pub name: String,
    /// Its bytes in the file.
    pub range: Range<u64>,
    is_standard: bool,
}

/// The containers of an ELF or PE file, in order. Any other file has none.
pub fn read(file: impl Read + Seek) -> io::Result<Vec<Container>> {
    let cache = ReadCache::new(file);
    let sections = object::File::parse(&cache).map_or(Vec::new(), |object| sections(&object));
    read_sections(cache.into_inner(), &sections)
}

/// The sections to search, in order.
pub(crate) fn sections<'a, R: ReadRef<'a>>(object: &object::File<'a, R>) -> Vec<Section> {
    let searched = object.sections().filter_map(|section| {
        let is_standard = section.name().is_ok_and(|name| STANDARD_SECTIONS.contains(&name));
        let is_data = matches!(section.kind(), SectionKind::Data | SectionKind::ReadOnlyData);
        let (start, len) = section.file_range().filter(|_| is_standard || is_data)?;
        Some(Section {
            name: section.name().unwrap_or_default().to_owned(),
            range: start..start.saturating_add(len),
            is_standard,
        })
    });
    let mut sections = Vec::from_iter(searched);
    if !sections.iter().any(|section| section.is_standard) {
        sections.retain(|section| section.range.end - section.range.start >= SMALLEST_SEARCHED);
    }
    sections.sort_by_key(|section| section.range.start);
    sections
}

pub(crate) fn read_sections(
    file: impl Read + Seek,
    sections: &[Section],
) -> io::Result<Vec<Container>> {
    let mut file = BufReader::with_capacity(512, file);
    let file_len = file.seek(SeekFrom::End(0))?;
    let mut containers = Vec::new();
    let mut position = 0;
    // Elsewhere a container is likely to be data of another kind, such as a compiler's template.
    let has_containers = sections.iter().any(|section| section.is_standard);
    for Section { range, is_standard, .. } in sections {
        let end = range.end.min(file_len);
        position = range.start.max(position);
        while position.saturating_add(CONTAINER_HEADER) <= end {
            let found = match read_at(&mut file, position)? {
                frame::MAGIC if !is_standard => frame::at(&mut file, position..end)?,
                _ if !has_containers => None,
                _ => container_at(&mut file, position..end, !is_standard)?
                    .map(|found| (found.range.end, Some(found))),
            };
            match found {
                Some((after, container)) => {
                    position = after;
                    containers.extend(container);
                }
                None => position = next_start(&mut file, position + 1..end)?,
            }
        }
    }
    Ok(containers)
}

/// Where the next container or frame may start, or else the end of `range`.
fn next_start(file: &mut dyn ReadSeek, range: Range<u64>) -> io::Result<u64> {
    let mut position = range.start;
    let mut window = Vec::new();
    let mut len = 256;
    while range.end.saturating_sub(position) >= CONTAINER_HEADER {
        window.resize(len.min(range.end - position) as usize, 0);
        file.seek(SeekFrom::Start(position))?;
        file.read_exact(&mut window)?;
        let starts =
            [&CONTAINER_START[..], &frame::MAGIC].map(|start| memchr::memmem::find(&window, start));
        if let Some(offset) = starts.into_iter().flatten().min() {
            return Ok(position + offset as u64);
        }
        position += (window.len() - CONTAINER_START.len() + 1) as u64;
        len = (4 * len).min(1 << 18);
    }
    Ok(range.end)
}

/// The container that starts at `room.start`, if one does and it fits in `room`.
fn container_at(
    file: &mut BufReader<impl Read + Seek>,
    room: Range<u64>,
    is_embedded: bool,
) -> io::Result<Option<Container>> {
    let header: [u8; CONTAINER_HEADER as usize] = read_at(file, room.start)?;
    let len = number(&header[8..]).saturating_add(CONTAINER_HEADER);
    if header[..8] != CONTAINER_START || len > room.end - room.start {
        return Ok(None);
    }
    let range = room.start..room.start + len;
    let mut entries = Vec::new();
    let mut position = range.start + CONTAINER_HEADER;
    while range.end - position >= SHORTEST_HEADER as u64 {
        let Some(entry) = CodeEntry::parse(&read_at(file, position)?, position..range.end) else {
            break;
        };
        position = entry.range.end;
        entries.push(entry);
    }
    let is_filled = position == range.end;
    // Among other data, the first bytes alone may be chance, or a template for a header.
    if is_embedded && (!is_filled || entries.is_empty()) {
        return Ok(None);
    }
    let is_understood = is_filled && entries.iter().all(|entry| entry.is_understood);
    Ok(Some(Container { range, entries, is_understood, is_embedded, bare: None }))
}

fn read_at<const N: usize>(
    file: &mut BufReader<impl Read + Seek>,
    offset: u64,
) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    let here = file.stream_position()?;
    file.seek_relative(offset.wrapping_sub(here) as i64)?;
    file.read_exact(&mut bytes).map(|()| bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::{fat_binary, library_with_data};

    #[test]
    fn data_holds_a_container_only_where_entries_fill_it() {
        let whole = fat_binary(&["sm_100a"], 40);
        let mut broken = whole.clone();
        broken[8] += 8;
        let data = [&b"abc"[..], &fat_binary(&[], 0), &broken, &[0; 13], &whole].concat();
        let file = library_with_data(&fat_binary(&["sm_60"], 8), &data);
        let found = read(io::Cursor::new(&file)).unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(|c| c.is_embedded)), [false, true]);
        assert_eq!(found[1].range, (file.len() - whole.len()) as u64..file.len() as u64);
    }

    #[test]
    fn no_damaged_byte_gives_a_range_outside_the_file() {
        let container = fat_binary(&["sm_60", "compute_60"], 8);
        let file = library_with_data(&container, &container);
        for (place, value) in (0..file.len()).flat_map(|place| [(place, 0), (place, 0xff)]) {
            let mut damaged = file.clone();
            damaged[place] = value;
            for container in read(io::Cursor::new(damaged)).unwrap() {
                assert!(container.range.end <= file.len() as u64);
                assert!(
                    container.entries.iter().all(|entry| entry.range.end <= container.range.end)
                );
            }
        }
    }
}
