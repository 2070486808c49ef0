//! Merging packages into one tree that the target's file system can hold.

use std::collections::btree_map::{BTreeMap, Entry};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use boincpack_pack::write::{Input, InputFile};
use boincpack_pack::{Os, TreePath};
use globset::GlobSet;

use crate::exclusions::{Exclusions, matcher};
use crate::package::{Owner, Package, tree_path};
use crate::recipe::Env;

#[derive(Clone, Debug)]
pub struct Node {
    pub owner: Arc<Owner>,
    pub input: Input,
}

#[derive(Default)]
pub struct Tree {
    pub nodes: BTreeMap<TreePath, Node>,
}

impl Tree {
    pub fn files(&self) -> impl Iterator<Item = (&TreePath, &Arc<Owner>, &InputFile)> {
        self.nodes.iter().filter_map(|(path, node)| match &node.input {
            Input::File(file) => Some((path, &node.owner, file)),
            _ => None,
        })
    }

    /// Whether there is a file, link or folder at `path`.
    pub fn has(&self, path: &str) -> bool {
        path.is_empty() || self.nodes.contains_key(path) || self.within(path).next().is_some()
    }

    fn within(&self, folder: &str) -> impl Iterator<Item = (&TreePath, &Node)> {
        use std::ops::Bound::{Excluded, Included};
        // `0` is the character after `/`.
        let (first, end) = (format!("{folder}/"), format!("{folder}0"));
        self.nodes.range::<str, _>((Included(first.as_str()), Excluded(end.as_str())))
    }
}

/// Decides which files ship, and whose when two packages claim a path.
pub(crate) struct Merger {
    os: Os,
    pub exclusions: Exclusions,
    /// Links that lead nowhere, other than to something excluded.
    pub dangling_links: Vec<(TreePath, String)>,
    excluded: HashSet<String>,
    prefer: Vec<(GlobSet, String)>,
    /// Every link, with the place in the tree that it leads to.
    links: HashMap<String, String>,
    /// On Windows, the one spelling of each name, by its lower-case form.
    spellings: HashMap<String, String>,
    tree: Tree,
}

impl Merger {
    pub fn new(env: &Env, os: Os) -> Result<Self> {
        let prefer =
            env.prefer.iter().map(|(paths, name)| Ok((matcher([&paths.0], os)?, name.clone())));
        Ok(Self {
            os,
            exclusions: Exclusions::new(env, os)?,
            prefer: prefer.collect::<Result<_>>()?,
            dangling_links: Vec::new(),
            excluded: HashSet::new(),
            links: HashMap::new(),
            spellings: HashMap::new(),
            tree: Tree::default(),
        })
    }

    pub fn merge(&mut self, packages: Vec<Package>) -> Result<Tree> {
        let mut claims = Vec::new();
        for package in packages {
            let owner = Arc::new(package.owner);
            for (path, input) in package.files {
                let size = if let Input::File(file) = &input { file.content.size() } else { 0 };
                if self.exclusions.take(path.as_str(), size) {
                    self.excluded
                        .extend(path.ancestors().chain([path.as_str()]).map(str::to_owned));
                } else {
                    claims.push((path, Node { owner: owner.clone(), input }));
                }
            }
        }
        // Capitals sort first, so `Lib` is the spelling that `lib` takes.
        claims.sort_by(|a, b| (&a.0, &a.1.owner).cmp(&(&b.0, &b.1.owner)));
        for (path, node) in &mut claims {
            if let Input::Symlink(target) = &mut node.input {
                let destination = path.resolve_link(target).ok_or_else(|| {
                    anyhow!(
                        "{path} in {} is a link to {target}, which hosts will not have; \
                     exclude it, or put the file itself there",
                        node.owner
                    )
                })?;
                *target = path.link_to(&destination);
                self.links.insert(path.to_string(), destination);
            }
        }
        for (path, node) in claims {
            self.claim(&path, node)?;
        }
        self.settle_links()?;
        self.check_folders()?;
        Ok(std::mem::take(&mut self.tree))
    }

    /// Follows links in every part of `path`. `None` if they go round in a circle.
    fn real_path(&self, path: &str) -> Option<String> {
        let mut path = path.to_owned();
        for _ in 0..40 {
            let mut ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
            match ends.find_map(|end| Some((end, self.links.get(&path[..end])?))) {
                Some((end, to)) => {
                    path = format!("{to}{}", &path[end..]).trim_start_matches('/').to_owned()
                }
                None => return Some(path),
            }
        }
        None
    }

    fn claim(&mut self, claimed: &TreePath, mut node: Node) -> Result<()> {
        let path = self
            .place(claimed)
            .map_err(|error| anyhow!("{error}, from {}; exclude it", node.owner))?;
        if let (Input::Symlink(target), Some(to)) =
            (&mut node.input, self.links.get(claimed.as_str()).cloned())
            && path != *claimed
        {
            *target = path.link_to(&to);
            self.links.insert(path.to_string(), to);
        }
        let mut held = match self.tree.nodes.entry(path) {
            Entry::Occupied(held) => held,
            Entry::Vacant(vacant) => {
                vacant.insert(node);
                return Ok(());
            }
        };
        let is_same = match (&held.get().input, &node.input) {
            (Input::File(first), Input::File(second)) => first.content == second.content,
            (first, second) => first == second,
        };
        let picked = self.prefer.iter().find(|(paths, _)| paths.is_match(claimed.as_str()));
        match picked.map(|(_, name)| name) {
            _ if is_same => {}
            Some(name) if node.owner.answers_to(name) => drop(held.insert(node)),
            Some(name) if held.get().owner.answers_to(name) => {}
            _ => {
                let (path, first, second) = (held.key(), &held.get().owner, &node.owner);
                let spelling =
                    if path == claimed { String::new() } else { format!(" (as {claimed})") };
                bail!(
                    "{first} and {second}{spelling} both own {path}, with different bytes. Exclude it, \
                     or pick one under [env] with prefer = {{ \"{claimed}\" = \"{}\" }}",
                    second.name
                );
            }
        }
        Ok(())
    }

    /// Where a claimed path really lies: behind any linked folder, and in the tree's spelling.
    fn place(&mut self, claimed: &TreePath) -> Result<TreePath> {
        let folder = self.real_path(claimed.parent().unwrap_or_default());
        let folder = folder.ok_or_else(|| anyhow!("{claimed} lies in a circle of links"))?;
        let mut path = String::new();
        for part in folder.split_terminator('/').chain([claimed.file_name()]) {
            path = if path.is_empty() { part.to_owned() } else { format!("{path}/{part}") };
            if self.os == Os::Windows {
                path = self.spellings.entry(path.to_lowercase()).or_insert(path).clone();
            }
        }
        let path = tree_path(path)?;
        if self.os == Os::Windows {
            path.check_for_windows().map_err(anyhow::Error::msg)?;
        }
        Ok(path)
    }

    /// Drops links that lead nowhere. On Windows, the others become copies.
    fn settle_links(&mut self) -> Result<()> {
        let links =
            self.tree.nodes.iter().filter(|(_, node)| matches!(node.input, Input::Symlink(_)));
        let mut pending: Vec<(TreePath, String)> =
            links.map(|(p, _)| (p.clone(), p.to_string())).collect();
        while let Some((path, link)) = pending.pop() {
            let real = self.real_path(&link);
            if !real
                .as_ref()
                .is_some_and(|real| self.tree.has(real) || self.excluded.contains(real))
            {
                self.dangling_links.push((path.clone(), self.links[&link].clone()));
            }
            let real = real.filter(|real| self.tree.has(real));
            if self.os == Os::Linux && real.is_some() {
                continue;
            }
            let (Some(Node { owner, .. }), Some(real)) = (self.tree.nodes.remove(&path), real)
            else {
                continue;
            };
            if real.is_empty()
                || link.starts_with(&format!("{real}/"))
                || path.ancestors().count() > 100
            {
                bail!(
                    "{path} in {owner} links to a folder that holds it, which Windows cannot have; exclude it"
                );
            }
            let originals = self
                .tree
                .nodes
                .get_key_value(real.as_str())
                .into_iter()
                .chain(self.tree.within(&real));
            let originals: Vec<_> =
                originals.map(|(from, node)| (from.clone(), node.input.clone())).collect();
            for (from, input) in originals {
                let to = tree_path(format!("{path}{}", &from.as_str()[real.len()..]))?;
                if matches!(input, Input::Symlink(_)) {
                    pending.push((to.clone(), from.to_string()));
                }
                self.tree.nodes.insert(to, Node { owner: owner.clone(), input });
            }
        }
        Ok(())
    }

    /// Keeps only the folder entries that are empty, and refuses a file where a folder must be.
    fn check_folders(&mut self) -> Result<()> {
        let mut implied = BTreeSet::new();
        for (path, node) in &self.tree.nodes {
            let Some((inner_path, inner)) = self.tree.within(path.as_str()).next() else {
                continue;
            };
            if node.input != Input::Folder {
                bail!(
                    "{path} is a file in {}, and {} needs it as a folder for {inner_path}; exclude one",
                    node.owner,
                    inner.owner
                );
            }
            implied.insert(path.clone());
        }
        self.tree.nodes.retain(|path, _| !implied.contains(path));
        Ok(())
    }
}
