//! CUDA fat binaries: containers that hold one kernel set, compiled for several architectures.
//!
//! NVIDIA does not publish the layout. Tests compare what we read with what `cuobjdump` lists.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use boincpack_support::files::ReadSeek;
use object::read::{ReadCache, ReadRef};
use object::{Object, ObjectSection};

/// The magic number, version 1 and the header's length. The length of the entries follows.
pub(crate) const CONTAINER_START: [u8; 8] = [0x50, 0xed, 0x55, 0xba, 1, 0, 16, 0];
pub(crate) const CONTAINER_HEADER: u64 = 16;
const ENTRY_HEADER: usize = 48;
/// PE cuts section names at eight characters.
const SECTIONS: [&str; 4] = [".nv_fatbin", "__nv_relfatbin", ".nv_fatb", "__nv_rel"];
/// 64-bit, debug, the host's system, and LZ4 or zstd. Others may narrow which cards an entry suits.
const KNOWN_FLAGS: u64 = 0x1 | 0x2 | 0x70 | 0x2000 | 0x8000;

/// A compute capability as the compiler writes it: 8.6 is 86, and 12.0 is 120.
pub type Architecture = u32;

/// The kind of code in an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Code {
    /// Source that the driver compiles, with the version of its language.
    Ptx {
        /// The major and minor version of PTX.
        version: (u16, u16),
    },
    /// Machine code.
    Cubin,
    /// A kind that is new to us.
    Unknown,
}

/// One set of kernels, compiled for one architecture.
#[derive(Clone, Debug, PartialEq)]
pub struct CodeEntry {
    /// Its header and payload, in the file.
    pub range: Range<u64>,
    /// Its kind.
    pub code: Code,
    /// The architecture that it was compiled for.
    pub architecture: Architecture,
}

/// One set of kernels, with an entry for each architecture.
#[derive(Clone, Debug, PartialEq)]
pub struct Container {
    /// Its header and entries, in the file.
    pub range: Range<u64>,
    /// Its entries, in order.
    pub entries: Vec<CodeEntry>,
    /// False if an entry's kind, version or flags are new to us, or the entries do not fill it.
    pub is_understood: bool,
}

impl CodeEntry {
    /// Machine code runs on the cards of its own generation, from its own architecture on.
    pub fn is_machine_code_for(&self, card: Architecture) -> bool {
        self.code == Code::Cubin
            && self.architecture <= card
            && generation(self.architecture) == generation(card)
    }
}

/// The 8 of 8.6.
pub(crate) fn generation(architecture: Architecture) -> u32 {
    architecture / 10
}

/// The driver takes the greatest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Preference {
    Ptx(Architecture),
    MachineCode(Architecture),
}

impl Container {
    /// What a driver loads on `card`: the newest machine code of the card's generation that is
    /// not newer than the card, or else the newest such PTX.
    pub fn choice(&self, card: Architecture) -> impl Iterator<Item = &CodeEntry> {
        let rank = move |entry: &CodeEntry| match entry.code {
            _ if entry.architecture > card => None,
            Code::Cubin if entry.is_machine_code_for(card) => {
                Some(Preference::MachineCode(entry.architecture))
            }
            Code::Ptx { .. } => Some(Preference::Ptx(entry.architecture)),
            _ => None,
        };
        let best = self.entries.iter().filter_map(rank).max();
        self.entries.iter().filter(move |entry| best.is_some() && rank(entry) == best)
    }
}

/// The containers of an ELF or PE file, in order. Any other file has none.
pub fn read(file: impl Read + Seek) -> io::Result<Vec<Container>> {
    let cache = ReadCache::new(file);
    let sections = object::File::parse(&cache).map_or(Vec::new(), |object| sections(&object));
    read_sections(cache.into_inner(), sections)
}

/// The file ranges of the sections that hold containers, in order.
pub(crate) fn sections<'a, R: ReadRef<'a>>(object: &object::File<'a, R>) -> Vec<Range<u64>> {
    let mut sections: Vec<Range<u64>> = (object.sections())
        .filter(|section| section.name().is_ok_and(|name| SECTIONS.contains(&name)))
        .filter_map(|section| section.file_range())
        .map(|(start, len)| start..start.saturating_add(len))
        .collect();
    sections.sort_by_key(|section| section.start);
    sections
}

pub(crate) fn read_sections(
    file: impl Read + Seek,
    sections: Vec<Range<u64>>,
) -> io::Result<Vec<Container>> {
    let mut file = BufReader::with_capacity(512, file);
    let file_len = file.seek(SeekFrom::End(0))?;
    let (mut containers, mut position) = (Vec::new(), 0);
    for section in sections {
        let end = section.end.min(file_len);
        position = section.start.max(position);
        while position.saturating_add(CONTAINER_HEADER) <= end {
            let header: [u8; 16] = read_at(&mut file, position)?;
            let len = number(&header[8..]).saturating_add(CONTAINER_HEADER);
            if header[..8] == CONTAINER_START && len <= end - position {
                containers.push(read_container(&mut file, position..position + len)?);
                position += len;
            } else {
                position = next_start(&mut file, position + 1..end)?;
            }
        }
    }
    Ok(containers)
}

/// Where the next container may start, or else the end of `range`.
fn next_start(file: &mut dyn ReadSeek, range: Range<u64>) -> io::Result<u64> {
    let (mut position, mut window, mut len) = (range.start, Vec::new(), 256);
    while range.end.saturating_sub(position) >= CONTAINER_HEADER {
        window.resize(len.min(range.end - position) as usize, 0);
        file.seek(SeekFrom::Start(position))?;
        file.read_exact(&mut window)?;
        if let Some(offset) = memchr::memmem::find(&window, &CONTAINER_START) {
            return Ok(position + offset as u64);
        }
        position += (window.len() - CONTAINER_START.len() + 1) as u64;
        len = (4 * len).min(1 << 18);
    }
    Ok(range.end)
}

fn read_container(
    file: &mut BufReader<impl Read + Seek>,
    range: Range<u64>,
) -> io::Result<Container> {
    let (mut entries, mut is_understood) = (Vec::new(), true);
    let mut position = range.start + CONTAINER_HEADER;
    while range.end - position >= ENTRY_HEADER as u64 {
        let header = EntryHeader::parse(&read_at(file, position)?);
        let len = header.header_len.saturating_add(header.payload_len);
        if header.header_len < ENTRY_HEADER as u64 || len > range.end - position {
            break;
        }
        is_understood &= header.is_understood();
        let EntryHeader { code, architecture, .. } = header;
        entries.push(CodeEntry { range: position..position + len, code, architecture });
        position += len;
    }
    Ok(Container { is_understood: is_understood && position == range.end, range, entries })
}

/// The fields that we know at the start of an entry.
struct EntryHeader {
    code: Code,
    version: u64,
    header_len: u64,
    payload_len: u64,
    architecture: Architecture,
    flags: u64,
}

impl EntryHeader {
    fn parse(bytes: &[u8; ENTRY_HEADER]) -> Self {
        let field = |range: Range<usize>| number(&bytes[range]);
        let (ptx_minor, ptx_major) = (field(24..26) as u16, field(26..28) as u16);
        Self {
            code: match field(0..2) {
                1 => Code::Ptx { version: (ptx_major, ptx_minor) },
                2 => Code::Cubin,
                _ => Code::Unknown,
            },
            version: field(2..4),
            header_len: field(4..8),
            payload_len: field(8..16),
            architecture: field(28..32) as u32,
            flags: field(40..48),
        }
    }

    fn is_understood(&self) -> bool {
        const KNOWN_VERSION: u64 = 0x101;
        let unknown_flags = self.flags & !KNOWN_FLAGS;
        self.code != Code::Unknown && self.version == KNOWN_VERSION && unknown_flags == 0
    }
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

fn number(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::{fat_binary, library_of};

    #[test]
    fn a_card_gets_its_generations_newest_code_or_else_ptx() {
        let file =
            library_of(&fat_binary(&["sm_60", "sm_61", "sm_75", "compute_50", "compute_75"], 8));
        let [container] = &read(io::Cursor::new(file)).unwrap()[..] else { panic!() };
        let chosen =
            |card| container.choice(card).map(|e| (e.code == Code::Cubin, e.architecture)).next();
        assert!(container.is_understood);
        assert_eq!(
            [35, 52, 60, 62, 70, 75, 120].map(chosen),
            [
                None,
                Some((false, 50)),
                Some((true, 60)),
                Some((true, 61)),
                Some((false, 50)),
                Some((true, 75)),
                Some((false, 75))
            ]
        );
    }

    #[test]
    fn no_damaged_byte_gives_a_range_outside_the_file() {
        let file = library_of(&fat_binary(&["sm_60", "compute_60"], 8));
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
