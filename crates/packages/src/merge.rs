//! Merging packages into one tree that the target's file system can hold.

use std::collections::btree_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use boincpack_model::Owner;
use boincpack_pack::TreePath;
use boincpack_recipe::{Env, matcher};
use boincpack_target::Os;
use boincpack_tree::{Item, Node, Tree, tree_path};
use globset::GlobSet;

use crate::exclusions::Exclusions;
use crate::links::{Astray, Links};
use crate::package::Package;

/// Copies of linked folders that go deeper than this are taken to go on for ever.
const DEEPEST_COPY: usize = 100;
/// Links to folders of links multiply. Their copies may make a tree this many times larger.
const MOST_GROWTH: usize = 100;

/// A link that is still to be kept, copied or dropped.
struct PendingLink {
    path: TreePath,
    /// The path of the link that it is a copy of, or else its own.
    link: String,
}

/// Decides which files ship, and whose when two packages claim a path.
pub struct Merger {
    os: Os,
    /// The rules for what does not ship.
    pub exclusions: Exclusions,
    /// Links that lead nowhere, other than to something excluded.
    pub dangling_links: Vec<(TreePath, String)>,
    /// The paths that are left out, with their folders and the links to them.
    pub excluded: HashSet<String>,
    prefer: Vec<(GlobSet, String)>,
    /// Those that are excluded too, as others may lead through them.
    links: Links,
    /// On Windows, the one spelling of each name, by its lower-case form.
    spellings: HashMap<String, String>,
    tree: Tree,
}

impl Merger {
    /// With the recipe's rules, for the file system of `os`.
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

    /// Fails if two packages claim a path and no rule settles it.
    pub fn merge(&mut self, packages: Vec<Package>) -> Result<Tree> {
        let everything = packages.iter().flat_map(|package| &package.files);
        self.links = Links::new(everything.filter_map(|(path, item)| match item {
            Item::Symlink(target) => Some((path, target.as_str())),
            _ => None,
        }));
        let mut claims = Vec::new();
        for package in packages {
            let owner = Arc::new(package.owner);
            for (path, item) in package.files {
                if self.leaves_out(&path, &item) {
                    self.excluded
                        .extend(path.ancestors().chain([path.as_str()]).map(str::to_owned));
                } else {
                    claims.push((path, Node { owner: owner.clone(), item }));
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
    fn leaves_out(&mut self, path: &TreePath, item: &Item) -> bool {
        match item {
            Item::LeftOut { rule, size } => {
                self.exclusions.count(rule, *size);
                true
            }
            _ => self.exclusions.take(path.as_str(), item.size()),
        }
    }

    fn claim(&mut self, claimed: &TreePath, mut node: Node) -> Result<()> {
        let owner = &node.owner;
        if let Item::Unshippable(fault) = &node.item {
            bail!(
                "{claimed} in {owner} {fault}, and cannot be shipped; exclude, rename or remove it"
            );
        }
        let path =
            self.place(claimed).map_err(|error| anyhow!("{error}, from {owner}; exclude it"))?;
        if let Item::Symlink(target) = &mut node.item {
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
        let is_same = match (&held.get().item, &node.item) {
            (Item::File(first), Item::File(second)) => first.content == second.content,
            (first, second) => first == second,
        };
        let picked = self.prefer.iter().find(|(paths, _)| paths.is_match(claimed.as_str()));
        match picked.map(|(_, name)| name) {
            _ if is_same => {}
            Some(name) if node.owner.answers_to(name) => drop(held.insert(node)),
            Some(name) if held.get().owner.answers_to(name) => {}
            _ => {
                let path = held.key();
                let first = &held.get().owner;
                let second = &node.owner;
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
            if self.os.ignores_case() {
                path = self.spellings.entry(path.to_lowercase()).or_insert(path).clone();
            }
        }
        let path = tree_path(path)?;
        if self.os.restricts_names() {
            path.check_for_windows().map_err(anyhow::Error::msg)?;
        }
        Ok(path)
    }

    /// Drops links that lead nowhere. On Windows, the others become copies.
    fn settle_links(&mut self) -> Result<()> {
        let shipped = self.tree.nodes.iter().filter_map(|(path, node)| match &node.item {
            Item::Symlink(target) => Some((path, target.as_str())),
            _ => None,
        });
        // What a host will follow, which may differ from what the builder would.
        let on_host = Links::new(shipped.clone());
        let mut pending: Vec<PendingLink> = shipped
            .map(|(path, _)| PendingLink { path: path.clone(), link: path.to_string() })
            .collect();
        let most_nodes = MOST_GROWTH * self.tree.nodes.len();
        while let Some(PendingLink { path, link }) = pending.pop() {
            let real = on_host.real_path(&link).ok().filter(|real| self.tree.has(real));
            if real.is_none() {
                self.note_broken_link(&path, &link);
            }
            if self.os.has_links() && real.is_some() {
                continue;
            }
            let (Some(Node { owner, .. }), Some(real)) = (self.tree.nodes.remove(&path), real)
            else {
                continue;
            };
            if real.is_empty()
                || link.starts_with(&format!("{real}/"))
                || path.ancestors().count() > DEEPEST_COPY
            {
                bail!(
                    "{path} in {owner} links to a folder that holds it, which Windows cannot have; exclude it"
                );
            }
            pending.extend(self.copy_in_place_of_link(&path, &real, &owner)?);
            if self.tree.nodes.len() > most_nodes {
                bail!(
                    "Windows needs copies for links such as {path} in {owner}, and they would make the environment more than {MOST_GROWTH} times larger; exclude them"
                );
            }
        }
        Ok(())
    }

    /// Tells a link to something that is excluded from one that never led anywhere.
    fn note_broken_link(&mut self, path: &TreePath, link: &str) {
        let Some(Node { item: Item::Symlink(target), .. }) = self.tree.nodes.get(path) else {
            return;
        };
        let is_left_out = |place: String| self.tree.has(&place) || self.excluded.contains(&place);
        if self.links.real_path(link).is_ok_and(is_left_out) {
            self.exclusions.count("links to what is left out", 0);
            self.excluded.insert(path.to_string());
        } else {
            let destination = path.resolve_link(target).unwrap_or(target.clone());
            self.dangling_links.push((path.clone(), destination));
        }
    }

    /// Copies the file or folder `real` to `path`. Gives the links among the copies.
    fn copy_in_place_of_link(
        &mut self,
        path: &TreePath,
        real: &str,
        owner: &Arc<Owner>,
    ) -> Result<Vec<PendingLink>> {
        let originals =
            self.tree.nodes.get_key_value(real).into_iter().chain(self.tree.within(real));
        let originals =
            Vec::from_iter(originals.map(|(from, node)| (from.clone(), node.item.clone())));
        let mut links = Vec::new();
        for (from, item) in originals {
            let to = tree_path(format!("{path}{}", &from.as_str()[real.len()..]))?;
            if matches!(item, Item::Symlink(_)) {
                links.push(PendingLink { path: to.clone(), link: from.to_string() });
            }
            self.tree.nodes.insert(to, Node { owner: owner.clone(), item });
        }
        Ok(links)
    }

    /// Keeps only the folder entries that are empty, and refuses a file where a folder must be.
    fn check_folders(&mut self) -> Result<()> {
        let mut implied = BTreeSet::new();
        for (path, node) in &self.tree.nodes {
            let Some((inner_path, inner)) = self.tree.within(path.as_str()).next() else {
                continue;
            };
            if node.item != Item::Folder {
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
