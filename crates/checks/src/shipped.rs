//! Both trees of a cell under one set of names, which start with `$ENV/` or `$APP/`.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use boincpack_environment::{Environment, Node, Owner};
use boincpack_pack::Os;
use boincpack_pack::write::{Input, InputFile};

pub struct Shipped<'a> {
    os: Os,
    nodes: BTreeMap<String, &'a Node>,
    /// On Windows, each path by its lower-case form.
    spellings: HashMap<String, String>,
}

#[derive(Clone, Copy)]
pub struct File<'a> {
    pub path: &'a str,
    pub owner: &'a Owner,
    pub input: &'a InputFile,
}

pub fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

pub fn name_of(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl<'a> Shipped<'a> {
    pub fn new(environment: &'a Environment, os: Os) -> Self {
        let trees = [("$ENV", &environment.tree), ("$APP", &environment.app)];
        let nodes = trees.into_iter().flat_map(|(root, tree)| {
            tree.nodes.iter().map(move |(path, node)| (format!("{root}/{path}"), node))
        });
        let nodes: BTreeMap<_, _> = nodes.collect();
        let paths = nodes.keys().filter(|_| os == Os::Windows);
        let spellings = paths.map(|path| (path.to_lowercase(), path.clone())).collect();
        Self { os, nodes, spellings }
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.nodes.keys().map(String::as_str)
    }

    pub fn files(&self) -> impl Iterator<Item = File<'_>> {
        self.nodes.iter().filter_map(|(path, node)| File::of(path, node))
    }

    /// The file that opening `path` gives on a host.
    pub fn open(&self, path: &str) -> Option<File<'_>> {
        let mut path = self.real_path(path)?;
        if self.os == Os::Windows {
            path = self.spellings.get(&path.to_lowercase())?.clone();
        }
        self.nodes.get_key_value(&path).and_then(|(path, node)| File::of(path, node))
    }

    /// Follows links and `..`. `None` if that leads out of the trees.
    pub fn real_path(&self, path: &str) -> Option<String> {
        const MOST_LINKS: usize = 40;
        let mut rest: Vec<&str> = path.rsplit('/').collect();
        let mut real = rest.pop().filter(|root| ["$ENV", "$APP"].contains(root))?.to_owned();
        let mut links = 0;
        while let Some(part) = rest.pop() {
            match part {
                "" | "." => continue,
                ".." => real.truncate(real.rfind('/')?),
                name => real = format!("{real}/{name}"),
            }
            if let Some(Input::Symlink(target)) = self.nodes.get(&real).map(|node| &node.input) {
                links += 1;
                real.truncate(real.rfind('/').filter(|_| links <= MOST_LINKS)?);
                rest.extend(target.rsplit('/'));
            }
        }
        Some(real)
    }
}

impl<'a> File<'a> {
    fn of(path: &'a str, node: &'a Node) -> Option<Self> {
        match &node.input {
            Input::File(input) => Some(Self { path, owner: &node.owner, input }),
            _ => None,
        }
    }

    /// With `$ENV` wherever the host writes the install folder.
    pub fn text(&self) -> Result<String> {
        Ok(self.relocated(&String::from_utf8_lossy(&self.input.content.to_vec()?)))
    }

    pub fn relocated(&self, text: &str) -> String {
        let relocations = self.input.relocations.as_ref();
        relocations.map_or(text.to_owned(), |found| text.replace(&found.placeholder, "$ENV"))
    }
}
