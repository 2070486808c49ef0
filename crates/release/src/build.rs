//! Carrying out a plan: prepare, pack, emit, try, sign.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use boincpack_environment::Builder;
use boincpack_environment::cache::Cache;
use boincpack_pack::write::Settings;
use boincpack_pack::{Index, Job, TreePath, TreeRef};

use crate::inventory::{largest_files, packages};
use crate::keys::SigningKey;
use crate::label::Labeller;
use crate::manifest::{self, Cell, Manifest, Package, SignedWith, TrialSettings};
use crate::output::Output;
use crate::packing::{self, Built};
use crate::plan::{Plan, PlannedCell};
use crate::prepare::{self, Prepared};
use crate::signing::Signer;
use crate::verdict::{Refused, Verdicts};
use crate::{emit, guards, launchers, project_files};

pub(crate) const TIER_VARIABLE: &str = "BOINCPACK_GPU_TIER";
/// So that a small change leaves the templates, and a project's `create_work` line, as they are.
const DISK_BOUND_STEP: u64 = 250_000_000;

/// Runs the job of the unsigned release in a folder.
pub type Trial<'a> = &'a dyn Fn(&Path) -> Result<Verdicts>;

pub struct Options<'a> {
    pub out: &'a Path,
    pub key: Option<&'a SigningKey>,
    pub settings: Settings,
    pub checks: bool,
    pub trial: Option<Trial<'a>>,
    /// In the place of the plan's channel and number.
    pub label: Option<Labeller<'a>>,
    /// Where finished packs are kept: the builder's cache, except in a benchmark.
    pub packs: &'a Cache,
}

/// If a check fails, nothing is written and the error is a [`Refused`].
pub fn release(builder: Builder, plan: &Plan, options: &Options) -> Result<Manifest> {
    let (output, recipe) = (Output::open(options.out)?, plan.recipe);
    let staging = output.staging();
    for cell in &plan.cells {
        guards::output_is_apart(recipe, cell.target, options.out)?;
    }
    let mut cells = Vec::new();
    for prepared in prepare::all(builder, plan, options.checks, options.key)? {
        let written = write_platform(builder, plan, &prepared, options, &staging);
        cells.extend(
            written.with_context(|| format!("cannot build {}", prepared.cells[0].platform))?,
        );
    }
    let mut manifest = describe(plan, cells, options.checks);
    if let Some(label) = options.label {
        let labelled = label(&manifest)?.put_on(&manifest)?;
        for (old, new) in manifest.cells.iter().zip(&labelled.cells) {
            fs_err::create_dir_all(staging.join(new.folder.parent().unwrap_or_default()))?;
            fs_err::rename(old.folder.under(&staging), new.folder.under(&staging))?;
        }
        manifest = labelled;
    }
    let samples = recipe.samples().map(|(name, path)| Ok((name.to_owned(), fs_err::read(path)?)));
    let samples = samples.collect::<Result<_>>()?;
    project_files::write(&staging, &mut manifest, &samples)?;
    if let Some(trial) = options.trial.filter(|_| options.checks) {
        manifest.write(&staging)?;
        // What a trial measures differs from run to run, so none of it is recorded.
        let verdicts = Refused::if_any_error(trial(&staging)?)?;
        for cell in &mut manifest.cells {
            cell.checks.was_tried =
                verdicts.get(&cell.name()).is_some_and(|verdict| verdict.was_tried);
        }
        project_files::write(&staging, &mut manifest, &samples)?;
    }
    if let Some(key) = options.key {
        Signer { key: Some(key), published: None }.write(
            &staging,
            &staging,
            &mut manifest,
            builder.reporter,
        )?;
    }
    output.commit(&manifest)?;
    Ok(manifest)
}

fn describe(plan: &Plan, cells: Vec<Cell>, checked: bool) -> Manifest {
    let (recipe, check) = (plan.recipe, &plan.recipe.check);
    let mut workunit = recipe.workunit.templates(&recipe.resources);
    if recipe.resources.disk.is_none() {
        // The scheduler foresees neither the download nor the install, so the bound has to.
        let sizes = cells.iter().map(|cell| cell.download_size + cell.installed_size);
        workunit.disk_bound += sizes.max().unwrap_or(0).next_multiple_of(DISK_BOUND_STEP);
    }
    Manifest {
        format: manifest::FORMAT,
        app: plan.app.clone(),
        channel: plan.channel,
        version: plan.version,
        previous: None,
        lock: plan.lock.fingerprint(),
        signed_with: SignedWith::Nothing,
        checked,
        waivers: plan.waivers.clone(),
        trial: TrialSettings {
            arguments: check.arguments.clone(),
            time_limit: check.time_limit.map_or(600.0, |limit| limit.0),
            is_shortened: check.shortened.unwrap_or(!check.arguments.is_empty()),
            slot_disk: recipe.resources.disk.map_or(recipe.resources.slot_disk(), |size| size.0),
        },
        patch_dlls: recipe.pack.patch_dlls,
        workunit,
        cells,
        files: BTreeMap::new(),
    }
}

fn write_platform(
    builder: Builder,
    plan: &Plan,
    prepared: &Prepared,
    options: &Options,
    staging: &Path,
) -> Result<Vec<Cell>> {
    let (environment, target) = (&prepared.environment, prepared.cells[0].target);
    let launcher = launchers::get(builder, target.os)?;
    let [of_environment, of_app] = prepared.packs();
    let environment_count = of_environment.len();
    let (audiences, inputs): (Vec<_>, Vec<_>) = of_environment.into_iter().chain(of_app).unzip();
    let built = packing::build(builder, &inputs, options, &target.name)?;
    let tree = |packs: &[Built]| TreeRef {
        packs: packs.iter().map(|pack| pack.reference.clone()).collect(),
    };
    let packages: Vec<Package> = [&environment.tree, &environment.app]
        .into_iter()
        .flat_map(|tree| packages(tree, plan.lock.platform.get(&target.name)))
        .collect();
    let largest_files = largest_files(&environment.tree);

    builder.reporter.step(&format!("Writing {}", target.name), 0);
    let mut placed = emit::Placed::default();
    let write = |cell: &PlannedCell| {
        let [environment_packs, app_packs] =
            &[0..environment_count, environment_count..built.len()].map(|places| {
                Vec::from_iter(
                    places
                        .filter(|place| prepared.gets(cell, audiences[*place]))
                        .map(|place| built[place].clone()),
                )
            });
        let packs = [&environment_packs[..], app_packs].concat();
        let mut job = Job {
            cards: cell.cards().map(|cards| (cards.lowest, cards.highest)),
            ..prepared.job.clone()
        };
        job.variables.extend(cell.tier.clone().map(|tier| (TIER_VARIABLE.to_owned(), tier)));
        let (format, os) = (boincpack_pack::FORMAT, target.os);
        let index =
            Index { format, os, environment: tree(environment_packs), app: tree(app_packs), job };
        let folder = TreePath::new(&cell.folder).map_err(anyhow::Error::msg)?;
        let (files, version_xml) = emit::version(
            &folder.under(staging),
            plan.recipe,
            &launcher,
            &index,
            &packs,
            &mut placed,
        )?;
        Ok(Cell {
            platform: cell.platform.clone(),
            tier: cell.tier.clone(),
            group: cell.group.clone(),
            split_saving: prepared.split_saving,
            os,
            boinc_platform: target.boinc_platform.clone(),
            plan_class: cell.plan_class.clone(),
            other_channels_class: cell.other_channels_class.clone(),
            needs: prepared.class_of(cell),
            folder,
            download_size: files.values().map(|file| file.size).sum(),
            installed_size: index.environment.installed_size() + index.app.installed_size(),
            update_size: None,
            app_size: index.to_bytes().len() as u64
                + app_packs.iter().map(|pack| pack.reference.size).sum::<u64>(),
            files,
            version_xml,
            python: prepared.python.clone(),
            packages: packages.clone(),
            largest_files: largest_files.clone(),
            patched: prepared.patched.clone(),
            excluded: environment.excluded.clone(),
            checks: prepared.verdict.clone(),
        })
    };
    prepared.cells.iter().map(write).collect()
}
