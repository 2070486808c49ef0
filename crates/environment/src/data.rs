//! A recipe's sets of data as trees, and how tasks find them.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, bail, ensure};
use boincpack_cache::Builder;
use boincpack_model::Source;
use boincpack_pack::{HostPath, Root};
use boincpack_packages::{Merger, Package, data, hub};
use boincpack_recipe::{DataSet, Env, Lock, Recipe};
use boincpack_target::Os;
use boincpack_tree::{Item, Trees};

/// Where a task finds each set.
#[derive(Default)]
pub struct DataPlaces {
    /// By the root that the recipe writes for the set.
    pub places: BTreeMap<Root, HostPath>,
    /// The variables that lead to them.
    pub variables: BTreeMap<String, String>,
}

impl DataPlaces {
    /// Puts each set's place for its name in a word of the recipe's.
    pub fn resolve(&self, word: &str) -> String {
        let mut parts = word.split('$');
        let start = parts.next().unwrap_or_default().to_owned();
        parts.map(|part| format!("${part}")).fold(start, |resolved, part| {
            let mut places = self.places.iter();
            let found = places
                .find_map(|(root, place)| Some(format!("{place}{}", root.strip_from(&part)?)));
            resolved + &found.unwrap_or(part)
        })
    }
}

/// The hub's libraries look in one folder, so all of a recipe's models from there share the first one's tree.
pub fn assemble(
    builder: Builder,
    recipe: &Recipe,
    lock: &Lock,
    os: Os,
) -> Result<(Trees, DataPlaces)> {
    let (mut trees, mut data) = (Trees::new(), DataPlaces::default());
    let mut packages: BTreeMap<Root, Vec<Package>> = BTreeMap::new();
    let mut hub_cache = None;
    for (name, set) in &recipe.data {
        let package =
            data::read(builder, name, set, &set.source(&recipe.folder)?, lock.data.get(name));
        let mut package = package.with_context(|| format!("cannot use [data.{name}]"))?;
        // So that the packs are the same from any disk, and for either system.
        for item in package.files.values_mut() {
            if let Item::File(file) = item {
                file.executable = false;
            }
        }
        let root = Root::data(name).context("a set has a name that cannot be used")?;
        let owner = &package.owner;
        let place = match owner.source {
            Source::Hub => {
                hub_cache.get_or_insert(root).join(&hub::snapshot(&owner.name, &owner.version))
            }
            _ => root.join(""),
        };
        let beside = packages.entry(place.root).or_default();
        ensure!(
            beside.iter().all(|other| other.owner.name != owner.name || other.owner.version == owner.version),
            "[data.{name}] is a second revision of {}, and an id stands for one; download it, and name that folder",
            owner.name
        );
        let mut folded = HashSet::new();
        let twin = package.files.keys().find(|path| !folded.insert(path.as_str().to_lowercase()));
        if let Some(path) = twin.filter(|_| os.ignores_case()) {
            bail!(
                "[data.{name}] has {path} twice, in letters of another case, which {os} cannot hold; rename one"
            );
        }
        beside.push(package);
        data.variables.insert(DataSet::variable(name), place.to_string());
        data.places.insert(root, place);
    }
    for (root, packages) in packages {
        let everything = Env { default_excludes: Some(false), ..Env::default() };
        let tree = Merger::new(&everything, os)?.merge(packages);
        trees.insert(root, tree.with_context(|| format!("cannot use ${}", root.name()))?);
    }
    if let Some(root) = hub_cache {
        let settings =
            [("HF_HUB_CACHE", root.join("").to_string()), ("HF_HUB_OFFLINE", "1".to_owned())];
        data.variables.extend(settings.map(|(name, value)| (name.to_owned(), value)));
    }
    Ok((trees, data))
}
