//! What changes between two releases, for the engineer and for a volunteer.

use std::collections::{BTreeMap, BTreeSet};

use boincpack_boinc::server::PLAN_CLASS_FILE;
use boincpack_model::{Cell, Manifest, PackageSummary};
use serde::Serialize;

/// How one cell differs between two releases.
#[derive(Serialize)]
pub struct CellDiff {
    /// The cell's name.
    #[serde(rename = "platform")]
    pub cell: String,
    /// False for a cell that the new release dropped.
    pub is_offered: bool,
    /// What a volunteer who has the old version downloads.
    pub download_size: u64,
    /// How many files that download is.
    pub download_files: usize,
    /// What a new volunteer downloads.
    pub full_size: u64,
    /// The packages that differ.
    pub packages: Vec<PackageChange>,
}

/// A version is absent where that release lacks the package. Equal versions mean other bytes.
#[derive(Serialize)]
pub struct PackageChange {
    /// The package's name.
    pub name: String,
    /// Its version in the old release.
    pub old: Option<String>,
    /// Its version in the new one.
    pub new: Option<String>,
}

/// Compares each cell that either release has.
pub fn between(old: &Manifest, new: &Manifest) -> Vec<CellDiff> {
    let cell_names: BTreeSet<String> = old.cells.iter().chain(&new.cells).map(Cell::name).collect();
    let diff = |cell_name: &String| {
        let named = |cell: &&Cell| cell.name() == *cell_name;
        let new = new.cells.iter().find(named);
        // A new twin's hosts had its original, and those of a cell with tiers had one of them.
        let is_alike = |cell: &&Cell| {
            new.is_some_and(|new| (&new.platform, &new.group) == (&cell.platform, &cell.group))
        };
        let old = old.cells.iter().find(named).or(old.cells.iter().find(is_alike));
        let is_held = |name: &String| old.is_some_and(|old| old.files.contains_key(name));
        let files = new.iter().flat_map(|new| &new.files);
        let sizes: Vec<u64> =
            files.filter(|(name, _)| !is_held(name)).map(|(_, file)| file.size).collect();
        CellDiff {
            cell: cell_name.clone(),
            is_offered: new.is_some(),
            download_size: sizes.iter().sum(),
            download_files: sizes.len(),
            full_size: new.map_or(0, |new| new.download_size),
            packages: old.zip(new).map_or(Vec::new(), |(old, new)| package_changes(old, new)),
        }
    };
    cell_names.iter().map(diff).collect()
}

/// The plan classes, templates and samples that differ, which the project must install anew.
pub fn project_files(old: &Manifest, new: &Manifest) -> Vec<String> {
    let changed = new.files.iter().filter(|(path, sha256)| old.files.get(*path) != Some(sha256));
    let is_for_the_server = |path: &String| path == PLAN_CLASS_FILE || path.contains('/');
    changed.map(|(path, _)| path.to_string()).filter(is_for_the_server).collect()
}

fn package_changes(old: &Cell, new: &Cell) -> Vec<PackageChange> {
    let mut pairs: BTreeMap<_, [Option<&PackageSummary>; 2]> = BTreeMap::new();
    for (side, cell) in [old, new].into_iter().enumerate() {
        for package in &cell.packages {
            pairs.entry((&package.owner.name, package.owner.source)).or_default()[side] =
                Some(package);
        }
    }
    let changed = pairs.into_iter().filter(|(_, [old, new])| old != new);
    let version =
        |package: Option<&PackageSummary>| package.map(|package| package.owner.version.clone());
    changed
        .map(|((name, _), [old, new])| PackageChange {
            name: name.clone(),
            old: version(old),
            new: version(new),
        })
        .collect()
}
