//! Merging packages into one tree that the target's file system can hold.

use std::collections::btree_map::{BTreeMap, Entry};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use boincpack_pack::write::{Input, InputFile};
use boincpack_pack::{Os, TreePath};
use globset::GlobSet;

use crate::exclusions::{Exclusions, matcher};
use crate::links::{Astray, Links};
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
    /// Those that are excluded too, as others may lead through them.
    links: Links,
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
            links: Links::default(),
            spellings: HashMap::new(),
            tree: Tree::default(),
        })
    }

    pub fn merge(&mut self, packages: Vec<Package>) -> Result<Tree> {
        let everything = packages.iter().flat_map(|package| &package.files);
        self.links = Links::new(everything.filter_map(|(path, input)| match input {
            Input::Symlink(target) => Some((path, target.as_str())),
            _ => None,
        }));
        let mut claims = Vec::new();
        for package in packages {
            let owner = Arc::new(package.owner);
            for (path, input) in package.files {
                if self.leaves_out(&path, &input) {
                    self.excluded
                        .extend(path.ancestors().chain([path.as_str()]).map(str::to_owned));
                } else {
                    claims.push((path, Node { owner: owner.clone(), input }));
                }
            }
        }
        // Capitals sort first, so `Lib` is the spelling that `lib` takes.
        claims.sort_by(|a, b| (&a.0, &a.1.owner).cmp(&(&b.0, &b.1.owner)));
        for (path, node) in claims {
            self.claim(&path, node)?;
        }
        self.settle_links()?;
        self.check_folders()?;
        Ok(std::mem::take(&mut self.tree))
    }

    /// Counts it too, so that nothing goes without a word.
    fn leaves_out(&mut self, path: &TreePath, input: &Input) -> bool {
        match input {
            Input::LeftOut { rule, size } => {
                self.exclusions.count(rule, *size);
                true
            }
            _ => self.exclusions.take(path.as_str(), input.size()),
        }
    }

    fn claim(&mut self, claimed: &TreePath, mut node: Node) -> Result<()> {
        let owner = &node.owner;
        if let Input::Unshippable(fault) = &node.input {
            bail!(
                "{claimed} in {owner} {fault}, and cannot be shipped; exclude, rename or remove it"
            );
        }
        let path =
            self.place(claimed).map_err(|error| anyhow!("{error}, from {owner}; exclude it"))?;
        if let Input::Symlink(target) = &mut node.input {
            match self.links.destination(claimed, target) {
                Ok(destination) => *target = path.link_to(&destination),
                // It leads nowhere, and is dropped with the others that do.
                Err(Astray::Circle) => {}
                Err(Astray::Outside) => bail!(
                    "{claimed} in {owner} is a link to {target}, which hosts will not have; \
                     exclude it, or put the file itself there"
                ),
            }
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
        let folder = self.links.real_path(claimed.parent().unwrap_or_default());
        let folder =
            folder.map_err(|_| anyhow!("{claimed} lies behind a link that leads nowhere"))?;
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
        let shipped = self.tree.nodes.iter().filter_map(|(path, node)| match &node.input {
            Input::Symlink(target) => Some((path, target.as_str())),
            _ => None,
        });
        // What a host will follow, which may differ from what the builder would.
        let on_host = Links::new(shipped.clone());
        let mut pending: Vec<(TreePath, String)> =
            shipped.map(|(path, _)| (path.clone(), path.to_string())).collect();
        while let Some((path, link)) = pending.pop() {
            let real = on_host.real_path(&link).ok();
            if let Some(Input::Symlink(target)) = self.tree.nodes.get(&path).map(|node| &node.input)
                && !real.as_ref().is_some_and(|real| self.tree.has(real))
            {
                let is_left_out =
                    |place: &String| self.tree.has(place) || self.excluded.contains(place);
                match self.links.real_path(&link).is_ok_and(|place| is_left_out(&place)) {
                    true => self.exclusions.count("links to what is left out", 0),
                    false => {
                        let destination = path.resolve_link(target).unwrap_or(target.clone());
                        self.dangling_links.push((path.clone(), destination));
                    }
                }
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
