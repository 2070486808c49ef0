//! The file list that each pack carries.

use serde::{Deserialize, Serialize};

use crate::relocate::Relocations;
use crate::{Digest, Filter, TreePath};

/// The largest blob, and so the most that a reader holds besides its window.
pub(crate) const MAX_BLOB: u64 = 8 << 20;
pub(crate) const MAX_WINDOW_LOG: u32 = 27;
pub(crate) const MAX_LISTING: u64 = 256 << 20;
pub(crate) const TAR_BLOCK: u64 = 512;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    pub format: u32,
    pub frames: Vec<Frame>,
    pub entries: Vec<Entry>,
}

impl Listing {
    /// The sum of its files' sizes before relocation.
    pub fn installed_size(&self) -> u64 {
        self.entries.iter().filter_map(Entry::file).map(File::size).fold(0, u64::saturating_add)
    }
}

/// A stretch of a pack's compressed bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Span {
    pub offset: u64,
    pub len: u64,
    pub sha256: Digest,
}

/// One zstd frame, which decodes to a tar member for each blob.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Frame {
    pub span: Span,
    pub window_log: u32,
    pub blobs: Vec<Blob>,
}

impl Frame {
    /// The most memory that decoding this frame takes.
    pub fn memory(&self) -> u64 {
        (1 << self.window_log) + MAX_BLOB
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Blob {
    /// The hash of the bytes once the filter is undone.
    pub id: Digest,
    pub len: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Filter>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub path: TreePath,
    pub is: Kind,
}

impl Entry {
    pub fn file(&self) -> Option<&File> {
        match &self.is {
            Kind::File(file) => Some(file),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    File(File),
    Symlink(String),
    Folder,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct File {
    /// 0o644 or 0o755.
    pub mode: u32,
    /// The hash of the extents in order: the installed file before relocation.
    pub sha256: Digest,
    pub extents: Vec<Extent>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relocations: Option<Relocations>,
}

impl File {
    pub fn size(&self) -> u64 {
        total_len(&self.extents)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Extent {
    /// A range of a blob, which may be in any pack of the same tree.
    Blob {
        id: Digest,
        offset: u64,
        len: u64,
    },
    Literal(#[serde(with = "hex")] Vec<u8>),
    /// Zeros that need no disk.
    Hole(u64),
}

impl Extent {
    pub fn size(&self) -> u64 {
        match self {
            Self::Blob { len, .. } | Self::Hole(len) => *len,
            Self::Literal(bytes) => bytes.len() as u64,
        }
    }

    pub(crate) fn slice(&self, start: u64, len: u64) -> Self {
        match self {
            Self::Blob { id, offset, .. } => Self::Blob { id: *id, offset: offset + start, len },
            Self::Literal(bytes) => Self::Literal(bytes[start as usize..][..len as usize].to_vec()),
            Self::Hole(_) => Self::Hole(len),
        }
    }
}

pub(crate) fn total_len(extents: &[Extent]) -> u64 {
    extents.iter().fold(0, |sum, extent| sum.saturating_add(extent.size()))
}

/// Puts literal bytes in the place of `len` bytes at each offset, and drops all from `end` on.
/// The replacements must be in order, apart and before `end`.
pub(crate) fn splice(
    extents: &[Extent],
    replacements: impl IntoIterator<Item = (u64, u64, Vec<u8>)>,
    end: u64,
) -> Vec<Extent> {
    let mut spliced = Vec::new();
    let mut remaining = extents;
    let mut extent_start = 0;
    let mut position = 0;
    for (offset, len, bytes) in replacements.into_iter().chain([(end, 0, Vec::new())]) {
        while let (Some(extent), true) = (remaining.first(), position < offset) {
            let extent_end = extent_start + extent.size();
            if position < extent_end {
                let kept = extent_end.min(offset) - position;
                spliced.push(extent.slice(position - extent_start, kept));
                position += kept;
            } else {
                remaining = &remaining[1..];
                extent_start = extent_end;
            }
        }
        if !bytes.is_empty() {
            spliced.push(Extent::Literal(bytes));
        }
        position = offset + len;
    }
    spliced
}
