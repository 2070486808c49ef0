//! Solving one platform's section of a lock.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail};
use boincpack_cache::Builder;
use boincpack_pack::Digest;
use boincpack_packages::conda::{PackageLists, SolveRequest, explain_failure, without_server};
use boincpack_packages::no_solution::if_solvable;
use boincpack_packages::{Python, Sources, nvidia_packages, only_python};
use boincpack_recipe::{
    CondaPin, DirectKind, Lock, Platform, Requirement, Section, WheelPin, parse_conda_spec,
};
use boincpack_support::progress::Silent;
use boincpack_support::text::listed;
use boincpack_target::MajorMinor;
use boincpack_wheels::{WheelResolver, fall_backs, label_of};

use crate::{cuda_limit, local_sources};

/// A fingerprint of what the recipe and the platform ask for.
pub fn inputs(sources: &Sources) -> Digest {
    let Sources { env, platform, channels, .. } = sources;
    let labels = |urls: &[String]| Vec::from_iter(urls.iter().map(|url| without_server(url)));
    let first_keys = Digest::of_json(&(
        (&platform.conda_subdir, platform.wheel_tag, &platform.virtual_packages),
        (channels.labels(), labels(&env.indexes)),
        (BTreeSet::from_iter(&env.conda), BTreeSet::from_iter(env.pypi.iter().map(label_of))),
        env.bytecode.unwrap_or(true),
    ));
    let later_keys = (
        BTreeSet::from_iter(&env.build),
        BTreeSet::from_iter(&env.constraints),
        BTreeSet::from_iter(&env.overrides),
        labels(&env.find_links),
        env.prereleases.unwrap_or(false),
    );
    // A lock from before these keys must stay fresh.
    let without_ties = match later_keys == Default::default() {
        true => first_keys,
        false => Digest::of_json(&(first_keys, later_keys)),
    };
    let ties =
        Vec::from_iter(env.index_for.iter().map(|(name, index)| (name, without_server(index))));
    match (&ties[..], env.default_index.unwrap_or(true)) {
        ([], true) => without_ties,
        tied => Digest::of_json(&(without_ties, tied)),
    }
}

/// Keeps what it can of `earlier`, and adds the builder's tools to `lock`.
pub fn solve(
    sources: &Sources,
    lists: &PackageLists,
    earlier: Option<&Section>,
    lock: &mut Lock,
) -> Result<Section> {
    let recipe = sources.recipe.path();
    let platform = &sources.platform.name;
    let solved = solve_packages(sources, lists, earlier, lock).and_then(|section| {
        match local_sources::rebuilt(sources, &section)?.first() {
            Some(file) => bail!(
                "{} is not the file that the index lists under that name; index its folder again, or give it a new version",
                file.display()
            ),
            None => Ok(section),
        }
    });
    solved.with_context(|| format!("cannot lock {} for {platform}", recipe.display()))
}

fn solve_packages(
    sources: &Sources,
    lists: &PackageLists,
    earlier: Option<&Section>,
    lock: &mut Lock,
) -> Result<Section> {
    let Sources { platform, env, .. } = sources;
    let conda = solve_conda(sources, lists, earlier.map_or(&[], |section| &section.conda))?;
    // Only wheels and an adopted environment need to see files. For a lock of conda packages
    // alone, the one that holds Python is enough.
    let base = match env.pypi.is_empty() {
        true => sources.base(&only_python(&conda))?,
        false => sources.base(&conda)?,
    };
    let builder = base.python.as_ref().and_then(|python| builder_python(sources, python));
    if let Some(spec) = &builder {
        pin_python(sources, lists, spec, ("making its wheels", ""), lock)?;
    }
    let mut pypi = Vec::new();
    if !env.pypi.is_empty() {
        let wheels =
            WheelResolver::new(sources, base.python.as_ref(), &conda, lock, builder.as_deref())?;
        let request =
            wheels.request(&base.packages, earlier.map_or(&[], |section| &section.pypi))?;
        let wanted = raised_cuda(platform, &conda, &[]).or(platform.cuda());
        let bounds;
        (pypi, bounds) = cuda_limit::resolve_wheels(&wheels, &request, wanted)?;
        let warnings = fall_backs(&wheels, &request, &bounds, &pypi);
        for warning in warnings.unwrap_or_else(|error| vec![format!("warning: {error:#}")]) {
            sources.builder.reporter.note(&warning);
        }
    }
    let cuda = raised_cuda(platform, &conda, &pypi);
    // An adopted environment may hold libraries that no pin names.
    if let Some(MajorMinor(major, _)) = platform.cuda().filter(|_| env.from.is_none()) {
        let conda = Vec::from_iter(conda.iter().map(|pin| pin.name_and_version().0));
        let wheels = Vec::from_iter(pypi.iter().map(|pin| pin.name.as_str()));
        if let Some(lack) = nvidia_packages::lacking_for_cupy(&conda, &wheels, major) {
            sources.builder.reporter.note(&format!("warning: on {}, {lack}", platform.name));
        }
    }
    // Hash-based bytecode came with Python 3.7.
    let python = base.python.filter(|python| python.minor >= 7 && env.bytecode.unwrap_or(true));
    let bytecode = python.map(|python| format!("python=3.{}", python.minor));
    if let Some(spec) = &bytecode {
        let purpose = ("compiling bytecode", ", or set `bytecode = false` under [env]");
        pin_python(sources, lists, spec, purpose, lock)?;
    }
    Ok(Section {
        inputs: inputs(sources),
        from: base.fingerprint,
        bytecode,
        builder,
        cuda,
        conda,
        pypi,
    })
}

fn solve_conda(
    sources: &Sources,
    lists: &PackageLists,
    earlier: &[CondaPin],
) -> Result<Vec<CondaPin>> {
    let Sources { builder, platform, env, channels, .. } = sources;
    if env.conda.is_empty() {
        return Ok(Vec::new());
    }
    builder.reporter.step(&format!("Solving conda packages for {}", platform.name), 0);
    let request = SolveRequest {
        channels,
        lists,
        subdir: &platform.conda_subdir,
        virtual_packages: &platform.virtual_packages,
        processor: platform.processor_level().conda_name(),
        specs: env.conda.iter().map(ToString::to_string).collect(),
        earlier,
        constraints: Vec::new(),
        stay_on_gpu: &[],
    };
    let explain =
        |error| explain_failure(*builder, &request, platform, &sources.recipe.folder, error);
    let pins =
        cuda_limit::solve_conda(*builder, request.clone(), platform.cuda()).map_err(explain)?;
    if let Some(glibc) = platform.virtual_version("__glibc") {
        let held = held_back_by_glibc(*builder, request, platform, &pins)?;
        if !held.is_empty() {
            let platform = &platform.name;
            let held = listed(held);
            builder.reporter.note(&format!("warning: {platform} gets {held}, as its hosts may have no newer glibc than {glibc}."));
        }
    }
    Ok(pins)
}

/// Those of the recipe's own conda packages that a newer glibc would give another version.
fn held_back_by_glibc(
    builder: Builder,
    request: SolveRequest,
    platform: &Platform,
    pins: &[CondaPin],
) -> Result<Vec<String>> {
    let specs = request.specs.iter().filter_map(|spec| parse_conda_spec(spec).ok());
    let named = Vec::from_iter(specs.map(|spec| spec.name.to_string()));
    let is_new = |pin: &&CondaPin| !request.earlier.contains(pin);
    let chosen = pins.iter().filter(is_new).map(CondaPin::name_and_version);
    let chosen = Vec::from_iter(chosen.filter(|(name, _)| named.iter().any(|own| own == name)));
    if chosen.is_empty() {
        return Ok(Vec::new());
    }
    let mut virtual_packages = request.virtual_packages.clone();
    virtual_packages.insert("__glibc".to_owned(), "2.99".to_owned());
    let request = SolveRequest { virtual_packages: &virtual_packages, ..request };
    let quiet = Builder { reporter: &Silent, ..builder };
    let freed =
        if_solvable(cuda_limit::solve_conda(quiet, request, platform.cuda()))?.unwrap_or_default();
    let freed = BTreeMap::from_iter(freed.iter().map(CondaPin::name_and_version));
    let number = |version: &str| version.parse::<rattler_conda_types::Version>().ok();
    let held = chosen.into_iter().filter_map(|(name, version)| {
        let newer = freed.get(name).filter(|other| number(other) > number(version))?;
        Some(format!("{name} {version} and not {newer}"))
    });
    Ok(held.collect())
}

/// The Python that uv must run with, if its own will not do: to build, or to know free-threaded wheels.
fn builder_python(sources: &Sources, python: &Python) -> Option<String> {
    let env = &sources.env;
    let mut direct = env.pypi.iter().filter_map(Requirement::as_direct);
    let builds = !env.build.is_empty() || direct.any(|direct| direct.kind != DirectKind::Wheel);
    let package = if python.is_free_threaded { "python-freethreading" } else { "python" };
    (!env.pypi.is_empty() && (builds || python.is_free_threaded))
        .then(|| format!("{package}=3.{}", python.minor))
}

/// The CUDA that these packages need, if it is a later one of the platform's major version.
/// Another major version needs another platform, as the checks will say.
fn raised_cuda(platform: &Platform, conda: &[CondaPin], wheels: &[WheelPin]) -> Option<MajorMinor> {
    let own = platform.cuda()?;
    cuda_limit::cuda_of(conda, wheels).filter(|needed| needed.0 == own.0 && *needed > own)
}

/// Pins Python for this builder and, where the channels have it, for the other usual ones, so
/// that one lock serves Linux and Windows builders.
fn pin_python(
    sources: &Sources,
    lists: &PackageLists,
    spec: &str,
    (purpose, way_out): (&str, &str),
    lock: &mut Lock,
) -> Result<()> {
    let own = boincpack_tools::builder_subdir()?;
    let pinned = lock.tool.entry(spec.to_owned()).or_default();
    for subdir in [own, "linux-64", "win-64"] {
        if pinned.contains_key(subdir) {
            continue;
        }
        let specs = [spec.to_owned()];
        match boincpack_tools::solve_for_builder(
            sources.builder,
            &sources.channels,
            lists,
            subdir,
            &specs,
        ) {
            Ok(pins) => drop(pinned.insert(subdir.to_owned(), pins)),
            Err(error) if subdir == own => {
                return Err(error.context(format!(
                    "{purpose} needs {spec} for {own}; add a channel that has it{way_out}"
                )));
            }
            Err(_) => {}
        }
    }
    Ok(())
}
