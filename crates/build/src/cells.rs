//! Packing one platform, and writing its cells.

use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_boinc::signing::Md5Hex;
use boincpack_cache::{Builder, Cache};
use boincpack_environment::Environment;
use boincpack_pack::{Index, Job, TreeRef};
use boincpack_packer::{CachedPack, find_or_write};
use boincpack_recipe::{Task, Tier};
use boincpack_release::{Cell, Output, PackageDownload, SharedFiles, VersionDir};
use boincpack_transform::Transformed;
use boincpack_tree::{GroupSet, Root, tree_path};
use rayon::prelude::*;

use crate::emit::{self, VersionContents};
use crate::inventory::{self, ListedOwners, largest_files};
use crate::prepared::PreparedPlatform;
use crate::{BuildOptions, Plan, PlannedCell, downloads, launchers};

/// All that a platform's cells ship between them.
#[derive(Default)]
pub struct PackedPlatform {
    launcher: Vec<u8>,
    packs: Vec<PlatformPack>,
}

struct PlatformPack {
    /// The tree that it is a part of.
    root: Root,
    /// The groups of cards that get it.
    groups: GroupSet,
    cached: CachedPack,
    downloads: Vec<PackageDownload>,
}

impl PackedPlatform {
    fn packs(&self) -> Vec<&CachedPack> {
        self.packs.iter().map(|pack| &pack.cached).collect()
    }

    /// The MD5 of each pack, by its name.
    pub fn md5s(&self) -> impl Iterator<Item = (String, Md5Hex)> {
        self.packs().into_iter().map(|pack| (pack.reference.file_name(), Md5Hex(pack.md5.clone())))
    }

    /// The packs that the release in `output` has whole, which need not be copied and flushed again.
    fn already_in(&self, output: &Output) -> Vec<PathBuf> {
        let whole_copy = |pack: &CachedPack| {
            let mode = |path: &Path| path.metadata().ok().map(|found| found.permissions());
            let earlier = output.earlier_file(&pack.reference.file_name());
            earlier.filter(|path| mode(path) == mode(&pack.path) && pack.is_at(path))
        };
        self.packs().into_par_iter().with_max_len(1).filter_map(whole_copy).collect()
    }
}

pub fn pack(
    builder: Builder,
    prepared: &PreparedPlatform,
    options: &BuildOptions,
) -> Result<PackedPlatform> {
    if options.is_hollow {
        return Ok(PackedPlatform::default());
    }
    let platform = prepared.planned.platform;
    let launcher = fs_err::read(launchers::find_or_build(builder, platform.target())?)?;
    let of_environment = prepared.environment_packs().into_iter().map(|pack| (Root::Env, pack));
    let of_app = prepared.app_packs().into_iter().map(|pack| (Root::App, pack));
    let planned = Vec::from_iter(of_environment.chain(of_app));
    let inputs = Vec::from_iter(planned.iter().map(|(_, pack)| &pack.input));
    let written = find_or_write(
        &inputs,
        options.compression,
        options.packs,
        builder.reporter,
        &platform.name,
    )?;
    let owners = ListedOwners::of(&prepared.transformed.environment.tree);
    let packs = planned.par_iter().zip(written).map(|((root, planned), cached)| PlatformPack {
        root: *root,
        groups: planned.groups,
        downloads: downloads::of_pack(prepared, &owners, *root, &planned.input, &cached),
        cached,
    });
    Ok(PackedPlatform { launcher, packs: packs.collect() })
}

/// Writes each cell's folder into the staging folder, and describes it for the manifest.
pub fn emit(
    builder: Builder,
    plan: &Plan,
    prepared: &PreparedPlatform,
    packed: &PackedPlatform,
    output: &Output,
    shared: &mut SharedFiles,
) -> Result<Vec<Cell>> {
    let platform = prepared.planned.platform;
    let Transformed { environment: Environment { tree, app, excluded, .. }, patched } =
        &prepared.transformed;
    let locked = plan.lock().platform.get(&platform.name);
    let packages = [inventory::packages(tree, locked), inventory::packages(app, locked)].concat();
    let (largest_files, tasks) = (largest_files(tree), plan.recipe.tasks_for(platform));
    let tiers = platform.gpu.as_ref().map_or(Vec::new(), |_| plan.recipe.resources.tiers());

    if !packed.packs.is_empty() {
        builder.reporter.step(&format!("Writing {}", platform.name), 0);
    }
    packed.already_in(output).into_iter().for_each(|pack| shared.reuse(pack));
    let (staging, mut cells) = (&output.staging(), Vec::new());
    for cell in &prepared.planned.cells {
        let packs = packed.packs.iter().filter(|pack| prepared.ships(cell, pack.groups));
        let packs = Vec::from_iter(packs);
        let contents = contents_of(cell, &tasks, &tiers, prepared, &packed.launcher, &packs);
        let (index, folder) = (&contents.index, tree_path(&cell.folder)?);
        let (files, version_xml) =
            emit::version(&folder.under(staging), plan.recipe, &contents, shared)?;
        let app_packs_size: u64 = index.app.packs.iter().map(|pack| pack.size).sum();
        cells.push(Cell {
            platform: cell.platform.clone(),
            tier: None,
            tiers: tiers.clone(),
            twin: None,
            group: cell.group.clone(),
            split_saving: prepared.split_saving,
            os: platform.os,
            boinc_platform: platform.boinc_platform.clone(),
            plan_class: cell.plan_class.clone(),
            other_channels_class: cell.other_channels_class(),
            needs: prepared.class_of(cell),
            undivided: None,
            allocated_size: Some(allocated_size(builder.cache, &folder.under(staging))?),
            folder,
            download_size: files.values().map(|file| file.size).sum(),
            installed_size: index.environment.installed_size() + index.app.installed_size(),
            update_size: None,
            app_size: index.to_bytes().len() as u64 + app_packs_size,
            files,
            version_xml,
            python: prepared.import_path.clone(),
            packages: packages.clone(),
            largest_files: largest_files.clone(),
            download_by_package: downloads::of_cell(packs.iter().flat_map(|pack| &pack.downloads)),
            patched: patched.clone(),
            excluded: excluded.clone(),
            checks: prepared.verdict.clone(),
        });
    }
    Ok(cells)
}

/// The disk that a version's two trees take on a host. Reading their listings also checks them.
fn allocated_size(cache: &Cache, folder: &Path) -> Result<u64> {
    let version = VersionDir::open(folder)?;
    let Index { os, environment, app, .. } = &version.index;
    let of_tree =
        |tree| cache.remembered(&("allocated size", os, tree), || version.allocated_size_of(tree));
    Ok(of_tree(environment)? + of_tree(app)?)
}

fn contents_of<'a>(
    cell: &PlannedCell,
    tasks: &[Task],
    tiers: &[Tier],
    prepared: &PreparedPlatform,
    launcher: &'a [u8],
    packs: &[&'a PlatformPack],
) -> VersionContents<'a> {
    let tree_of = |root: Root| {
        let own = packs.iter().filter(|pack| pack.root == root);
        TreeRef { packs: own.map(|pack| pack.cached.reference.clone()).collect() }
    };
    let mut job = Job { cards: cell.split_cards(), ..prepared.job.clone() };
    if !tiers.is_empty() {
        let tiers = tiers.iter().map(|tier| format!("{}={}", tier.name, tier.ram.reported_mib));
        job.variables.insert(Job::TIERS_VARIABLE.to_owned(), Vec::from_iter(tiers).join(" "));
    }
    let index =
        Index::new(prepared.planned.platform.os, tree_of(Root::Env), tree_of(Root::App), job);
    let steps = crate::job::steps(tasks, index.os);
    VersionContents {
        launcher,
        index,
        steps,
        packs: packs.iter().map(|pack| &pack.cached).collect(),
    }
}
