//! All that later stages need to know of a program or library, from one reading.

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;

use boincpack_support::files::ReadSeek;
use object::read::{ReadCache, ReadRef};
use object::{Architecture, Object, ObjectSection, SectionKind};

use crate::cuda_patch::{self, HeaderPatch, PatchError};
use crate::fatbin::{self, Container, Section};
use crate::linking::{self, Linking};
use crate::stack::{self, ExecutableStack};

/// What an ELF or PE file needs and holds.
pub struct Binary {
    /// What it asks of the loader. `None` unless it is whole and for x86-64.
    pub linking: Option<Linking>,
    /// The file ranges of its x86-64 instructions, in order.
    pub code: Vec<Range<u64>>,
    /// Its GPU code.
    pub containers: Vec<Container>,
    /// The sections that were searched for that.
    pub searched: Vec<Section>,
    /// The CUDA DLL patch that it needs, if any, or why that cannot be made.
    pub dll_patch: Result<Option<HeaderPatch>, PatchError>,
    /// Its request for an executable stack, if it is a library that makes one.
    pub executable_stack: Option<ExecutableStack>,
}

impl Binary {
    /// `None` for any other kind of file.
    pub fn read(mut file: impl Read + Seek) -> io::Result<Option<Self>> {
        Self::read_dyn(&mut file)
    }

    /// Not generic, so that it is compiled here, with optimisation, and not in each caller.
    fn read_dyn(file: &mut dyn ReadSeek) -> io::Result<Option<Self>> {
        let len = file.seek(SeekFrom::End(0))?;
        let headers = ReadCache::new(file);
        let linking = linking::read(&headers);
        let dll_patch = cuda_patch::plan_headers(&headers, len);
        let (code, searched) = match object::File::parse(&headers) {
            Ok(object) => (x86_code_ranges(&object), fatbin::sections(&object)),
            Err(_) if linking.is_none() && matches!(dll_patch, Ok(None)) => return Ok(None),
            Err(_) => Default::default(),
        };
        let mut executable_stack = stack::requested(&headers);
        let mut file = headers.into_inner();
        if let Some(ExecutableStack::Needless { .. }) = executable_stack {
            // Without a sound section table, any byte may be code.
            let is_sound = !code.is_empty() && code.iter().all(|range| range.end <= len);
            let whole_file = 0..len;
            let may_be_code = if is_sound { &code[..] } else { std::slice::from_ref(&whole_file) };
            if stack::builds_trampoline(&mut file, may_be_code)? {
                executable_stack = Some(ExecutableStack::Needed);
            }
        }
        let containers = fatbin::read_sections(file, &searched)?;
        Ok(Some(Self { linking, code, containers, searched, dll_patch, executable_stack }))
    }
}

fn x86_code_ranges<'a, R: ReadRef<'a>>(object: &object::File<'a, R>) -> Vec<Range<u64>> {
    if object.architecture() != Architecture::X86_64 {
        return Vec::new();
    }
    let mut ranges: Vec<Range<u64>> = (object.sections())
        .filter(|section| section.kind() == SectionKind::Text)
        .filter_map(|section| section.file_range())
        .map(|(start, len)| start..start.saturating_add(len))
        .collect();
    ranges.sort_by_key(|range| range.start);
    ranges
}

#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn goblin_sees_the_same_needs_in_real_programs() {
        for path in [std::env::current_exe().unwrap(), "/bin/sh".into()] {
            let bytes = std::fs::read(path).unwrap();
            let theirs = goblin::elf::Elf::parse(&bytes).unwrap();
            let ours = Binary::read(io::Cursor::new(&bytes)).unwrap().unwrap().linking.unwrap();
            assert_eq!(ours.needed, theirs.libraries);
            assert_eq!(ours.interpreter.as_deref(), theirs.interpreter);
            assert_eq!(ours.runpath.join(":"), theirs.runpaths.join(":"));
        }
    }
}
