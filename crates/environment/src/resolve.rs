//! Bringing a recipe's lock up to date, for the platforms asked for and no others.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail};
use boincpack_cache::Builder;
use boincpack_pack::Digest;
use boincpack_recipe::{
    CondaPin, LOCK_FILE_NAME, Lock, MajorMinor, Platform, Recipe, Section, Selection, WheelPin,
};
use boincpack_support::progress::Reporter;

use crate::conda::{PackageLists, SolveRequest, without_server};
use crate::sources::Sources;
use crate::{cuda_limit, local_sources, tools};

/// What may be done to a lock.
#[derive(Clone, Copy, PartialEq)]
pub enum Locking {
    /// A stale lock is an error.
    Locked,
    /// Solve what is stale, and keep the versions that still fit.
    AsNeeded,
    /// Solve everything for the newest versions.
    Upgrade,
}

/// A lock that is up to date.
pub struct LockUpdate {
    /// The lock as it is now.
    pub lock: Lock,
    /// Whether it differs from the file.
    pub is_changed: bool,
    path: PathBuf,
}

impl LockUpdate {
    /// Writes the lock if it has changed, and says so.
    pub fn save(&self, reporter: &dyn Reporter) -> Result<()> {
        if self.is_changed {
            self.lock.write(&self.path)?;
            reporter.note(&format!("Wrote {}; commit it.", self.path.display()));
        }
        Ok(())
    }
}

/// Solves what is stale among the wanted platforms. Writes nothing but the cache.
pub fn ensure_lock(
    builder: Builder,
    selection: &Selection,
    locking: Locking,
) -> Result<LockUpdate> {
    let update = || update(builder, selection.recipe, &selection.wanted, locking);
    builder.stage("lock", None, || builder.cache.recovering(update))
}

fn update(
    builder: Builder,
    recipe: &Recipe,
    platforms: &[&Platform],
    locking: Locking,
) -> Result<LockUpdate> {
    let path = recipe.folder.join(LOCK_FILE_NAME);
    let on_disk = Lock::read(&path)?;
    let mut lock = on_disk.clone();
    let lists = PackageLists::default();
    for platform in platforms {
        let sources = Sources::new(builder, recipe, platform)?;
        let earlier = lock.platform.remove(&platform.name).filter(|_| locking != Locking::Upgrade);
        let stale = |reason: &str| {
            anyhow!(
                "{} is stale for {}: {reason}. Run `boincpack lock {}` and commit the result",
                path.display(),
                platform.name,
                recipe.folder.display()
            )
        };
        let section = match (staleness(&sources, earlier.as_ref(), &lock)?, earlier) {
            (Some(reason), _) if locking == Locking::Locked => return Err(stale(&reason)),
            (None, Some(fresh)) => match local_sources::replaced(&sources, &fresh) {
                None => fresh,
                Some(file) => {
                    // Only solving shows whether the file came from that folder.
                    let solved = solve(&sources, &lists, Some(&fresh), &mut lock)?;
                    if solved != fresh && locking == Locking::Locked {
                        return Err(stale(&format!("{file} is no longer in its folder")));
                    }
                    solved
                }
            },
            (_, earlier) => solve(&sources, &lists, earlier.as_ref(), &mut lock)?,
        };
        for wheel in local_sources::passed_over(&sources, &section) {
            builder.reporter.note(&format!(
                "warning: {} is newer than the wheel that is locked for {}, and does not ship; `lock --upgrade` takes it",
                wheel.display(),
                platform.name
            ));
        }
        if let (Some(needed), Some(own)) = (section.cuda, platform.cuda())
            && on_disk.platform.get(&platform.name) != Some(&section)
        {
            builder.reporter.note(&format!(
                "The recipe asks for CUDA {needed} on {}, which is for {own}. It gets that, and hosts may need a newer driver.",
                platform.name
            ));
        }
        lock.platform.insert(platform.name.clone(), section);
    }
    let is_changed = lock != on_disk;
    if is_changed {
        let used: BTreeSet<_> =
            lock.platform.values().filter_map(|section| section.bytecode.clone()).collect();
        lock.tool.retain(|name, _| used.contains(name));
    }
    Ok(LockUpdate { lock, is_changed, path })
}

fn inputs(sources: &Sources) -> Digest {
    let Sources { env, platform, channels, .. } = sources;
    let indexes: Vec<String> = env.indexes.iter().map(|index| without_server(index)).collect();
    Digest::of_json(&(
        (&platform.conda_subdir, platform.wheel_tag, &platform.virtual_packages),
        (channels.labels(), indexes),
        (BTreeSet::from_iter(&env.conda), BTreeSet::from_iter(&env.pypi)),
        env.bytecode.unwrap_or(true),
    ))
}

fn staleness(sources: &Sources, section: Option<&Section>, lock: &Lock) -> Result<Option<String>> {
    let Some(section) = section else {
        return Ok(Some("it has no section for that platform".to_owned()));
    };
    let subdir = tools::builder_subdir()?;
    let lacks =
        |tool: &String| lock.tool.get(tool).is_none_or(|by_subdir| !by_subdir.contains_key(subdir));
    Ok(if section.inputs != inputs(sources) {
        Some("the recipe or platform asks for other packages now".to_owned())
    } else if sources.env.from.is_some() && sources.base(&[])?.fingerprint != section.from {
        Some("the environment named by `from` has changed".to_owned())
    } else if section.bytecode.as_ref().is_some_and(lacks) {
        Some("it has no Python that runs on this builder".to_owned())
    } else {
        let rebuilt = local_sources::rebuilt(sources, section)?;
        rebuilt.first().map(|file| format!("{} has been rebuilt", file.display()))
    })
}

fn solve(
    sources: &Sources,
    lists: &PackageLists,
    earlier: Option<&Section>,
    lock: &mut Lock,
) -> Result<Section> {
    let (recipe, platform) = (sources.recipe.path(), &sources.platform.name);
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
    let Sources { builder, platform, env, channels, .. } = sources;
    let mut conda = Vec::new();
    if !env.conda.is_empty() {
        builder.reporter.step(&format!("Solving conda packages for {}", platform.name), 0);
        let problem = SolveRequest {
            channels,
            lists,
            subdir: &platform.conda_subdir,
            virtual_packages: &platform.virtual_packages,
            specs: env.conda.iter().map(ToString::to_string).collect(),
            earlier: earlier.map_or(&[], |section| &section.conda),
            constraints: Vec::new(),
            stay_on_gpu: &[],
        };
        conda = cuda_limit::solve_conda(*builder, problem, platform.cuda())?;
    }
    // Only wheels and an adopted environment need to see files. For a lock of conda packages
    // alone, the one that holds Python is enough.
    let is_python = |pin: &&CondaPin| pin.name_and_version().0 == "python";
    let base = match env.pypi.is_empty() {
        true => sources.base(&Vec::from_iter(conda.iter().filter(is_python).cloned()))?,
        false => sources.base(&conda)?,
    };
    let mut pypi = Vec::new();
    if !env.pypi.is_empty() {
        let wheels = sources.wheels(base.python.as_ref(), &conda)?;
        let provided = wheels.python.distributions(&base.packages)?;
        let earlier = earlier.map_or(&[][..], |section| &section.pypi);
        let wanted = raised_cuda(platform, &conda, &[]).or(platform.cuda());
        pypi = cuda_limit::resolve_wheels(&wheels, &env.pypi, &provided, earlier, wanted)?;
    }
    let cuda = raised_cuda(platform, &conda, &pypi);
    // Hash-based bytecode came with Python 3.7.
    let python = base.python.filter(|python| python.minor >= 7 && env.bytecode.unwrap_or(true));
    let bytecode = python.map(|python| format!("python=3.{}", python.minor));
    if let Some(spec) = &bytecode {
        pin_compiler(sources, lists, spec, lock)?;
    }
    Ok(Section { inputs: inputs(sources), from: base.fingerprint, bytecode, cuda, conda, pypi })
}

/// The CUDA that these packages need, if it is a later one of the platform's major version.
/// Another major version needs another platform, as the checks will say.
fn raised_cuda(platform: &Platform, conda: &[CondaPin], wheels: &[WheelPin]) -> Option<MajorMinor> {
    let own = platform.cuda()?;
    cuda_limit::cuda_of(conda, wheels).filter(|needed| needed.0 == own.0 && *needed > own)
}

/// Pins Python for this builder and, where the channels have it, for the other usual ones, so
/// that one lock serves Linux and Windows builders.
fn pin_compiler(
    sources: &Sources,
    lists: &PackageLists,
    spec: &str,
    lock: &mut Lock,
) -> Result<()> {
    let own = tools::builder_subdir()?;
    let pinned = lock.tool.entry(spec.to_owned()).or_default();
    for subdir in [own, "linux-64", "win-64"] {
        if pinned.contains_key(subdir) {
            continue;
        }
        let specs = [spec.to_owned()];
        match tools::solve_for_builder(sources.builder, &sources.channels, lists, subdir, &specs) {
            Ok(pins) => drop(pinned.insert(subdir.to_owned(), pins)),
            Err(error) if subdir == own => return Err(error.context(format!(
                "compiling bytecode needs {spec} for {own}; add a channel that has it, or set `bytecode = false` under [env]"
            ))),
            Err(_) => {}
        }
    }
    Ok(())
}
