//! Whether a Linux library asks for an executable stack, which glibc 2.41 and later refuse to load.

use std::io;
use std::ops::Range;

use boincpack_support::files::ReadSeek;
use memchr::memmem;
use object::read::ReadRef;
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{LittleEndian, elf};

use crate::layout::{LayoutBuilder, LayoutPiece, read_range};

/// A library's request for an executable stack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ExecutableStack {
    /// It shows no need of one. A linker sets the flag for any assembly file that does not opt out.
    Needless {
        /// Where the stack's flags lie in the file.
        flags_offset: u64,
    },
    /// It builds code on the stack, as GCC does for a pointer to a nested C or Fortran function.
    Needed,
    /// It has no header for the stack, which then counts as executable.
    Unstated,
}

/// What the headers say. `None` for any file but an x86-64 library that asks for one.
pub(crate) fn requested<'a>(data: impl ReadRef<'a>) -> Option<ExecutableStack> {
    const FLAGS_IN_HEADER: u64 = 4;
    let header = elf::FileHeader64::<LittleEndian>::parse(data).ok()?;
    let endian = LittleEndian;
    let segments = header.program_headers(endian, data).ok()?;
    let dynamic = segments.iter().find_map(|segment| segment.dynamic(endian, data).ok()?)?;
    // Only a program has this, and it gets the stack that it asks for. A library may name a loader too.
    let is_program = dynamic.iter().any(|entry| entry.d_tag(endian) == elf::DT_DEBUG);
    if is_program
        || header.e_type(endian) != elf::ET_DYN
        || header.e_machine(endian) != elf::EM_X86_64
    {
        return None;
    }
    let Some(place) = segments.iter().position(|s| s.p_type(endian) == elf::PT_GNU_STACK) else {
        return Some(ExecutableStack::Unstated);
    };
    let offset = header.e_phoff(endian) + (place * size_of_val(&segments[place])) as u64;
    let needless = ExecutableStack::Needless { flags_offset: offset + FLAGS_IN_HEADER };
    segments[place].p_flags(endian).contains(elf::PF_X).then_some(needless)
}

/// Whether the machine code in `ranges` writes a trampoline. GCC's ends by loading `r10` and
/// jumping to `r11`, and the code that builds it holds both instructions as constants.
pub(crate) fn builds_trampoline(
    file: &mut dyn ReadSeek,
    ranges: &[Range<u64>],
) -> io::Result<bool> {
    const JUMP_TO_R11: [u8; 4] = [0x49, 0xff, 0xe3, 0x90];
    const LOAD_R10: [u8; 2] = [0x49, 0xba];
    const NEAR: usize = 256;
    const BLOCK: u64 = 1 << 20;
    for range in ranges {
        for start in range.clone().step_by(BLOCK as usize) {
            let code = read_range(file, &(start..range.end.min(start + BLOCK + 2 * NEAR as u64)))?;
            let mut surroundings = memmem::find_iter(&code, &JUMP_TO_R11)
                .map(|jump| &code[jump.saturating_sub(NEAR)..code.len().min(jump + NEAR)]);
            if surroundings.any(|near| memmem::find(near, &LOAD_R10).is_some()) {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// The file of `len` bytes with a stack that can be read and written, and not run.
pub fn layout_with_plain_stack(len: u64, flags_offset: u64) -> Vec<LayoutPiece> {
    let mut layout = LayoutBuilder::default();
    layout.overwrite(flags_offset, &(elf::PF_R | elf::PF_W).0.to_le_bytes());
    layout.finish(len)
}
