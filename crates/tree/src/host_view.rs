//! The trees of a platform, as a program on the host sees them.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use boincpack_model::Owner;
use boincpack_pack::{HostPath, Root};
use boincpack_target::Os;

use crate::{Item, Node, TreeFile, Trees};

/// Looks paths up as the host's system would, through links and, on Windows, in any case.
pub struct HostView<'a> {
    os: Os,
    nodes: BTreeMap<HostPath, &'a Node>,
    /// On Windows, each path by its lower-case form.
    spellings: HashMap<HostPath, HostPath>,
}

/// A file that a host will have.
#[derive(Clone, Copy)]
pub struct HostFile<'a> {
    /// Where it really lies, behind any links.
    pub path: &'a HostPath,
    /// The package that it comes from.
    pub owner: &'a Owner,
    /// Its bytes and mode.
    pub data: &'a TreeFile,
}

fn in_lower_case(path: &HostPath) -> HostPath {
    path.root.join(&path.inside.to_lowercase())
}

impl<'a> HostView<'a> {
    /// The view of a host that has installed these trees.
    pub fn new(trees: &'a Trees, os: Os) -> Self {
        let mut nodes = BTreeMap::new();
        // Data ships as it is, so no check or edit takes it for code.
        for (root, tree) in trees.iter().filter(|(root, _)| !root.is_data()) {
            nodes.extend(tree.nodes.iter().map(|(path, node)| (root.of_tree_path(path), node)));
        }
        let paths = nodes.keys().filter(|_| os.ignores_case());
        let spellings = paths.map(|path| (in_lower_case(path), path.clone())).collect();
        Self { os, nodes, spellings }
    }

    /// The path of every file, link and empty folder, in order.
    pub fn paths(&self) -> impl Iterator<Item = &HostPath> {
        self.nodes.keys()
    }

    /// Every file, in order.
    pub fn files(&self) -> impl Iterator<Item = HostFile<'_>> {
        self.nodes.iter().filter_map(|(path, node)| HostFile::of(path, node))
    }

    /// The file that opening `path` gives on a host.
    pub fn open(&self, path: &HostPath) -> Option<HostFile<'_>> {
        let mut path = self.real_path(path)?;
        if self.os.ignores_case() {
            path = self.spellings.get(&in_lower_case(&path))?.clone();
        }
        self.nodes.get_key_value(&path).and_then(|(path, node)| HostFile::of(path, node))
    }

    /// Like [`Self::open`], for a path as a recipe or a script writes it.
    pub fn open_written(&self, text: &str) -> Option<HostFile<'_>> {
        self.open(&HostPath::parse(text)?)
    }

    /// Follows links and `..`. `None` if that leads out of the trees.
    pub fn real_path(&self, path: &HostPath) -> Option<HostPath> {
        const MOST_LINKS: usize = 40;
        let mut real = Some(path.root.join("")).filter(|start| start.root != Root::Slot)?;
        let mut parts_to_go: Vec<&str> = path.inside.rsplit('/').collect();
        let mut links = 0;
        while let Some(part) = parts_to_go.pop() {
            real = match part {
                "" | "." => continue,
                ".." => real.parent()?,
                name => real.join(name),
            };
            if let Some(Item::Symlink(target)) = self.nodes.get(&real).map(|node| &node.item) {
                links += 1;
                real = real.parent().filter(|_| links <= MOST_LINKS)?;
                parts_to_go.extend(target.rsplit('/'));
            }
        }
        Some(real)
    }
}

impl<'a> HostFile<'a> {
    fn of(path: &'a HostPath, node: &'a Node) -> Option<Self> {
        match &node.item {
            Item::File(data) => Some(Self { path, owner: &node.owner, data }),
            _ => None,
        }
    }

    /// Its text, with `$ENV` wherever the host writes the install folder.
    pub fn text(&self) -> Result<String> {
        Ok(self.relocated(&String::from_utf8_lossy(&self.data.content.to_vec()?)))
    }

    /// Puts `$ENV` for this file's placeholder in some text that was read from it.
    pub fn relocated(&self, text: &str) -> String {
        let relocations = self.data.relocations.as_ref();
        relocations.map_or(text.to_owned(), |found| text.replace(&found.placeholder, "$ENV"))
    }
}
