//! Bringing a recipe's lock up to date, for the platforms asked for and no others.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use boincpack_cache::Builder;
use boincpack_model::normalise_name;
use boincpack_packages::Sources;
use boincpack_packages::conda::PackageLists;
use boincpack_recipe::{LOCK_FILE_NAME, Lock, Platform, Recipe, Section, Selection};
use boincpack_support::progress::Reporter;
use boincpack_support::spelling::suggest;
use boincpack_support::text::listed;

use crate::solving::{inputs, solve};
use crate::{data, local_sources};

/// What may be done to a lock.
#[derive(Clone, Copy, PartialEq)]
pub enum Locking<'a> {
    /// A stale lock is an error.
    Locked,
    /// Solve what is stale, and keep the versions that still fit.
    AsNeeded,
    /// Solve everything for the newest versions.
    Upgrade,
    /// Take the newest versions of these packages, and keep the others' where they still fit.
    UpgradeOnly(&'a [String]),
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
    let upgraded = if let Locking::UpgradeOnly(names) = locking { names } else { &[] };
    let packages =
        Vec::from_iter(upgraded.iter().filter(|name| !recipe.data.contains_key(*name)).cloned());
    ensure_all_locked(&lock, platforms, &packages).with_context(|| path.display().to_string())?;
    lock.data = data::pins(builder, recipe, &on_disk.data, locking)?;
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
            (_, Some(before)) if let Some(rest) = without(&before, &packages) => {
                let solved = solve(&sources, &lists, Some(&rest), &mut lock)?;
                builder.reporter.note(&describe_moves(&platform.name, &before, &solved));
                solved
            }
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
        let used: BTreeSet<_> = lock.platform.values().flat_map(Section::tools).cloned().collect();
        lock.tool.retain(|name, _| used.contains(name));
    }
    Ok(LockUpdate { lock, is_changed, path })
}

fn staleness(sources: &Sources, section: Option<&Section>, lock: &Lock) -> Result<Option<String>> {
    let Some(section) = section else {
        return Ok(Some("it has no section for that platform".to_owned()));
    };
    let subdir = boincpack_tools::builder_subdir()?;
    let lacks =
        |tool: &String| lock.tool.get(tool).is_none_or(|by_subdir| !by_subdir.contains_key(subdir));
    Ok(if section.inputs != inputs(sources) {
        Some("the recipe or platform asks for other packages now".to_owned())
    } else if sources.env.from.is_some() && sources.base(&[])?.fingerprint != section.from {
        Some("the environment named by `from` has changed".to_owned())
    } else if section.tools().any(lacks) {
        Some("it has no Python that runs on this builder".to_owned())
    } else if let Some(file) = local_sources::rebuilt(sources, section)?.first() {
        Some(format!("{} has been rebuilt", file.display()))
    } else {
        local_sources::changed_folder(sources, section, lock)?
            .map(|folder| format!("the package in {folder} has changed"))
    })
}

/// `section` without the pins of these packages. `None` if it has none of them.
fn without(section: &Section, names: &[String]) -> Option<Section> {
    let is_kept =
        |name: &str| names.iter().all(|named| normalise_name(named) != normalise_name(name));
    let mut rest = section.clone();
    rest.conda.retain(|pin| is_kept(pin.name_and_version().0));
    rest.pypi.retain(|pin| is_kept(&pin.name));
    (rest != *section).then_some(rest)
}

fn ensure_all_locked(lock: &Lock, platforms: &[&Platform], names: &[String]) -> Result<()> {
    let sections = platforms.iter().filter_map(|platform| lock.platform.get(&platform.name));
    let locked = BTreeSet::from_iter(
        sections.flat_map(Section::versions).map(|(name, _)| normalise_name(name)),
    );
    for name in names {
        ensure!(
            locked.contains(&normalise_name(name)),
            "`{name}` is neither a recipe's folder nor a package in the lock. {}",
            suggest(name, locked.iter().map(String::as_str))
        );
    }
    Ok(())
}

/// Says what an upgrade of some packages has moved.
fn describe_moves(platform: &str, before: &Section, after: &Section) -> String {
    let earlier = BTreeMap::from_iter(before.versions());
    let moves = after.versions().filter_map(|(name, version)| match earlier.get(name) {
        Some(old) if *old == version => None,
        Some(old) => Some(format!("{name} from {old} to {version}")),
        None => Some(format!("{name} {version}, which is new")),
    });
    match listed(moves) {
        _ if before == after => {
            format!("On {platform}, nothing newer fits the recipe and the other locked versions.")
        }
        moves if moves.is_empty() => {
            format!("On {platform}, the upgrade takes a newer build or commit of the same version.")
        }
        moves => format!("On {platform}, the upgrade moves {moves}."),
    }
}
