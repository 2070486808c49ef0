//! Dividing a tree into packs with stable boundaries, and making those that the cache lacks.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_binaries::x86_code_ranges;
use boincpack_environment::cache::{Cache, Shelf, read_sealed, write_sealed};
use boincpack_environment::{Builder, Tree};
use boincpack_pack::write::{Input, PackInput};
use boincpack_pack::{Digest, PackRef};
use rayon::prelude::*;

use crate::Options;
use crate::split::{Groups, Split};

/// From this size on, a package is a pack of its own.
const LARGE_PACKAGE: u64 = 8 << 20;
/// From this size on, a file that several packages hold is a pack of its own.
const LARGE_FILE: u64 = 1 << 20;
/// From this size on, any file is a pack of its own, which no change to its package disturbs.
const HUGE_FILE: u64 = 96 << 20;
/// Small packages fall into this many groups by name, so that one change disturbs one group.
const GROUPS: u8 = 16;
/// With the app's packs, this keeps a version well within BOINC's limit of about 390 files.
const MOST_PACKS: usize = 160;
/// Below this, undoing the filter costs more than it saves.
const SMALLEST_FILTERED: u64 = 64 << 10;
const REFERENCE_FILE: &str = "pack.json";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Home<'a> {
    Package(&'a str),
    Group(u8),
    File(Digest),
}

/// A finished pack in the cache.
#[derive(Clone)]
pub struct Built {
    pub reference: PackRef,
    pub path: PathBuf,
}

/// Tells the writer where machine code is, for its filter.
pub fn mark_code(tree: &mut Tree) -> Result<()> {
    tree.nodes.par_iter_mut().try_for_each(|(_, node)| {
        if let Input::File(file) = &mut node.input
            && file.content.size() >= SMALLEST_FILTERED
        {
            file.code = x86_code_ranges(file.content.open()?);
            file.code.retain(|range| range.end - range.start >= SMALLEST_FILTERED);
        }
        Ok(())
    })
}

/// A large file of the app's stands alone, so that a script change does not ship it again.
pub fn divide_app<'a>(tree: &'a Tree, split: &'a Split) -> Vec<(Groups, PackInput<'a>)> {
    divide_with(tree, split, |scale, input| match input {
        (_, Input::File(file)) if file.content.size() >= LARGE_FILE * scale => {
            Home::File(file.content.sha256)
        }
        _ => Home::Group(0),
    })
}

pub fn divide_environment<'a>(tree: &'a Tree, split: &'a Split) -> Vec<(Groups, PackInput<'a>)> {
    let mut sizes: HashMap<&str, u64> = HashMap::new();
    let mut holders: HashMap<Digest, BTreeSet<&str>> = HashMap::new();
    for (_, owner, file) in tree.files() {
        *sizes.entry(&owner.name).or_default() += file.content.size();
        if file.content.size() >= LARGE_FILE {
            holders.entry(file.content.sha256).or_default().insert(&owner.name);
        }
    }
    divide_with(tree, split, |scale, (package, input)| match input {
        Input::File(file)
            if file.content.size() >= LARGE_FILE * scale
                && (file.content.size() >= HUGE_FILE * scale
                    || holders[&file.content.sha256].len() > 1) =>
        {
            Home::File(file.content.sha256)
        }
        _ if sizes.get(package).is_some_and(|size| *size >= LARGE_PACKAGE * scale) => {
            Home::Package(package)
        }
        _ => Home::Group(Digest::of(package.as_bytes()).0[0] % GROUPS),
    })
}

/// Doubles the scale of what counts as large until the packs are few enough. Each comes with the
/// groups of cards that get it.
fn divide_with<'a>(
    tree: &'a Tree,
    split: &'a Split,
    home: impl Fn(u64, (&'a str, &'a Input)) -> Home<'a>,
) -> Vec<(Groups, PackInput<'a>)> {
    let mut scale = 1;
    loop {
        let mut packs: BTreeMap<Home, Vec<_>> = BTreeMap::new();
        for (path, node) in tree.nodes.iter().filter(|(path, _)| !split.holds(path)) {
            packs
                .entry(home(scale, (&node.owner.name, &node.input)))
                .or_default()
                .push((path, &node.input));
        }
        if packs.len() <= MOST_PACKS {
            let common = packs
                .into_values()
                .map(|entries| (Groups::MAX, PackInput { entries, loose: Vec::new() }));
            return common.chain(split.packs()).collect();
        }
        scale *= 2;
    }
}

/// The packs for `inputs`, in order. Only those that the cache lacks are compressed.
pub fn build(
    builder: Builder,
    inputs: &[PackInput],
    options: &Options,
    title: &str,
) -> Result<Vec<Built>> {
    let (cache, settings) = (options.packs, options.settings);
    let keys: Vec<Digest> = inputs.par_iter().map(|input| input.cache_key(settings)).collect();
    let mut packs: Vec<Option<Built>> =
        keys.par_iter().map(|key| cached(cache, *key)).collect::<Result<_>>()?;
    let mut missing: Vec<_> =
        (packs.iter_mut().zip(inputs).zip(keys)).filter(|((pack, _), _)| pack.is_none()).collect();
    missing.sort_by_cached_key(|((_, input), _)| std::cmp::Reverse(input.unique_size()));
    if !missing.is_empty() {
        let total = missing.iter().map(|((_, input), _)| input.unique_size()).sum();
        builder
            .reporter
            .step(&format!("Packing {title} ({} of {} packs)", missing.len(), inputs.len()), total);
    }
    // Taken in order, so that the small packs fill the time at the end.
    missing.into_iter().par_bridge().try_for_each(|((pack, input), key)| -> Result<()> {
        let folder = cache.scratch()?;
        let reference =
            input.write(settings, folder.path(), &|bytes| builder.reporter.advance(bytes))?;
        write_sealed(&folder.path().join(REFERENCE_FILE), &serde_json::to_vec(&reference)?)?;
        let path = cache.put(Shelf::Packs, key, folder)?.join(reference.file_name());
        *pack = Some(Built { reference, path });
        Ok(())
    })?;
    Ok(packs.into_iter().flatten().collect())
}

fn cached(cache: &Cache, key: Digest) -> Result<Option<Built>> {
    let read = |entry: &Path| {
        let reference: PackRef =
            serde_json::from_slice(&read_sealed(&entry.join(REFERENCE_FILE)).ok()?).ok()?;
        let path = entry.join(reference.file_name());
        (Digest::of_file(&path).ok()? == reference.sha256).then_some(Built { reference, path })
    };
    match cache.get(Shelf::Packs, key).map(|entry| read(&entry)) {
        Some(None) => cache.evict(Shelf::Packs, key).map(|()| None),
        found => Ok(found.flatten()),
    }
}
