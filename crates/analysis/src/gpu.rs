//! Which files hold GPU code, and which cards that serves.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use boincpack_binaries::Binary;
use boincpack_binaries::fatbin::{Code, CodeEntry, Container, Section};
use boincpack_model::{CardSupport, Coverage, CudaNeeds};
use boincpack_pack::{HostPath, Root};
use boincpack_recipe::matcher;
use boincpack_target::{ComputeCapability, MajorMinor, cuda};
use boincpack_tree::TreeFile;

use crate::{Loaded, Subject};

const LARGE_PART: u64 = 5_000_000;

/// A file that holds GPU code.
pub struct GpuLibrary {
    /// Where a host has it.
    pub path: HostPath,
    /// Its GPU code. A container in which the host writes its install folder has to stay as it
    /// is, and so counts as not understood.
    pub containers: Vec<Container>,
    /// Each section with many bytes that are not known as GPU code, and how many.
    pub unknown_parts: Vec<(String, u64)>,
    /// Whether the app cannot work without its code.
    pub is_main: bool,
    /// Whether a task loads it.
    pub is_loaded: bool,
}

impl GpuLibrary {
    fn new(path: &HostPath, file: &TreeFile, binary: &Binary, is_loaded: bool) -> Self {
        let mut containers = binary.containers.clone();
        for site in file.relocations.iter().flat_map(|relocations| &relocations.sites) {
            let holders = containers.iter_mut().filter(|found| found.range.contains(&site.offset));
            holders.for_each(|container| container.is_understood = false);
        }
        let rest_of = |section: &Section| {
            let inside = containers
                .iter()
                .filter(|found| found.is_understood && section.range.contains(&found.range.start));
            let rest = (section.range.end - section.range.start)
                .saturating_sub(inside.map(Container::size).sum());
            (rest >= LARGE_PART).then(|| (section.name.clone(), rest))
        };
        let unknown_parts = binary.searched.iter().filter_map(rest_of).collect();
        Self { path: path.clone(), unknown_parts, containers, is_main: false, is_loaded }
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
    pub fn coverage(&self, needs: &CudaNeeds) -> Coverage {
        let support = |card: ComputeCapability| {
            let chosen =
                self.containers.iter().flat_map(|container| container.choice(card.architecture()));
            let driver = oldest_driver(needs, card);
            let readable = chosen.filter(|entry| !entry.is_zstd || driver >= cuda::FIRST_WITH_ZSTD);
            let supports = readable.map(|entry| support_of(entry, driver));
            (card, supports.max().unwrap_or(CardSupport::None))
        };
        let cards = needs.cards.known_cards().map(support).collect();
        Coverage {
            library: self.path.to_string(),
            size: self.size(),
            is_main: self.is_main,
            cards,
            unknown_parts: self.unknown_parts.clone(),
        }
    }
}

/// The CUDA version of the oldest driver that a host with `card` may have.
fn oldest_driver(needs: &CudaNeeds, card: ComputeCapability) -> MajorMinor {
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

/// The binaries that hold GPU code, the largest first.
pub fn libraries(
    subject: &Subject,
    binaries: &BTreeMap<HostPath, Binary>,
    loaded: &Loaded,
) -> Result<Vec<GpuLibrary>> {
    let mut libraries = Vec::new();
    for (path, binary) in binaries {
        if let (Some(_), Some(file)) = (&binary.linking, subject.host.open(path))
            && holds_kernels(file.data, &binary.containers)?
        {
            libraries.push(GpuLibrary::new(path, file.data, binary, loaded.reached.contains(path)));
        }
    }
    libraries.sort_by_key(|library| Reverse(library.size()));
    mark_main(subject, &mut libraries)?;
    Ok(libraries)
}

/// NVIDIA's compiler leaves one tiny cubin, for its default card, in a library that has no kernel.
fn holds_kernels(file: &TreeFile, containers: &[Container]) -> Result<bool> {
    const LARGEST_READ: u64 = 4096;
    let mut entries = containers.iter().flat_map(|container| &container.entries);
    Ok(match (entries.next(), entries.next()) {
        (None, _) => false,
        (Some(only), None) if only.size() <= LARGEST_READ && containers[0].bare.is_none() => {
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
    let in_use = libraries
        .iter()
        .filter(|library| library.is_loaded && library.standard_containers().next().is_some());
    let largest = in_use.min_by_key(weight).map(|library| library.path.clone());
    let patterns = &subject.recipe.check.gpu_libraries;
    let named = matcher(patterns.iter().map(|pattern| &pattern.0), subject.platform.os)?;
    for library in libraries {
        library.is_main = match patterns.is_empty() {
            true => largest.as_ref() == Some(&library.path),
            false => named.is_match(library.path.to_short_string()),
        };
    }
    Ok(())
}
