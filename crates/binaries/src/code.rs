//! Where a binary keeps its machine code.

use std::io::{Read, Seek};
use std::ops::Range;

use object::read::ReadCache;
use object::{Architecture, Object, ObjectSection, SectionKind};

/// The file ranges of x86-64 instructions, in order. Empty for any other kind of file.
pub fn x86_code_ranges(file: impl Read + Seek) -> Vec<Range<u64>> {
    let cache = ReadCache::new(file);
    let Ok(binary) = object::File::parse(&cache) else {
        return Vec::new();
    };
    if binary.architecture() != Architecture::X86_64 {
        return Vec::new();
    }
    let mut ranges: Vec<Range<u64>> = (binary.sections())
        .filter(|section| section.kind() == SectionKind::Text)
        .filter_map(|section| section.file_range())
        .map(|(start, len)| start..start.saturating_add(len))
        .collect();
    ranges.sort_by_key(|range| range.start);
    ranges
}
