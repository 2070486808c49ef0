//! What a tree holds, as `release.json` lists it.

use std::collections::{BTreeMap, BTreeSet};

use boincpack_model::{Archive, LargeFile, Owner, PackageSummary, Source, normalise_name};
use boincpack_pack::Digest;
use boincpack_recipe::Section;
use boincpack_tree::Tree;

const LARGEST_FILES_LISTED: usize = 20;

/// The owners under which a tree's files are listed. In an adopted environment, each loose file may
/// be an owner of its own, and `release.json` must not grow with their number.
pub struct ListedOwners {
    /// Stands for all those of the loose files, if they are too many.
    of_loose_files: Option<Owner>,
}

impl ListedOwners {
    pub fn of(tree: &Tree) -> Self {
        const MOST_LOOSE_OWNERS: usize = 500;
        let loose = tree.files().filter(|(_, owner, _)| owner.source == Source::Files);
        let count = BTreeSet::from_iter(loose.map(|(_, owner, _)| &owner.name)).len();
        let together = Owner::new(Source::Files, "files of no package", "");
        Self { of_loose_files: (count > MOST_LOOSE_OWNERS).then_some(together) }
    }

    pub fn listed<'a>(&'a self, owner: &'a Owner) -> &'a Owner {
        self.of_loose_files.as_ref().filter(|_| owner.source == Source::Files).unwrap_or(owner)
    }
}

pub fn packages(tree: &Tree, locked: Option<&Section>) -> Vec<PackageSummary> {
    let owners = ListedOwners::of(tree);
    let mut by_owner: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (path, owner, file) in tree.files() {
        by_owner.entry(owners.listed(owner)).or_default().push((path, &file.content));
    }
    let packages = by_owner.into_iter().map(|(owner, files)| PackageSummary {
        owner: owner.clone(),
        installed_size: files.iter().map(|(_, content)| content.size()).sum(),
        contents: Digest::of_json(&files),
        archive: locked.and_then(|locked| archive(owner, locked)),
    });
    packages.collect()
}

fn archive(owner: &Owner, locked: &Section) -> Option<Archive> {
    match owner.source {
        Source::Conda => {
            let pin = locked.conda.iter().find(|pin| pin.name_and_version().0 == owner.name)?;
            Some(Archive {
                channel: Some(pin.channel.clone()),
                file: pin.file.clone(),
                sha256: pin.sha256,
            })
        }
        Source::Pypi => {
            let pin = locked
                .pypi
                .iter()
                .find(|pin| normalise_name(&pin.name) == normalise_name(&owner.name))?;
            Some(Archive { channel: None, file: pin.file.clone(), sha256: pin.sha256 })
        }
        Source::Files | Source::Data | Source::Hub => None,
    }
}

pub fn largest_files(tree: &Tree) -> Vec<LargeFile> {
    let mut files: Vec<_> =
        tree.files().map(|(path, _, file)| (path, file.content.size())).collect();
    files.sort_by_key(|(_, size)| std::cmp::Reverse(*size));
    let largest = files.into_iter().take(LARGEST_FILES_LISTED);
    largest.map(|(path, size)| LargeFile { path: path.to_string(), size }).collect()
}
