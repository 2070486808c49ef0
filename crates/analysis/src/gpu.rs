//! Which files hold GPU code, and which cards that serves.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use boincpack_binaries::Binary;
use boincpack_binaries::fatbin::{Code, CodeEntry, Container};
use boincpack_boinc::server::GpuNeeds;
use boincpack_recipe::{MajorMinor, Pattern, cuda, matcher};
use boincpack_target::ComputeCapability;
use boincpack_tree::{HostPath, Root, TreeFile};
use globset::GlobSet;
use serde::{Deserialize, Serialize};

use crate::{Loaded, Subject};

/// A file that holds GPU code.
pub struct GpuLibrary {
    /// Where a host has it.
    pub path: HostPath,
    /// Its GPU code. A container in which the host writes its install folder has to stay as it
    /// is, and so counts as not understood.
    pub containers: Vec<Container>,
    /// Whether the app cannot work without its code.
    pub is_main: bool,
    /// Whether a task loads it.
    pub is_loaded: bool,
}

/// The libraries that one pattern of `unused_gpu_code` takes the GPU code from.
pub struct UnusedGpuCode {
    /// The pattern.
    pub pattern: String,
    /// Those that it matches and no earlier pattern does.
    pub libraries: Vec<HostPath>,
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
    fn new(path: &HostPath, file: &TreeFile, containers: &[Container], is_loaded: bool) -> Self {
        let mut containers = containers.to_vec();
        for site in file.relocations.iter().flat_map(|relocations| &relocations.sites) {
            let holders = containers.iter_mut().filter(|found| found.range.contains(&site.offset));
            holders.for_each(|container| container.is_understood = false);
        }
        Self { path: path.clone(), containers, is_main: false, is_loaded }
    }

    /// The bytes of its GPU code.
    pub fn size(&self) -> u64 {
        self.containers.iter().map(Container::size).sum()
    }

    /// The containers that go to the driver as it loads.
    pub fn standard_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().filter(|container| !container.is_embedded)
    }

    /// How it serves each card that `needs` admits.
    /// Many containers are for one architecture alone, so any that serves the card counts.
    pub fn coverage(&self, needs: &GpuNeeds) -> Coverage {
        let support = |card: ComputeCapability| {
            let chosen =
                self.containers.iter().flat_map(|container| container.choice(card.architecture()));
            let driver = oldest_driver(needs, card);
            let readable = chosen.filter(|entry| !entry.is_zstd || driver >= cuda::FIRST_WITH_ZSTD);
            let supports = readable.map(|entry| support_of(entry, driver));
            (card, supports.max().unwrap_or(CardSupport::None))
        };
        let cards = needs.cards.known_cards().map(support).collect();
        Coverage { library: self.path.to_string(), size: self.size(), is_main: self.is_main, cards }
    }
}

/// The CUDA version of the oldest driver that a host with `card` may have.
fn oldest_driver(needs: &GpuNeeds, card: ComputeCapability) -> MajorMinor {
    MajorMinor::of_cuda_version(needs.min_cuda_version).max(cuda::first_for_card(card))
}

/// A driver refuses PTX that is newer than itself.
fn support_of(entry: &CodeEntry, driver: MajorMinor) -> CardSupport {
    match entry.code {
        Code::Cubin => CardSupport::Code,
        Code::Ptx { version } if toolkit_of(version) <= driver.as_cuda_version() => {
            CardSupport::Ptx
        }
        _ => CardSupport::None,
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

/// The binaries whose GPU code ships, the largest first, and those whose code is unused.
pub fn libraries(
    subject: &Subject,
    binaries: &BTreeMap<HostPath, Binary>,
    loaded: &Loaded,
) -> Result<(Vec<GpuLibrary>, Vec<UnusedGpuCode>)> {
    let mut libraries = Vec::new();
    for (path, Binary { linking, containers, .. }) in binaries {
        if let (Some(_), Some(file)) = (linking, subject.host.open(path))
            && holds_kernels(file.data, containers)?
        {
            let is_loaded = loaded.reached.contains(path);
            libraries.push(GpuLibrary::new(path, file.data, containers, is_loaded));
        }
    }
    let mut unused = Vec::new();
    for Pattern(pattern) in &subject.recipe.pack.unused_gpu_code {
        let named = matcher([pattern], subject.platform.os)?;
        let taken = libraries.extract_if(.., |library| is_named(&named, &library.path));
        let libraries = taken.map(|library| library.path).collect();
        unused.push(UnusedGpuCode { pattern: pattern.clone(), libraries });
    }
    libraries.sort_by_key(|library| Reverse(library.size()));
    mark_main(subject, &mut libraries)?;
    Ok((libraries, unused))
}

/// NVIDIA's compiler leaves one tiny cubin, for its default card, in a library that has no kernel.
fn holds_kernels(file: &TreeFile, containers: &[Container]) -> Result<bool> {
    const LARGEST_READ: u64 = 4096;
    let mut entries = containers.iter().flat_map(|container| &container.entries);
    Ok(match (entries.next(), entries.next()) {
        (None, _) => false,
        (Some(only), None) if only.size() <= LARGEST_READ => {
            !only.is_empty_cubin(&file.content.read_range(only.range.start, only.size())?)
        }
        _ => true,
    })
}

fn mark_main(subject: &Subject, libraries: &mut [GpuLibrary]) -> Result<()> {
    // The app calls its Python packages' code itself, and only some of what they link to.
    let weight = |library: &&GpuLibrary| {
        let is_own =
            library.path.has_folder_named("site-packages") || library.path.root == Root::App;
        Reverse((is_own, library.standard_containers().map(Container::size).sum::<u64>()))
    };
    let in_use = libraries.iter().filter(|library| library.is_loaded);
    let largest = in_use.min_by_key(weight).map(|library| library.path.clone());
    let patterns = &subject.recipe.check.gpu_libraries;
    let named = matcher(patterns.iter().map(|pattern| &pattern.0), subject.platform.os)?;
    for library in libraries {
        library.is_main = match patterns.is_empty() {
            true => largest.as_ref() == Some(&library.path),
            false => is_named(&named, &library.path),
        };
    }
    Ok(())
}

/// A pattern starts in the environment, unless it starts with `$APP`.
fn is_named(patterns: &GlobSet, path: &HostPath) -> bool {
    match path.root {
        Root::Env => patterns.is_match(&path.inside),
        _ => patterns.is_match(path.to_string()),
    }
}
