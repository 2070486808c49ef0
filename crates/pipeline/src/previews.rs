//! The uses of the stages that leave no release behind: `check`, `shell`, a dry run, and a benchmark.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use boincpack_boinc::Version;
use boincpack_cache::Builder;
use boincpack_classes::count_twins;
use boincpack_locking::Locking;
use boincpack_model::{Channel, FindingKind, Waivers, version_folder};
use boincpack_recipe::{Platform, Selection};
use boincpack_release::{Numbering, check_cells, read_manifest};
use boincpack_support::spelling::suggest;
use boincpack_trial::run_trials;
use serde::Serialize;

use crate::pipeline::examine;
use crate::{BuildOptions, CheckReport, Outcome, Plan, release};

/// Builds a recipe into a scratch folder, for what its checks and trials find.
pub fn check_recipe(
    builder: Builder,
    selection: &Selection,
    inputs: &[(String, PathBuf)],
) -> Result<Outcome> {
    let numbering = Numbering::default();
    let plan = Plan::new(builder, selection, Locking::AsNeeded, Channel::Beta)?;
    let out = builder.cache.scratch()?;
    // Inputs that are given are tried even so.
    let is_hollow = inputs.is_empty() && plan.waivers.covers_all(FindingKind::Trial);
    let unsigned = BuildOptions::unsigned(out.path(), &numbering, builder.cache);
    let options = BuildOptions { inputs, is_hollow, ..unsigned };
    release(builder, &plan, &options)
}

/// Builds a recipe into `out` quickly, with no checks, as one that fails them is to be looked into.
pub fn build_unchecked(builder: Builder, selection: &Selection, out: &Path) -> Result<()> {
    let numbering = Numbering::default();
    let plan = Plan::new(builder, selection, Locking::AsNeeded, Channel::Beta)?;
    let options =
        BuildOptions { checks: false, ..BuildOptions::unsigned(out, &numbering, builder.cache) };
    release(builder, &plan, &options)?.passed().map(drop)
}

/// Tries a finished release, with `inputs` in the place of some samples. If `platforms` names any,
/// only those are looked at.
pub fn check_release(
    builder: Builder,
    folder: &Path,
    platforms: &[String],
    inputs: &[(String, PathBuf)],
) -> Result<CheckReport> {
    let manifest = read_manifest(folder)?;
    let platforms = Vec::from_iter(platforms.iter().map(|name| name.trim().to_lowercase()));
    let known =
        Vec::from_iter(manifest.cells_by_platform().map(|cells| cells[0].platform.as_str()));
    if let Some(name) = platforms.iter().find(|name| !known.contains(&name.as_str())) {
        bail!("{} has no platform `{name}`. {}", folder.display(), suggest(name, known));
    }
    let is_wanted =
        |platform: &str| platforms.is_empty() || platforms.iter().any(|name| name == platform);
    let cells =
        Vec::from_iter(manifest.cells.iter().filter(|cell| is_wanted(&cell.platform)).cloned());
    builder.stage("verify", None, || check_cells(folder, &manifest, &cells, builder.reporter))?;
    let trials =
        builder.stage("trial", None, || run_trials(builder, folder, &platforms, inputs))?;
    let mut report = CheckReport::of_trials(&manifest, trials);
    report.cells.retain(|cell, _| is_wanted(cell.split('/').next().unwrap_or_default()));
    Ok(report)
}

/// What `--dry-run` prints.
#[derive(Serialize)]
pub struct Preview {
    /// BOINC's name for the app.
    pub app: String,
    /// The channel.
    pub channel: Channel,
    /// The number.
    pub version: Version,
    /// The cells, by platform, then by group.
    pub cells: Vec<PlannedCell>,
    waivers: Waivers,
    /// The most cells that the recipe has, built now or not, without twins.
    versions: usize,
    /// How many twins the cells will need, as far as that is known before.
    pub twins: usize,
    is_widened: bool,
}

/// One app version that would be built.
#[derive(Serialize)]
pub struct PlannedCell {
    /// The platform's name.
    pub platform: String,
    /// Its group of cards, if GPU code is split.
    pub group: Option<String>,
    plan_class: String,
    /// Where the app version goes, within the output folder.
    pub folder: String,
    /// The files of the locked packages.
    pub packages: Vec<String>,
}

/// What carrying out `plan` would give. Nothing but the cache is written.
pub fn preview(builder: Builder, plan: &Plan, options: &BuildOptions) -> Result<Preview> {
    let options = &BuildOptions { checks: false, ..*options };
    let version = foresee_version(builder, plan, options)?;
    // Only a split makes the cells depend on what the packages hold.
    let platforms = plan.platforms.iter().map(|planned| match planned.groups.is_empty() {
        true => Ok(planned.clone()),
        false => builder.cache.recovering(|| Ok(examine(builder, plan, planned, options)?.classes)),
    });
    let platforms: Vec<_> = platforms.collect::<Result<_>>()?;
    let mut cells = Vec::new();
    for classes in &platforms {
        let Platform { name, boinc_platform, .. } = classes.platform;
        let locked = plan.lock().platform.get(name);
        let conda = locked.iter().flat_map(|section| &section.conda).map(|pin| &pin.file);
        let files =
            conda.chain(locked.iter().flat_map(|section| &section.pypi).map(|pin| &pin.file));
        cells.extend(classes.cells().into_iter().map(|(group, named)| PlannedCell {
            platform: name.clone(),
            group,
            folder: version_folder(&plan.app(), version, boinc_platform, &named.class.name),
            plan_class: named.class.name,
            packages: files.clone().cloned().collect(),
        }));
    }
    let Plan { channel, versions, is_widened, .. } = *plan;
    let waivers = plan.waivers.clone();
    let twins = count_twins(&platforms);
    Ok(Preview { app: plan.app(), channel, version, cells, waivers, versions, twins, is_widened })
}

fn foresee_version(builder: Builder, plan: &Plan, options: &BuildOptions) -> Result<Version> {
    if let Some(version) = options.numbering.foreseen(plan.recipe.app.version) {
        return Ok(version);
    }
    builder
        .reporter
        .note("Packing into the cache, as the number depends on whether the content has changed.");
    let scratch = builder.cache.scratch()?;
    Ok(release(builder, plan, &BuildOptions { out: scratch.path(), ..*options })?.passed()?.version)
}

/// Runs the stages up to the static checks, to time them. What they find is dropped.
pub fn examine_all(builder: Builder, plan: &Plan, options: &BuildOptions) -> Result<()> {
    plan.platforms.iter().try_for_each(|planned| examine(builder, plan, planned, options).map(drop))
}
