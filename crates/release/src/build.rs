//! Carrying out a plan: assemble, patch, check, pack, emit, sign.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use boincpack_environment::cache::Cache;
use boincpack_environment::{Builder, Environment, Tree, assemble};
use boincpack_pack::write::Settings;
use boincpack_pack::{Digest, Index, Job, TreePath, TreeRef};

use crate::keys::SigningKey;
use crate::manifest::{self, Cell, LargeFile, Manifest, Package, SignedWith};
use crate::output::Output;
use crate::packing::{self, Built};
use crate::patch::{self, Patched};
use crate::plan::{Plan, PlannedCell};
use crate::{checks, emit, job, launchers, signing};

const LARGEST_FILES_LISTED: usize = 20;

pub struct Options<'a> {
    pub out: &'a Path,
    pub key: Option<&'a SigningKey>,
    pub settings: Settings,
    pub checks: bool,
    /// Where finished packs are kept: the builder's cache, except in a benchmark.
    pub packs: &'a Cache,
}

struct Prepared {
    environment: Environment,
    job: Job,
    patched: Vec<Patched>,
}

pub fn release(builder: Builder, plan: &Plan, options: &Options) -> Result<Manifest> {
    let output = Output::open(options.out)?;
    let staging = output.staging();
    let failed = |cell: &PlannedCell| format!("cannot build {}", cell.platform);
    // Every cell is checked before any is packed, so that a fault shows in seconds.
    let prepared = plan
        .cells
        .iter()
        .map(|cell| prepare(builder, plan, cell, options).with_context(|| failed(cell)));
    let prepared: Vec<Prepared> = prepared.collect::<Result<_>>()?;
    let cells = plan.cells.iter().zip(prepared).map(|(cell, prepared)| {
        write_cell(builder, plan, cell, prepared, options, &staging).with_context(|| failed(cell))
    });
    let cells: Vec<Cell> = cells.collect::<Result<_>>()?;
    let mut manifest = Manifest {
        format: manifest::FORMAT,
        app: plan.app.clone(),
        channel: plan.channel,
        version: plan.version.clone(),
        signed_with: SignedWith::Nothing,
        checked: options.checks,
        patch_dlls: plan.recipe.pack.patch_dlls,
        files: emit::project_files(&staging, plan, &cells)?,
        cells,
    };
    if let Some(key) = options.key {
        signing::write_signatures(&staging, &mut manifest, key, builder.reporter)?;
    }
    output.commit(&manifest)?;
    Ok(manifest)
}

fn prepare(
    builder: Builder,
    plan: &Plan,
    cell: &PlannedCell,
    options: &Options,
) -> Result<Prepared> {
    let recipe = plan.recipe;
    checks::output_is_apart(
        recipe,
        recipe.env.for_platform(cell.target)?.from.as_deref(),
        options.out,
    )?;
    let mut environment = assemble(builder, recipe, cell.target, plan.lock)?;
    checks::no_private_key(&environment)?;
    let job = job::for_index(recipe, &environment, cell.target.os)?;
    if options.checks {
        checks::run(recipe, &environment, &job, cell.target.os)
            .with_context(|| recipe.path().display().to_string())?;
    }
    let mut patched = patch::tree(&mut environment.tree, recipe.pack.patch_dlls)?;
    let in_app = patch::tree(&mut environment.app, recipe.pack.patch_dlls)?;
    patched.extend(
        in_app.into_iter().map(|file| Patched { path: format!("$APP/{}", file.path), ..file }),
    );
    packing::mark_code(&mut environment.tree)?;
    packing::mark_code(&mut environment.app)?;
    Ok(Prepared { environment, job, patched })
}

fn write_cell(
    builder: Builder,
    plan: &Plan,
    cell: &PlannedCell,
    prepared: Prepared,
    options: &Options,
    staging: &Path,
) -> Result<Cell> {
    let Prepared { environment, job, patched } = prepared;
    let os = cell.target.os;
    let launcher = launchers::get(builder, os)?;
    let mut inputs = packing::divide_environment(&environment.tree);
    let environment_packs = inputs.len();
    inputs.extend(packing::divide_app(&environment.app));
    let packs = packing::build(builder, &inputs, options, &cell.platform)?;

    let tree = |packs: &[Built]| TreeRef {
        packs: packs.iter().map(|pack| pack.reference.clone()).collect(),
    };
    let (environment_packs, app_packs) = packs.split_at(environment_packs);
    let index = Index {
        format: boincpack_pack::FORMAT,
        os,
        environment: tree(environment_packs),
        app: tree(app_packs),
        job,
    };
    let folder = TreePath::new(&cell.folder).map_err(anyhow::Error::msg)?;
    builder.reporter.step(&format!("Writing {}", cell.platform), 0);
    let (files, version_xml) =
        emit::version(&folder.under(staging), plan.recipe, &launcher, &index, &packs)?;
    Ok(Cell {
        platform: cell.platform.clone(),
        os,
        boinc_platform: cell.target.boinc_platform.clone(),
        plan_class: cell.plan_class.clone(),
        folder,
        download_size: files.values().map(|file| file.size).sum(),
        installed_size: index.environment.installed_size() + index.app.installed_size(),
        files,
        version_xml,
        packages: [&environment.tree, &environment.app].into_iter().flat_map(packages).collect(),
        largest_files: largest_files(&environment.tree),
        patched,
        excluded: environment.excluded,
    })
}

fn packages(tree: &Tree) -> impl Iterator<Item = Package> {
    let mut by_owner: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (path, owner, file) in tree.files() {
        by_owner.entry(owner).or_default().push((path, &file.content));
    }
    by_owner.into_iter().map(|(owner, files)| Package {
        owner: (**owner).clone(),
        installed_size: files.iter().map(|(_, content)| content.size()).sum(),
        contents: Digest::of_json(&files),
    })
}

fn largest_files(tree: &Tree) -> Vec<LargeFile> {
    let mut files: Vec<_> =
        tree.files().map(|(path, _, file)| (path, file.content.size())).collect();
    files.sort_by_key(|(_, size)| std::cmp::Reverse(*size));
    let largest = files.into_iter().take(LARGEST_FILES_LISTED);
    largest.map(|(path, size)| LargeFile { path: path.to_string(), size }).collect()
}
