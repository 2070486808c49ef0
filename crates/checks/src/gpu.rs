//! Whether the GPU code can run on every card and driver that a plan class admits.

use anyhow::Result;
use boincpack_binaries::fatbin::{self, Code, Container};
use boincpack_boinc::ComputeCapability;
use boincpack_boinc::server::{GpuNeeds, PlanClass};
use boincpack_environment::matcher;
use boincpack_environment::platform::MajorMinor;
use boincpack_environment::recipe::FILE_NAME as RECIPE;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::native::Loaded;
use crate::shipped::name_of;
use crate::{Finding, Kind, Subject};

/// A file that holds GPU code.
pub struct Library {
    pub path: String,
    pub containers: Vec<Container>,
    /// Whether the app cannot work without its code.
    is_main: bool,
    is_loaded: bool,
}

/// One line of the table of GPU code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub library: String,
    pub size: u64,
    pub is_main: bool,
    /// For each card that the class admits.
    pub cards: Vec<(ComputeCapability, Service)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Service {
    None,
    /// The driver must compile it first, which can take minutes.
    Ptx,
    Code,
}

impl Library {
    pub fn size(&self) -> u64 {
        self.containers.iter().map(|container| container.range.end - container.range.start).sum()
    }

    /// Many containers are for one architecture alone, so any that serves the card counts.
    pub fn coverage(&self, needs: &GpuNeeds) -> Coverage {
        let service = |card: ComputeCapability| {
            let chosen =
                self.containers.iter().flat_map(|container| container.choice(card.architecture()));
            let services = chosen.map(|entry| match entry.code {
                Code::Ptx { version } if toolkit_of(version) <= needs.min_cuda_version => {
                    Service::Ptx
                }
                Code::Cubin => Service::Code,
                _ => Service::None,
            });
            (card, services.max().unwrap_or(Service::None))
        };
        let cards = needs.cards().map(service).collect();
        Coverage { library: self.path.clone(), size: self.size(), is_main: self.is_main, cards }
    }
}

/// The CUDA version that brought a version of PTX, as plan classes write it.
fn toolkit_of((major, minor): (u16, u16)) -> u32 {
    match (u32::from(major), u32::from(minor)) {
        (6, minor @ 3..) => 10_000 + 10 * (minor - 3),
        (..=6, _) => 0,
        (8, minor @ 7..) => 12_000 + 10 * (minor + 1),
        (major, minor) => 1000 * (major + 4) + 10 * minor,
    }
}

/// The cell's GPU libraries, the largest first.
pub fn libraries(subject: &Subject, loaded: &Loaded) -> Result<Vec<Library>> {
    let read = |path: &String| {
        let file = subject.shipped.open(path).expect("a binary is a file");
        let (containers, is_loaded) =
            (fatbin::read(file.input.content.open()?)?, loaded.reached.contains(path));
        Ok(Library { path: path.clone(), containers, is_main: false, is_loaded })
    };
    let mut libraries: Vec<Library> =
        loaded.binaries.par_iter().map(|(path, _)| read(path)).collect::<Result<_>>()?;
    libraries
        .retain(|library| library.containers.iter().any(|container| !container.entries.is_empty()));
    libraries.sort_by_key(|library| std::cmp::Reverse(library.size()));

    // The app calls its Python packages' code itself, and only some of what they link to.
    let is_own = |library: &&Library| {
        library.path.contains("/site-packages/") || library.path.starts_with("$APP/")
    };
    let in_use = || libraries.iter().filter(|library| library.is_loaded);
    let largest = in_use().find(is_own).or(in_use().next()).map(|library| library.path.clone());
    let patterns = &subject.recipe.check.gpu_libraries;
    let named = matcher(patterns.iter().map(|pattern| &pattern.0), subject.platform.os)?;
    for library in &mut libraries {
        library.is_main = match patterns.is_empty() {
            true => largest.as_ref() == Some(&library.path),
            false => named.is_match(library.path.trim_start_matches("$ENV/")),
        };
    }
    Ok(libraries)
}

pub(crate) fn check(subject: &Subject, libraries: &[Library], class: &PlanClass) -> Vec<Finding> {
    let Some(needs) = &class.gpu else {
        return Vec::new();
    };
    let mut findings = Vec::from_iter(newer_runtimes(subject, libraries, needs));
    for library in libraries.iter().filter(|library| library.is_main || library.is_loaded) {
        let cards = library.coverage(needs).cards.into_iter();
        let unserved = cards.filter(|(_, service)| *service == Service::None);
        let unserved: Vec<String> = unserved.map(|(card, _)| card.to_string()).collect();
        if !unserved.is_empty() {
            let finding = Kind::GpuCode.error(
                &library.path,
                format!("it holds nothing that runs on compute capability {}", unserved.join(", ")),
                "use another build, or set min_compute_capability or max_compute_capability under [resources]",
            );
            findings.push(finding.fatal_if(library.is_main));
        }
    }
    if !libraries.is_empty() && needs.ram_mib.is_none() {
        let cause = "it states no GPU memory, so the smallest cards get work";
        findings.push(Kind::GpuMemory.warning(RECIPE, cause, "set [resources] gpu_ram"));
    }
    if libraries.is_empty() && !subject.shipped.paths().any(gives_kernels_at_run_time) {
        findings.push(Kind::GpuCode.warning(
            RECIPE,
            "its tasks take a GPU, and nothing in the cell holds GPU code",
            "pin a CUDA build of the main package, or use a CPU platform",
        ));
    }
    findings
}

/// A compiler of GPU code, or kernels in a file of their own.
fn gives_kernels_at_run_time(path: &str) -> bool {
    let name = name_of(path).to_lowercase();
    ["nvrtc", "nvvm"].iter().any(|compiler| name.contains(compiler))
        || [".ptx", ".cubin", ".fatbin", ".cl"].iter().any(|ending| name.ends_with(ending))
}

fn newer_runtimes(subject: &Subject, libraries: &[Library], needs: &GpuNeeds) -> Vec<Finding> {
    let shared = subject.shipped.files().filter_map(|file| {
        let name = name_of(file.path);
        let in_name = name.strip_prefix("libcudart.so.").filter(|version| version.contains('.'));
        // Since CUDA 11, a DLL's name and a soname keep one number for a whole major version.
        let is_runtime = name.starts_with("libcudart.so") || name.starts_with("cudart64_");
        let is_packaged = is_runtime && file.owner.name.contains("cuda");
        let version = in_name.or(is_packaged.then_some(&file.owner.version)).or_else(|| {
            name.strip_prefix("libcudart.so.").or(name.strip_prefix("cudart64_")?.get(..2))
        });
        Some((file.path, version?.parse::<MajorMinor>().ok()?.as_cuda_version()))
    });
    // A runtime that is linked in shows only in the PTX, and runs on any driver of its major version.
    let linked = libraries.iter().filter(|library| library.is_loaded).filter_map(|library| {
        let entries = library.containers.iter().flat_map(|container| &container.entries);
        let toolkits = entries.filter_map(|entry| match entry.code {
            Code::Ptx { version } => Some(toolkit_of(version) / 1000 * 1000),
            _ => None,
        });
        Some((library.path.as_str(), toolkits.max()?))
    });
    let newer = shared.chain(linked).filter(|(_, version)| *version > needs.min_cuda_version);
    let shown = |version: u32| format!("{}.{}", version / 1000, version % 1000 / 10);
    let refuse = |(path, version)| {
        let (needed, lowest) = (shown(version), shown(needs.min_cuda_version));
        Kind::CudaRuntime.error(
            path,
            format!(
                "it needs a driver for CUDA {needed}, and the class admits drivers for {lowest}"
            ),
            format!("pin a build for CUDA {lowest}, or use a platform for CUDA {needed}"),
        )
    };
    newer.map(refuse).collect()
}
