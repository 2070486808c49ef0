//! The file list that each pack carries.

use boincpack_target::Os;
use serde::{Deserialize, Serialize};

use crate::relocate::Relocations;
use crate::{Digest, Filter, TreePath};

/// The largest blob, and so the most that a reader holds besides its window.
pub const MAX_BLOB: u64 = 8 << 20;
pub(crate) const MAX_WINDOW_LOG: u32 = 27;
/// The largest listing that a reader takes.
pub const MAX_LISTING: u64 = 256 << 20;
/// Members of a tar archive are padded to a multiple of this.
pub const TAR_BLOCK: u64 = 512;

/// What one pack holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Listing {
    /// The version of the format.
    pub format: u32,
    /// Where its blobs are.
    pub frames: Vec<Frame>,
    /// Its files, links and empty folders.
    pub entries: Vec<Entry>,
}

impl Listing {
    /// A listing in the lowest format that holds it.
    pub fn new(frames: Vec<Frame>, entries: Vec<Entry>) -> Self {
        let mut blobs = frames.iter().flat_map(|frame| &frame.blobs);
        let has_newer_filter =
            blobs.any(|blob| !matches!(blob.filter, None | Some(Filter::X86 { .. })));
        Self { format: if has_newer_filter { 3 } else { 1 }, frames, entries }
    }

    /// The sum of its files' sizes before relocation.
    pub fn installed_size(&self) -> u64 {
        self.entries
            .iter()
            .filter_map(Entry::file)
            .map(ListedFile::size)
            .fold(0, u64::saturating_add)
    }
}

/// A stretch of a pack's compressed bytes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Span {
    /// Where it starts in the pack.
    pub offset: u64,
    /// Its length in bytes.
    pub len: u64,
    /// Its hash.
    pub sha256: Digest,
}

/// One zstd frame, which decodes to a tar member for each blob.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Frame {
    /// Its compressed bytes.
    pub span: Span,
    /// The base-2 logarithm of the window that decoding it needs.
    pub window_log: u32,
    /// Its blobs, in order.
    pub blobs: Vec<Blob>,
}

impl Frame {
    /// The most memory that decoding this frame takes.
    pub fn memory(&self) -> u64 {
        (1 << self.window_log) + MAX_BLOB
    }
}

/// A piece of a file, stored once.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Blob {
    /// The hash of the bytes once the filter is undone.
    pub id: Digest,
    /// Its length in bytes.
    pub len: u64,
    /// The rewrite that it is stored under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filter: Option<Filter>,
}

/// One path of a tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    /// The path.
    pub path: TreePath,
    /// What stands there.
    pub is: EntryKind,
}

impl Entry {
    /// The file, if it is one.
    pub fn file(&self) -> Option<&ListedFile> {
        match &self.is {
            EntryKind::File(file) => Some(file),
            _ => None,
        }
    }
}

/// What can stand at a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum EntryKind {
    /// A plain file.
    File(ListedFile),
    /// A symbolic link, with its target.
    Symlink(String),
    /// A folder with nothing in it.
    Folder,
}

/// How a file is put together on a host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListedFile {
    /// 0o644 or 0o755.
    pub mode: u32,
    /// The hash of the extents in order: the installed file before relocation.
    pub sha256: Digest,
    /// Its bytes, in order.
    pub extents: Vec<Extent>,
    /// The places where it names its install folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relocations: Option<Relocations>,
}

impl ListedFile {
    /// Its size before relocation.
    pub fn size(&self) -> u64 {
        total_len(&self.extents)
    }
}

/// A stretch of a file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Extent {
    /// A range of a blob, which may be in any pack of the same tree.
    Blob {
        /// The blob's hash.
        id: Digest,
        /// Where the range starts in the blob.
        offset: u64,
        /// Its length in bytes.
        len: u64,
    },
    /// Bytes that the listing itself holds.
    Literal(#[serde(with = "hex")] Vec<u8>),
    /// Zeros that need no disk.
    Hole(u64),
}

impl Extent {
    /// Its length in bytes.
    pub fn size(&self) -> u64 {
        match self {
            Self::Blob { len, .. } | Self::Hole(len) => *len,
            Self::Literal(bytes) => bytes.len() as u64,
        }
    }

    /// The `len` bytes from `start` on.
    pub fn slice(&self, start: u64, len: u64) -> Self {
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

/// The disk that a file of these extents takes on `os`: every block that is not all hole.
pub fn allocated_size(extents: &[Extent], os: Os) -> u64 {
    let is_hole = |extent: &Extent| matches!(extent, Extent::Hole(_));
    // NTFS gives a sparse file its space in larger steps.
    let block = if os == Os::Windows && extents.iter().any(is_hole) { 64 << 10 } else { 4 << 10 };
    let mut position = 0;
    let mut counted_up_to = 0;
    let mut size = 0;
    for extent in extents {
        let end = position + extent.size();
        if !is_hole(extent) {
            let first_block = (position / block * block).max(counted_up_to);
            counted_up_to = end.next_multiple_of(block);
            size += counted_up_to - first_block;
        }
        position = end;
    }
    size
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
