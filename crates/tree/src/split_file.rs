//! A file of which each group of cards gets its own version.

use std::collections::BTreeMap;

use crate::{Item, TreeFile};

/// Some of a platform's groups of cards, which are numbered from 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupSet(u32);

impl GroupSet {
    /// Every group, however many there are.
    pub const ALL: Self = Self(u32::MAX);

    /// How many groups a set can hold.
    pub const MOST: usize = 32;

    /// This group alone.
    pub fn only(group: usize) -> Self {
        Self(1 << group)
    }

    /// Adds a group.
    pub fn insert(&mut self, group: usize) {
        self.0 |= Self::only(group).0;
    }

    /// Whether the group is among them.
    pub fn contains(self, group: usize) -> bool {
        self.0 & Self::only(group).0 != 0
    }
}

/// A file whose every byte is stored once, for the groups that need it, and whose holes are not.
/// A platform whose GPU code is not split has one group.
pub struct SplitFile {
    /// Its bytes, by the groups that need them.
    pub parts: BTreeMap<GroupSet, TreeFile>,
    /// The file that each group installs, which is put together from the parts.
    pub installed: Vec<Item>,
}
