//! Adding up each pack's compressed bytes by package and file, for the report.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use boincpack_model::{FileDownload, Owner, PackageDownload};
use boincpack_pack::{Root, TreePath};
use boincpack_packer::{CachedPack, PackInput};

use crate::inventory::ListedOwners;
use crate::prepared::PreparedPlatform;

/// Of one package.
const MOST_FILES: usize = 40;
/// A file that is a smaller part of a download than one in this many is not listed.
const SMALLEST_PART: u64 = 2000;

/// The packages in one pack. `owners` are those of its tree.
pub fn of_pack(
    prepared: &PreparedPlatform,
    owners: &ListedOwners,
    root: Root,
    input: &PackInput,
    pack: &CachedPack,
) -> Vec<PackageDownload> {
    let tree = &prepared.transformed.environment.trees[&root];
    let mut by_owner: BTreeMap<&Owner, Vec<(&TreePath, u64)>> = BTreeMap::new();
    for (path, share) in input.stored_paths().into_iter().zip(&pack.shares) {
        let owner = owners.listed(&tree.nodes[path].owner);
        by_owner.entry(owner).or_default().push((path, *share));
    }
    let describe = |(path, size): (&TreePath, u64)| {
        let on_host = root.of_tree_path(path);
        let installed_size = tree.nodes[path].item.size();
        // As if all parts of the file were compressed alike.
        let compressed = |bytes: u64| (size as f64 * bytes as f64 / installed_size as f64) as u64;
        FileDownload {
            split_saving: prepared.unsplit_savings.get(&on_host).map(|bytes| bytes.map(compressed)),
            path: on_host.to_short_string(),
            size,
            installed_size,
        }
    };
    let packages = by_owner.into_iter().map(|(owner, mut files)| {
        let size = files.iter().map(|(_, share)| share).sum();
        files.sort_by_key(|(_, share)| Reverse(*share));
        let files = files.into_iter().take(MOST_FILES).map(describe).collect();
        PackageDownload { package: owner.to_string(), size, files }
    });
    packages.collect()
}

/// Joins what [`of_pack`] has given for each pack of a cell. A split file lies in several.
pub fn of_cell<'a>(of_packs: impl Iterator<Item = &'a PackageDownload>) -> Vec<PackageDownload> {
    let mut by_name: BTreeMap<&str, PackageDownload> = BTreeMap::new();
    for PackageDownload { package, size, files } in of_packs {
        let joined = by_name.entry(package).or_default();
        joined.package = package.clone();
        joined.size += size;
        for file in files {
            match joined.files.iter_mut().find(|known| known.path == file.path) {
                Some(known) => known.size += file.size,
                None => joined.files.push(file.clone()),
            }
        }
    }
    let mut packages = Vec::from_iter(by_name.into_values());
    let total: u64 = packages.iter().map(|package| package.size).sum();
    for PackageDownload { files, .. } in &mut packages {
        files.retain(|file| file.size > total / SMALLEST_PART);
        files.sort_by_key(|file| Reverse(file.size));
        files.truncate(MOST_FILES);
    }
    packages.sort_by_key(|package| Reverse(package.size));
    packages
}
