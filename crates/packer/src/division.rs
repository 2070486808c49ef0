//! Dividing a tree into packs with stable boundaries.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use boincpack_boinc::server::MOST_VERSION_FILES;
use boincpack_pack::{Digest, Root, TreePath};
use boincpack_tree::{GroupSet, Item, SplitFile, Tree, Trees};

use crate::{PackInput, data};

/// From this size on, a package is a pack of its own.
const LARGE_PACKAGE: u64 = 8 << 20;
/// From this size on, a file that several packages hold is a pack of its own.
const LARGE_FILE: u64 = 1 << 20;
/// From this size on, any file is a pack of its own, which no change to its package disturbs.
const HUGE_FILE: u64 = 96 << 20;
/// Small packages fall into this many buckets by name, so that one change disturbs one bucket.
const BUCKETS: u8 = 16;
/// With the app's packs, this keeps a version well within BOINC's limit of about 390 files.
const MOST_PACKS: usize = 160;
/// Packages with less GPU code than this share packs, to fit BOINC's limit on files.
const MUCH_GPU_CODE: u64 = 8 << 20;
/// So do all but this many of the others.
const MOST_GPU_PACKAGES_APART: usize = 12;

/// The launcher, a wrapper, `job.xml` and the index.
pub const FILES_BESIDE_PACKS: usize = 4;

/// What goes into one pack, and who downloads it.
pub struct PlannedPack<'a> {
    /// The groups of cards that get it.
    pub groups: GroupSet,
    /// Its files.
    pub input: PackInput<'a>,
}

/// Which pack a file goes into.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Home<'a> {
    Package(&'a str),
    Bucket(u8),
    File(Digest),
}

/// Which pack a part of a split file goes into.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct SplitHome<'a> {
    /// `None` for the packs that small packages share.
    package: Option<&'a str>,
    /// Whether it lists the installed files, and holds none of their bytes.
    is_listing: bool,
    groups: GroupSet,
}

/// The packs of all of a platform's trees.
pub fn divide(trees: &Trees) -> Vec<(Root, PlannedPack<'_>)> {
    let mut packs = Vec::new();
    for (&root, tree) in trees {
        let own = match root {
            Root::Env => divide_packages(tree),
            Root::App | Root::Slot => divide_loose_files(tree),
            Root::Data(_) => continue,
        };
        packs.extend(own.into_iter().map(|pack| (root, pack)));
    }
    let in_cell = |group| packs.iter().filter(|(_, pack)| pack.groups.contains(group)).count();
    let taken = (0..GroupSet::MOST).map(in_cell).max().unwrap_or(0);
    let of_data =
        data::divide(trees, MOST_VERSION_FILES.saturating_sub(taken + FILES_BESIDE_PACKS));
    packs.extend(
        of_data
            .into_iter()
            .map(|(root, input)| (root, PlannedPack { groups: GroupSet::ALL, input })),
    );
    packs
}

/// The packs of the app's own files. A large file stands alone, so that a script change does not ship it again.
fn divide_loose_files(tree: &Tree) -> Vec<PlannedPack<'_>> {
    divide_with(tree, |scale, _, item| match item {
        Item::File(file) if file.content.size() >= LARGE_FILE * scale => {
            Home::File(file.content.sha256)
        }
        _ => Home::Bucket(0),
    })
}

/// The packs of an environment. Each large package has its own, so that an update downloads little.
fn divide_packages(tree: &Tree) -> Vec<PlannedPack<'_>> {
    let mut sizes: HashMap<&str, u64> = HashMap::new();
    let mut holders: HashMap<Digest, BTreeSet<&str>> = HashMap::new();
    for (_, owner, file) in tree.files() {
        *sizes.entry(&owner.name).or_default() += file.content.size();
        if file.content.size() >= LARGE_FILE {
            holders.entry(file.content.sha256).or_default().insert(&owner.name);
        }
    }
    divide_with(tree, |scale, package, item| match item {
        Item::File(file)
            if file.content.size() >= LARGE_FILE * scale
                && (file.content.size() >= HUGE_FILE * scale
                    || holders[&file.content.sha256].len() > 1) =>
        {
            Home::File(file.content.sha256)
        }
        _ if sizes.get(package).is_some_and(|size| *size >= LARGE_PACKAGE * scale) => {
            Home::Package(package)
        }
        _ => Home::Bucket(Digest::of(package.as_bytes()).0[0] % BUCKETS),
    })
}

/// Doubles the scale of what counts as large until the packs are few enough. `home_of` is given
/// that scale, a package's name and one of its items.
fn divide_with<'a>(
    tree: &'a Tree,
    home_of: impl Fn(u64, &'a str, &'a Item) -> Home<'a>,
) -> Vec<PlannedPack<'a>> {
    let mut scale = 1;
    loop {
        let mut packs: BTreeMap<Home, PackInput> = BTreeMap::new();
        for (path, node) in
            tree.nodes.iter().filter(|(path, _)| !tree.split_files.contains_key(*path))
        {
            let home = home_of(scale, &node.owner.name, &node.item);
            packs.entry(home).or_default().entries.push((path, &node.item));
        }
        if packs.len() <= MOST_PACKS {
            let for_all =
                packs.into_values().map(|input| PlannedPack { groups: GroupSet::ALL, input });
            return for_all.chain(divide_split_files(tree)).collect();
        }
        scale *= 2;
    }
}

/// For each package: a pack of bytes for each set of groups, and a pack of listings for each group.
fn divide_split_files(tree: &Tree) -> impl Iterator<Item = PlannedPack<'_>> {
    let package_of = |path: &TreePath| tree.nodes[path].owner.name.as_str();
    let mut sizes: BTreeMap<&str, u64> = BTreeMap::new();
    for (path, SplitFile { parts, .. }) in &tree.split_files {
        let size: u64 = parts.values().map(|part| part.content.size()).sum();
        *sizes.entry(package_of(path)).or_default() += size;
    }
    let mut apart =
        Vec::from_iter(sizes.keys().copied().filter(|name| sizes[name] >= MUCH_GPU_CODE));
    apart.sort_by_key(|name| std::cmp::Reverse(sizes[name]));
    apart.truncate(MOST_GPU_PACKAGES_APART);

    let mut packs: BTreeMap<SplitHome, PackInput> = BTreeMap::new();
    for (path, SplitFile { parts, installed }) in &tree.split_files {
        let package = Some(package_of(path)).filter(|name| apart.contains(name));
        for (groups, part) in parts {
            let home = SplitHome { package, is_listing: false, groups: *groups };
            packs.entry(home).or_default().loose.push((path, part));
        }
        for (group, file) in installed.iter().enumerate() {
            let home = SplitHome { package, is_listing: true, groups: GroupSet::only(group) };
            packs.entry(home).or_default().entries.push((path, file));
        }
    }
    packs.into_iter().map(|(home, input)| PlannedPack { groups: home.groups, input })
}
