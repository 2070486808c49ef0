//! What can stand at a path.

use std::collections::BTreeMap;
use std::ops::Range;

use boincpack_pack::relocate::Relocations;
use boincpack_pack::{Digest, Extent, TreePath};
use serde::Serialize;

use crate::{Content, Edit};

/// One package's or archive's items, before they are merged into a tree.
pub type Files = BTreeMap<TreePath, Item>;

/// What to put at a path.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[expect(clippy::large_enum_variant, reason = "nearly every entry is a file")]
pub enum Item {
    /// A plain file.
    File(TreeFile),
    /// A symbolic link, with its target.
    Symlink(String),
    /// A folder.
    Folder,
    /// Something that an earlier stage has left out, by the rule of this name.
    LeftOut {
        /// The rule.
        rule: &'static str,
        /// The bytes that it would have taken.
        size: u64,
    },
    /// Something that cannot ship, and why. It stops a release unless it is excluded.
    Unshippable(String),
}

impl Item {
    /// The bytes of a file, or of one that is left out.
    pub fn size(&self) -> u64 {
        match self {
            Self::File(file) => file.content.size(),
            Self::LeftOut { size, .. } => *size,
            _ => 0,
        }
    }

    /// Keeps it from shipping, by the rule of this name.
    pub fn leave_out(&mut self, rule: &'static str) {
        *self = Self::LeftOut { rule, size: self.size() };
    }
}

/// A file in a tree.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct TreeFile {
    /// The bytes that go into the pack.
    pub content: Content,
    /// Whether it has the execute bit.
    pub executable: bool,
    /// The places where it names its install folder.
    pub relocations: Option<Relocations>,
    /// An edit that the host makes as it unpacks, so that the pack holds the original.
    pub host_edits: Option<HostEdit>,
    /// The ranges that hold x86-64 instructions, in order.
    pub code: Vec<Range<u64>>,
    /// For a file whose bytes are other packs' loose files: where they are. Nothing is stored for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extents: Option<Vec<Extent>>,
}

impl TreeFile {
    /// A file that needs nothing done to it on a host.
    pub fn plain(content: Content, executable: bool) -> Self {
        Self {
            content,
            executable,
            relocations: None,
            host_edits: None,
            code: Vec::new(),
            extents: None,
        }
    }
}

/// An edit that is left to the host.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct HostEdit {
    /// Its one source is the file's content.
    pub edit: Edit,
    /// The hash of the result.
    pub sha256: Digest,
}
