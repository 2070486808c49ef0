//! Keeping a solve within a platform's version of CUDA, or as near to it as the recipe allows.

use std::collections::BTreeMap;

use anyhow::Result;
use boincpack_cache::Builder;
use boincpack_packages::conda::{self, SolveRequest};
use boincpack_packages::no_solution::if_solvable;
use boincpack_recipe::{CondaPin, WheelPin};
use boincpack_support::text::listed;
use boincpack_target::MajorMinor;
use boincpack_wheels::{WheelRequest, WheelResolver, explain_failure};

/// The conda packages that are numbered as CUDA is. Every library's package depends on one.
const CONDA_TOOLKIT: [&str; 7] = [
    "cuda-version",
    "cudatoolkit",
    "cuda-cudart",
    "cuda-nvcc",
    "cuda-nvcc-tools",
    "cuda-nvrtc",
    "libnvjitlink",
];
/// The wheels that are numbered as CUDA is. Up to CUDA 12, NVIDIA's names end like `-cu12`.
const WHEEL_TOOLKIT: [&str; 6] = [
    "cuda-toolkit",
    "nvidia-cuda-nvcc",
    "nvidia-cuda-nvrtc",
    "nvidia-cuda-runtime",
    "nvidia-nvjitlink",
    "nvidia-nvvm",
];
const LAST_MINOR: u32 = 9;

/// Conda packages for no newer a CUDA than `wanted`, or than the oldest that the recipe allows.
pub fn solve_conda(
    builder: Builder,
    request: SolveRequest,
    wanted: Option<MajorMinor>,
) -> Result<Vec<CondaPin>> {
    let newest = conda::solve(builder, &request)?;
    let Some(wanted) = wanted.filter(|wanted| cuda_of(&newest, &[]) > Some(*wanted)) else {
        return Ok(newest);
    };
    for limit in limits_from(wanted) {
        let constraints = CONDA_TOOLKIT.map(|name| format!("{name} <{}", next(limit))).to_vec();
        // Otherwise the newest build for the CPU would win over an older one for the GPU.
        let request = SolveRequest { constraints, stay_on_gpu: &newest, ..request.clone() };
        if let Some(limited) = if_solvable(conda::solve(builder, &request))? {
            let [newest, kept] =
                [&newest, &limited].map(|pins| pins.iter().map(CondaPin::name_and_version));
            note_held_back(builder, limit, newest.collect(), kept);
            return Ok(limited);
        }
    }
    Ok(newest)
}

/// The same for wheels. It also gives the bounds that this took.
pub fn resolve_wheels(
    resolver: &WheelResolver,
    request: &WheelRequest,
    wanted: Option<MajorMinor>,
) -> Result<(Vec<WheelPin>, Vec<String>)> {
    let newest = resolver
        .resolve(request, &[])
        .map_err(|error| explain_failure(resolver, request, error))?;
    let has_cuda = |pins: &[WheelPin]| pins.iter().any(|pin| pin.name.starts_with("nvidia-"));
    let Some(wanted) = wanted.filter(|_| has_cuda(&newest)) else {
        return Ok((newest, Vec::new()));
    };
    for limit in limits_from(wanted) {
        let toolkit = toolkit_bounds(limit, &newest);
        let with_libraries = [toolkit.clone(), library_bounds(resolver, limit)?].concat();
        // A library that the recipe asks for by version runs on any driver of its major version.
        let mut attempts = vec![with_libraries, toolkit];
        attempts.dedup();
        for bounds in attempts {
            let limited = if_solvable(resolver.resolve(request, &bounds))?;
            // A release from before a package used CUDA meets any bound.
            if let Some(limited) = limited.filter(|pins| has_cuda(pins)) {
                let [newest, kept] = [&newest, &limited]
                    .map(|pins| pins.iter().map(|pin| (pin.name.as_str(), pin.version.as_str())));
                note_held_back(resolver.builder, limit, newest.collect(), kept);
                return Ok((limited, bounds));
            }
        }
    }
    Ok((newest, Vec::new()))
}

/// Names each package that the limit has given another version. Both lists hold names and versions.
fn note_held_back<'a>(
    builder: Builder,
    limit: MajorMinor,
    newest: BTreeMap<&str, &str>,
    kept: impl Iterator<Item = (&'a str, &'a str)>,
) {
    let held = kept.filter_map(|(name, version)| {
        let newest = newest.get(name).filter(|newest| **newest != version)?;
        Some(format!("{name} {version} (not {newest})"))
    });
    let held = listed(held);
    if !held.is_empty() {
        builder.reporter.note(&format!("To keep to CUDA {limit}, the lock takes {held}."));
    }
}

/// The newest version of CUDA that these packages are for.
pub fn cuda_of(conda: &[CondaPin], wheels: &[WheelPin]) -> Option<MajorMinor> {
    let conda = conda.iter().map(CondaPin::name_and_version);
    let conda = conda.filter(|(name, _)| CONDA_TOOLKIT.contains(name));
    let wheels = wheels.iter().map(|pin| (split_major(&pin.name).0, pin.version.as_str()));
    let wheels = wheels.filter(|(name, _)| WHEEL_TOOLKIT.contains(name));
    conda.chain(wheels).filter_map(|(_, version)| version.parse().ok()).max()
}

/// `wanted`, then each later version of its major version.
fn limits_from(wanted: MajorMinor) -> impl Iterator<Item = MajorMinor> {
    (wanted.1..=LAST_MINOR).map(move |minor| MajorMinor(wanted.0, minor))
}

fn next(version: MajorMinor) -> MajorMinor {
    MajorMinor(version.0, version.1 + 1)
}

/// A wheel's name without an ending such as `-cu12`, and that number.
fn split_major(name: &str) -> (&str, Option<u32>) {
    let parts = name.rsplit_once("-cu").and_then(|(stem, major)| Some((stem, major.parse().ok()?)));
    parts.map_or((name, None), |(stem, major)| (stem, Some(major)))
}

/// Bounds on the runtime and the compilers, and a ban on any of `found` for a later major version.
fn toolkit_bounds(limit: MajorMinor, found: &[WheelPin]) -> Vec<String> {
    let endings = ["", "-cu11", "-cu12"];
    let names = WHEEL_TOOLKIT.iter().flat_map(|name| endings.map(|end| format!("{name}{end}")));
    let too_new = found.iter().filter(|pin| split_major(&pin.name).1 > Some(limit.0));
    let bans = too_new.map(|pin| format!("{}<0", pin.name));
    names.map(|name| format!("{name}<{}", next(limit))).chain(bans).collect()
}

/// cuBLAS, cuFFT and the others have numbers of their own. NVIDIA's `cuda-toolkit` package lists
/// those of each release, where the indexes have it.
fn library_bounds(resolver: &WheelResolver, limit: MajorMinor) -> Result<Vec<String>> {
    let libraries = "cublas,cufft,curand,cusolver,cusparse,npp,nvjpeg";
    let release =
        if_solvable(resolver.versions_for(format!("cuda-toolkit[{libraries}]=={limit}.*")))?;
    let libraries =
        release.iter().flatten().filter(|(name, _)| !WHEEL_TOOLKIT.contains(&split_major(name).0));
    Ok(libraries.map(|(name, version)| format!("{name}<={version}")).collect())
}
