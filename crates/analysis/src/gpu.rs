//! Which files hold GPU code, and which cards that serves.

use std::collections::BTreeMap;

use anyhow::Result;
use boincpack_binaries::Binary;
use boincpack_binaries::fatbin::{Code, Container};
use boincpack_boinc::server::GpuNeeds;
use boincpack_recipe::matcher;
use boincpack_target::ComputeCapability;
use boincpack_tree::{HostPath, Root, TreeFile};
use serde::{Deserialize, Serialize};

use crate::{Loaded, Subject};

/// A file that holds GPU code.
pub struct GpuLibrary {
    /// Where a host has it.
    pub path: HostPath,
    /// Its GPU code.
    pub containers: Vec<Container>,
    /// Whether the app cannot work without its code.
    pub is_main: bool,
    /// Whether a task loads it.
    pub is_loaded: bool,
}

/// One line of the table of GPU code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// The library's path.
    pub library: String,
    /// The bytes of its GPU code.
    pub size: u64,
    /// Whether the app cannot work without its code.
    pub is_main: bool,
    /// For each card that the class admits.
    pub cards: Vec<(ComputeCapability, CardSupport)>,
}

/// How a library serves one card, from the worst to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CardSupport {
    /// It has nothing that the card can run.
    None,
    /// The driver must compile it first, which can take minutes.
    Ptx,
    /// It has machine code for the card.
    Code,
}

impl GpuLibrary {
    /// The bytes of its GPU code.
    pub fn size(&self) -> u64 {
        self.containers.iter().map(|container| container.range.end - container.range.start).sum()
    }

    /// Its containers as a split sees them. `file` is this library, and a container in which the
    /// host writes its install folder has to stay as it is.
    pub fn splittable(&self, file: &TreeFile) -> Vec<Container> {
        let sites = || file.relocations.iter().flat_map(|relocations| &relocations.sites);
        let judged = self.containers.iter().map(|container| {
            let is_relocated = sites().any(|site| container.range.contains(&site.offset));
            Container {
                is_understood: container.is_understood && !is_relocated,
                ..container.clone()
            }
        });
        judged.collect()
    }

    /// How it serves each card that `needs` admits.
    /// Many containers are for one architecture alone, so any that serves the card counts.
    pub fn coverage(&self, needs: &GpuNeeds) -> Coverage {
        let support = |card: ComputeCapability| {
            let chosen =
                self.containers.iter().flat_map(|container| container.choice(card.architecture()));
            let supports = chosen.map(|entry| match entry.code {
                Code::Ptx { version } if toolkit_of(version) <= needs.min_cuda_version => {
                    CardSupport::Ptx
                }
                Code::Cubin => CardSupport::Code,
                _ => CardSupport::None,
            });
            (card, supports.max().unwrap_or(CardSupport::None))
        };
        let cards = needs.cards.known_cards().map(support).collect();
        Coverage { library: self.path.to_string(), size: self.size(), is_main: self.is_main, cards }
    }
}

/// The CUDA version that brought a version of PTX, as plan classes write it.
pub fn toolkit_of((major, minor): (u16, u16)) -> u32 {
    match (u32::from(major), u32::from(minor)) {
        (6, minor @ 3..) => 10_000 + 10 * (minor - 3),
        (..=6, _) => 0,
        (8, minor @ 7..) => 12_000 + 10 * (minor + 1),
        (major, minor) => 1000 * (major + 4) + 10 * minor,
    }
}

/// The binaries that hold GPU code, the largest first.
pub fn libraries(
    subject: &Subject,
    binaries: &BTreeMap<HostPath, Binary>,
    loaded: &Loaded,
) -> Result<Vec<GpuLibrary>> {
    let mut libraries = Vec::new();
    for (path, Binary { linking, containers, .. }) in binaries {
        if linking.is_some() && containers.iter().any(|container| !container.entries.is_empty()) {
            let (containers, is_loaded) = (containers.clone(), loaded.reached.contains(path));
            libraries.push(GpuLibrary {
                path: path.clone(),
                containers,
                is_main: false,
                is_loaded,
            });
        }
    }
    libraries.sort_by_key(|library| std::cmp::Reverse(library.size()));

    // The app calls its Python packages' code itself, and only some of what they link to.
    let is_own = |library: &&GpuLibrary| {
        library.path.has_folder_named("site-packages") || library.path.root == Root::App
    };
    let in_use = || libraries.iter().filter(|library| library.is_loaded);
    let largest = in_use().find(is_own).or(in_use().next()).map(|library| library.path.clone());
    let patterns = &subject.recipe.check.gpu_libraries;
    let named = matcher(patterns.iter().map(|pattern| &pattern.0), subject.platform.os)?;
    for library in &mut libraries {
        library.is_main = match library.path.root {
            _ if patterns.is_empty() => largest.as_ref() == Some(&library.path),
            Root::Env => named.is_match(&library.path.inside),
            _ => named.is_match(library.path.to_string()),
        };
    }
    Ok(libraries)
}
