//! One entry of a container: its header, and the cards that can run it.

use std::fmt;
use std::ops::Range;

/// The part of a header that every entry has.
pub(super) const SHORTEST_HEADER: usize = 48;
const KNOWN_VERSION: u64 = 0x101;

/// The values of an entry's kind.
pub(crate) mod kind {
    pub const PTX: u64 = 1;
    pub const CUBIN: u64 = 2;
    pub const LTO_IR: u64 = 8;
}

/// The bits of an entry's flags. One that is not here may narrow which cards the entry suits.
pub(crate) mod flag {
    pub const ADDRESSES_64: u64 = 0x1;
    pub const DEBUG: u64 = 0x2;
    /// Linux, macOS or Windows.
    pub const HOST_SYSTEM: u64 = 0x70;
    pub const LZ4: u64 = 0x2000;
    pub const ZSTD: u64 = 0x8000;
    pub const LTO_IR: u64 = 0x1_0000;
    pub const EXACT: u64 = 0x10_0000;
    pub const FAMILY: u64 = 0x20_0000;
    /// On cubins for 10.0 and later.
    pub const NEWER_CUBIN: u64 = 0x100_0000;

    pub const KNOWN: u64 =
        ADDRESSES_64 | DEBUG | HOST_SYSTEM | LZ4 | ZSTD | LTO_IR | EXACT | FAMILY | NEWER_CUBIN;
}

/// A compute capability as the compiler writes it: 8.6 is 86, and 12.0 is 120.
pub type Architecture = u32;

/// The 8 of 8.6.
pub(crate) fn generation(architecture: Architecture) -> u32 {
    architecture / 10
}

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
    /// The compiler's own form of the code, which a linker can finish on the host.
    LtoIr,
    /// A kind that is new to us.
    Unknown,
}

/// How far beyond its own architecture an entry reaches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    /// Machine code runs on the later cards of its generation, and other code on all later cards.
    General,
    /// As `sm_100f`: any code runs only on the later cards of its generation.
    Family,
    /// As `sm_90a`: it runs on that architecture alone.
    Exact,
}

/// One set of kernels, compiled for one architecture.
#[derive(Clone, Debug, PartialEq)]
pub struct CodeEntry {
    /// Its header and payload, in the file.
    pub range: Range<u64>,
    /// Where its payload starts in the file.
    pub payload_start: u64,
    /// Its kind.
    pub code: Code,
    /// The architecture that it was compiled for.
    pub architecture: Architecture,
    /// Which other architectures it serves.
    pub scope: Scope,
    /// Whether its payload is compressed with zstd, which older drivers cannot read.
    pub is_zstd: bool,
    /// False if its kind, version or flags are new to us.
    pub is_understood: bool,
}

impl CodeEntry {
    /// The entry that has this header and starts at `room.start`, if it fits in `room`.
    pub(super) fn parse(header: &[u8; SHORTEST_HEADER], room: Range<u64>) -> Option<Self> {
        let field = |range: Range<usize>| number(&header[range]);
        let version = field(2..4);
        let header_len = field(4..8);
        let payload_len = field(8..16);
        let ptx_minor = field(24..26) as u16;
        let ptx_major = field(26..28) as u16;
        let architecture = field(28..32) as u32;
        let flags = field(40..48);
        let len = header_len.saturating_add(payload_len);
        if header_len < SHORTEST_HEADER as u64 || len > room.end - room.start {
            return None;
        }
        let code = match field(0..2) {
            kind::PTX => Code::Ptx { version: (ptx_major, ptx_minor) },
            kind::CUBIN => Code::Cubin,
            kind::LTO_IR => Code::LtoIr,
            _ => Code::Unknown,
        };
        let scope = match flags & (flag::EXACT | flag::FAMILY) {
            0 => Some(Scope::General),
            flag::FAMILY => Some(Scope::Family),
            flag::EXACT => Some(Scope::Exact),
            _ => None,
        };
        let has_known_flags = flags & !flag::KNOWN == 0 && scope.is_some();
        Some(Self {
            range: room.start..room.start + len,
            payload_start: room.start + header_len,
            code,
            architecture,
            scope: scope.unwrap_or(Scope::General),
            is_zstd: flags & flag::ZSTD != 0,
            is_understood: code != Code::Unknown && version == KNOWN_VERSION && has_known_flags,
        })
    }

    /// Its length in bytes, with its header.
    pub fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    /// Whether it is a cubin that is too small to hold a kernel. `bytes` are the entry's own.
    pub fn is_empty_cubin(&self, bytes: &[u8]) -> bool {
        /// The cubin of a kernel that stores one number has about 3 kB.
        const LARGEST_EMPTY: u64 = 2048;
        let field = |range: Range<usize>| bytes.get(range).map_or(0, number);
        let payload =
            bytes.get((self.payload_start - self.range.start) as usize..).unwrap_or_default();
        let flags = field(40..48);
        let size_when_expanded = field(56..64);
        let cubin_size = match flags & (flag::LZ4 | flag::ZSTD) {
            0 if payload.starts_with(b"\x7fELF") => payload.len() as u64,
            0 => return false,
            _ => size_when_expanded,
        };
        self.code == Code::Cubin && (1..=LARGEST_EMPTY).contains(&cubin_size)
    }

    /// Whether `card` can run it, as it is or once it is compiled.
    pub fn runs_on(&self, card: Architecture) -> bool {
        let is_same_generation = generation(self.architecture) == generation(card);
        match (self.code, self.scope) {
            _ if self.architecture > card => false,
            (Code::Unknown, _) => false,
            (_, Scope::Exact) => self.architecture == card,
            (Code::Cubin, _) | (_, Scope::Family) => is_same_generation,
            (Code::Ptx { .. } | Code::LtoIr, Scope::General) => true,
        }
    }

    /// Whether `card` can run it as it is.
    pub fn is_machine_code_for(&self, card: Architecture) -> bool {
        self.code == Code::Cubin && self.runs_on(card)
    }
}

/// As the compiler names it: `sm_90a`, `compute_120f`.
impl fmt::Display for CodeEntry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.code {
            Code::Cubin => "sm",
            Code::Ptx { .. } => "compute",
            Code::LtoIr => "lto",
            Code::Unknown => "unknown",
        };
        let suffix = match self.scope {
            Scope::General => "",
            Scope::Family => "f",
            Scope::Exact => "a",
        };
        write!(f, "{kind}_{}{suffix}", self.architecture)
    }
}

/// An entry with the usual header of 64 bytes.
pub(crate) fn entry_bytes(
    kind: u64,
    architecture: Architecture,
    flags: u64,
    payload: &[u8],
) -> Vec<u8> {
    const HEADER_LEN: usize = 64;
    const FOR_LINUX: u64 = 0x10;
    let (major, minor): (u16, u16) = if kind == kind::CUBIN { (1, 7) } else { (6, 4) };
    let mut entry = vec![0; HEADER_LEN];
    entry[0..2].copy_from_slice(&(kind as u16).to_le_bytes());
    entry[2..4].copy_from_slice(&(KNOWN_VERSION as u16).to_le_bytes());
    entry[4..8].copy_from_slice(&(HEADER_LEN as u32).to_le_bytes());
    entry[8..16].copy_from_slice(&(payload.len() as u64).to_le_bytes());
    entry[24..26].copy_from_slice(&minor.to_le_bytes());
    entry[26..28].copy_from_slice(&major.to_le_bytes());
    entry[28..32].copy_from_slice(&architecture.to_le_bytes());
    entry[40..48].copy_from_slice(&(flags | flag::ADDRESSES_64 | FOR_LINUX).to_le_bytes());
    entry.extend(payload);
    entry
}

pub(super) fn number(little_endian: &[u8]) -> u64 {
    little_endian.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cubin_is_empty_by_its_size_once_expanded() {
        let is_empty = |bytes: &[u8]| {
            let header = bytes[..SHORTEST_HEADER].try_into().unwrap();
            CodeEntry::parse(header, 0..bytes.len() as u64).unwrap().is_empty_cubin(bytes)
        };
        assert!(is_empty(&entry_bytes(kind::CUBIN, 52, 0, b"\x7fELF and little more")));
        for (expanded, expected) in [(900u64, true), (3440, false)] {
            let mut compressed = entry_bytes(kind::CUBIN, 86, flag::ZSTD, &[1; 400]);
            compressed[56..64].copy_from_slice(&expanded.to_le_bytes());
            assert_eq!(is_empty(&compressed), expected);
        }
    }
}
