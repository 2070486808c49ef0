//! The patch for CUDA DLLs on Windows.
//!
//! NVIDIA's linker marks the GPU code section writable, so Windows charges its whole size to the
//! page file for every process that loads the DLL. Read-only and at a fixed address, it is shared.

use std::io::{self, BufReader, Read, Seek};
use std::mem::{offset_of, size_of};

use object::LittleEndian as LE;
use object::pe::{self, ImageOptionalHeader64, ImageSectionHeader};
use object::read::ReadCache;
use object::read::pe::{ImageNtHeaders, ImageOptionalHeader, optional_header_magic};

const GPU_CODE_SECTION: &[u8; 8] = b".nv_fatb";
const SECTION_WRITABLE: u32 = 0x8000_0000;
/// `DYNAMIC_BASE` and `HIGH_ENTROPY_VA`.
const RANDOM_ADDRESS: u16 = 0x0040 | 0x0020;

/// Bytes to overwrite, in order and all in the headers, and the file's new length.
#[derive(Clone, Debug, PartialEq)]
pub struct Patch {
    /// Each offset, and the bytes that go there.
    pub writes: Vec<(u64, Vec<u8>)>,
    /// The length at which the file then ends.
    pub len: u64,
}

/// A patch whose checksum is still to be worked out, which takes reading the whole file.
#[derive(Clone, Debug)]
pub struct HeaderPatch {
    patch: Patch,
    /// `None` if the file has no checksum.
    checksum_offset: Option<u64>,
}

/// Why a DLL that needs the patch cannot have it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PatchError {
    /// The file is shorter than its headers say.
    #[error("it holds GPU code but is cut short: its sections end at byte {end} of {len}")]
    Truncated {
        /// Where its sections end.
        end: u64,
        /// Its length.
        len: u64,
    },
    /// Its headers cannot be read.
    #[error("its PE headers are damaged: {0}")]
    Headers(#[from] object::Error),
}

/// Whether a name is that of a file that Windows loads.
pub fn is_candidate(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    ["dll", "pyd", "exe"].iter().any(|known| extension.eq_ignore_ascii_case(known))
}

/// The patch that `file` needs: none unless it is a PE file with a writable `.nv_fatb`.
pub(crate) fn plan_headers(
    file: &ReadCache<impl Read + Seek>,
    len: u64,
) -> Result<Option<HeaderPatch>, PatchError> {
    match optional_header_magic(file) {
        Ok(pe::IMAGE_NT_OPTIONAL_HDR64_MAGIC) => plan_for::<pe::ImageNtHeaders64>(file, len),
        Ok(pe::IMAGE_NT_OPTIONAL_HDR32_MAGIC) => plan_for::<pe::ImageNtHeaders32>(file, len),
        _ => Ok(None),
    }
}

impl HeaderPatch {
    /// Adds the new checksum. `file` is the original, from its start.
    pub fn with_checksum(self, mut file: impl Read) -> io::Result<Patch> {
        let mut patch = self.patch;
        if let Some(offset) = self.checksum_offset {
            // The sum is taken with its own field at zero.
            patch.writes.push((offset, vec![0; 4]));
            let checksum = checksum(&mut file, &patch)?;
            patch.writes.pop();
            patch.writes.push((offset, checksum.to_le_bytes().to_vec()));
        }
        patch.writes.sort();
        Ok(patch)
    }
}

fn plan_for<Headers: ImageNtHeaders>(
    file: &ReadCache<impl Read + Seek>,
    len: u64,
) -> Result<Option<HeaderPatch>, PatchError> {
    let start = u64::from(pe::ImageDosHeader::parse(file)?.nt_headers_offset());
    let mut table = start;
    let (headers, directories) = Headers::parse(file, &mut table)?;
    let sections = headers.sections(file, table)?;

    let mut writes = Vec::new();
    let mut sections_end = table + (sections.len() * size_of::<ImageSectionHeader>()) as u64;
    for (number, section) in sections.iter().enumerate() {
        let data = u64::from(section.pointer_to_raw_data.get(LE));
        sections_end = sections_end.max(data + u64::from(section.size_of_raw_data.get(LE)));
        let flags = section.characteristics.get(LE).0;
        if section.name == *GPU_CODE_SECTION && flags & SECTION_WRITABLE != 0 {
            let field = number * size_of::<ImageSectionHeader>()
                + offset_of!(ImageSectionHeader, characteristics);
            let read_only = flags & !SECTION_WRITABLE;
            writes.push((table + field as u64, read_only.to_le_bytes().to_vec()));
        }
    }
    if writes.is_empty() {
        return Ok(None);
    }
    if sections_end > len {
        let end = sections_end;
        return Err(PatchError::Truncated { end, len });
    }

    // These two fields are at the same offsets in 32-bit and 64-bit headers.
    let optional = start + offset_of!(pe::ImageNtHeaders64, optional_header) as u64;
    let flags_offset = optional + offset_of!(ImageOptionalHeader64, dll_characteristics) as u64;
    let checksum_offset = optional + offset_of!(ImageOptionalHeader64, check_sum) as u64;
    let flags = headers.optional_header().dll_characteristics().0 & !RANDOM_ADDRESS;
    writes.push((flags_offset, flags.to_le_bytes().to_vec()));

    let mut patch = Patch { writes, len };
    if let Some(signature) = directories.get(pe::IMAGE_DIRECTORY_ENTRY_SECURITY) {
        let entry_len = size_of::<pe::ImageDataDirectory>();
        let entry = size_of::<Headers>() + pe::IMAGE_DIRECTORY_ENTRY_SECURITY * entry_len;
        patch.writes.push((start + entry as u64, vec![0; entry_len]));
        // This one directory holds a file offset. Cut it off only if nothing follows it.
        let (offset, size) = signature.address_range();
        let (offset, end) = (u64::from(offset), u64::from(offset) + u64::from(size));
        if (sections_end..len).contains(&offset) && end.next_multiple_of(8) >= len {
            patch.len = offset;
        }
    }
    let has_checksum = headers.optional_header().check_sum() != 0;
    Ok(Some(HeaderPatch { patch, checksum_offset: has_checksum.then_some(checksum_offset) }))
}

/// The PE checksum of the patched file: a 16-bit sum with carries folded in, plus the length.
fn checksum(file: &mut dyn Read, patch: &Patch) -> io::Result<u32> {
    let ends = patch.writes.iter().map(|(at, new)| *at as usize + new.len());
    let mut head = vec![0; ends.max().unwrap_or(0)];
    file.read_exact(&mut head)?;
    for (offset, bytes) in &patch.writes {
        head[*offset as usize..][..bytes.len()].copy_from_slice(bytes);
    }
    let mut patched = BufReader::new(head.as_slice().chain(file).take(patch.len));
    let mut sum = 0u64;
    let mut block = Vec::new();
    while (&mut patched).take(1 << 20).read_to_end(&mut block)? > 0 {
        block.resize(block.len().next_multiple_of(2), 0);
        let words = block.as_chunks().0.iter();
        sum += words.map(|word| u64::from(u16::from_le_bytes(*word))).sum::<u64>();
        block.clear();
    }
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    Ok((sum as u32).wrapping_add(patch.len as u32))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sample::SampleDll;

    fn plan(file: &[u8]) -> Result<Option<Patch>, PatchError> {
        let headers = plan_headers(&ReadCache::new(io::Cursor::new(file)), file.len() as u64)?;
        Ok(headers.map(|patch| patch.with_checksum(file).unwrap()))
    }

    fn patched(bytes: &[u8]) -> Option<Vec<u8>> {
        let patch = plan(bytes).unwrap()?;
        let mut bytes = bytes[..patch.len as usize].to_vec();
        for (offset, new) in patch.writes {
            bytes[offset as usize..][..new.len()].copy_from_slice(&new);
        }
        Some(bytes)
    }

    const PATCHED: SampleDll =
        SampleDll { gpu_code_writable: false, random_address: false, signed: false, checksum: 0 };

    #[test]
    fn only_the_flags_and_signature_change_and_a_second_patch_finds_nothing() {
        let once = patched(&SampleDll::AS_NVIDIA_SHIPS.with_checksum(0).bytes()).unwrap();
        assert_eq!(once, PATCHED.bytes());
        assert_eq!(patched(&once), None);
    }

    #[test]
    fn a_checksum_that_was_set_is_redone() {
        let unsummed = PATCHED.bytes();
        let sum = unsummed.chunks(2).fold(0u32, |sum, word| {
            let sum = sum + u32::from(word[0]) + (u32::from(word[1]) << 8);
            (sum & 0xffff) + (sum >> 16)
        });
        let expected = PATCHED.with_checksum(sum + unsummed.len() as u32);
        assert_eq!(patched(&SampleDll::AS_NVIDIA_SHIPS.bytes()), Some(expected.bytes()));
    }

    #[test]
    fn data_after_the_signature_is_kept() {
        let mut bytes = SampleDll::AS_NVIDIA_SHIPS.bytes();
        bytes.extend(b"an appended archive");
        assert!(patched(&bytes).unwrap().ends_with(b"an appended archive"));
    }

    #[test]
    fn other_files_are_left_alone_and_cut_ones_are_errors() {
        assert_eq!(patched(b""), None);
        assert_eq!(patched(b"MZ, but only text"), None);
        let whole = SampleDll::AS_NVIDIA_SHIPS.bytes();
        let cut = plan(&whole[..1100]);
        assert!(matches!(cut, Err(PatchError::Truncated { len: 1100, .. })));
    }

    #[test]
    fn no_damaged_header_gives_a_patch_outside_the_file() {
        let whole = SampleDll::AS_NVIDIA_SHIPS.bytes();
        for (offset, value) in (0..512).flat_map(|at| [(at, 0), (at, 1), (at, 0xff)]) {
            let mut bytes = whole.clone();
            bytes[offset] = value;
            if let Ok(Some(patch)) = plan(&bytes) {
                let inside = |(at, new): &(u64, Vec<u8>)| at + new.len() as u64 <= patch.len;
                assert!(patch.len <= bytes.len() as u64 && patch.writes.iter().all(inside));
            }
        }
    }
}
