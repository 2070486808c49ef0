//! All that a host installs into one folder.

use std::collections::BTreeMap;
use std::sync::Arc;

use boincpack_model::Owner;
use boincpack_pack::{Root, TreePath};

use crate::{Item, SplitFile, TreeFile};

/// What stands at one path of a tree.
#[derive(Clone, Debug)]
pub struct Node {
    /// The package that put it there.
    pub owner: Arc<Owner>,
    /// The file, link or folder.
    pub item: Item,
}

/// All that a host installs into one folder.
#[derive(Default)]
pub struct Tree {
    /// What stands at each path. A folder is listed only if it is empty.
    pub nodes: BTreeMap<TreePath, Node>,
    /// The files that ship split, in the place of their nodes.
    pub split_files: BTreeMap<TreePath, SplitFile>,
    /// For each large file of a set of data, the pieces that no file before it has.
    pub pieces: BTreeMap<TreePath, Vec<TreeFile>>,
}

/// All that a host installs for one platform, by name.
pub type Trees = BTreeMap<Root, Tree>;

impl Tree {
    /// Every plain file, in order.
    pub fn files(&self) -> impl Iterator<Item = (&TreePath, &Arc<Owner>, &TreeFile)> {
        self.nodes.iter().filter_map(|(path, node)| match &node.item {
            Item::File(file) => Some((path, &node.owner, file)),
            _ => None,
        })
    }

    /// Whether there is a file, link or folder at `path`.
    pub fn has(&self, path: &str) -> bool {
        path.is_empty() || self.nodes.contains_key(path) || self.within(path).next().is_some()
    }

    /// All that lies under `folder`, at any depth.
    pub fn within(&self, folder: &str) -> impl Iterator<Item = (&TreePath, &Node)> {
        use std::ops::Bound::{Excluded, Included};
        // `0` is the character after `/`.
        let first = format!("{folder}/");
        let end = format!("{folder}0");
        self.nodes.range::<str, _>((Included(first.as_str()), Excluded(end.as_str())))
    }
}
