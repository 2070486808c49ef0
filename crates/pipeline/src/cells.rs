//! Packing one platform, and writing its cells.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_boinc::signing::Md5Hex;
use boincpack_cache::{Builder, Cache};
use boincpack_environment::Environment;
use boincpack_model::{Cell, NamedClass, PackageDownload, Tier, version_folder};
use boincpack_pack::{Index, Job, Root, TreeRef};
use boincpack_packer::{CachedPack, find_or_write};
use boincpack_recipe::Task;
use boincpack_release::{Output, SharedFiles, VersionDir};
use boincpack_target::CardRange;
use boincpack_transform::Transformed;
use boincpack_tree::{GroupSet, tree_path};
use rayon::prelude::*;

use crate::emit::{self, VersionContents};
use crate::inventory::{self, ListedOwners, largest_files};
use crate::launchers::{self, Program};
use crate::prepared::PreparedPlatform;
use crate::{BuildOptions, Plan, downloads};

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
    let platform = prepared.classes.platform;
    let launcher =
        fs_err::read(launchers::find_or_build(builder, Program::Launcher(platform.os))?)?;
    let groups = &prepared.classes.groups;
    let wanted =
        Vec::from_iter((0..groups.len().max(1)).filter(|place| options.wants(groups.get(*place))));
    let mut planned = prepared.packs();
    planned.retain(|(_, pack)| wanted.iter().any(|place| pack.groups.contains(*place)));
    let inputs = Vec::from_iter(planned.iter().map(|(_, pack)| &pack.input));
    let written = find_or_write(
        &inputs,
        options.compression,
        options.packs,
        builder.reporter,
        &platform.name,
    )?;
    let trees = &prepared.transformed.environment.trees;
    let owners =
        BTreeMap::from_iter(trees.iter().map(|(root, tree)| (root, ListedOwners::of(tree))));
    let packs = planned.par_iter().zip(written).map(|((root, planned), cached)| PlatformPack {
        root: *root,
        groups: planned.groups,
        downloads: downloads::of_pack(prepared, &owners[root], *root, &planned.input, &cached),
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
    options: &BuildOptions,
    output: &Output,
    shared: &mut SharedFiles,
) -> Result<Vec<Cell>> {
    let platform = prepared.classes.platform;
    let Transformed { environment: Environment { trees, excluded, .. }, patched } =
        &prepared.transformed;
    let locked = plan.lock().platform.get(&platform.name);
    let packages =
        Vec::from_iter(trees.values().flat_map(|tree| inventory::packages(tree, locked)));
    let largest_files = largest_files(&trees[&Root::Env]);
    let tasks = plan.recipe.tasks_for(platform);
    let tiers = if platform.uses_gpu() { plan.recipe.resources.tiers() } else { Vec::new() };

    if !packed.packs.is_empty() {
        builder.reporter.step(&format!("Writing {}", platform.name), 0);
    }
    packed.already_in(output).into_iter().for_each(|pack| shared.reuse(pack));
    let mut cells = Vec::new();
    for (place, (group, NamedClass { class, other_name })) in
        prepared.classes.cells().into_iter().enumerate()
    {
        let cards = prepared.classes.groups.get(place).copied();
        if !options.wants(cards.as_ref()) {
            continue;
        }
        let packs = Vec::from_iter(packed.packs.iter().filter(|pack| pack.groups.contains(place)));
        let contents = contents_of(cards, &tasks, &tiers, prepared, &packed.launcher, &packs);
        let index = &contents.index;
        let folder = version_folder(
            &plan.app(),
            plan.recipe.app.version,
            &platform.boinc_platform,
            &class.name,
        );
        let folder = tree_path(&folder)?;
        let staged = folder.under(&output.staging());
        let (files, version_xml) = emit::version(&staged, plan.recipe, &contents, shared)?;
        let app_packs_size: u64 = index.trees[&Root::App].packs.iter().map(|pack| pack.size).sum();
        cells.push(Cell {
            platform: platform.name.clone(),
            tier: None,
            tiers: tiers.clone(),
            twin: None,
            group,
            split_saving: prepared.split_saving,
            os: platform.os,
            boinc_platform: platform.boinc_platform.clone(),
            plan_class: class.name.clone(),
            other_channels_class: other_name,
            needs: class,
            undivided: None,
            host: Some(platform.promise(plan.recipe.resources.network)),
            allocated_size: Some(allocated_size(builder.cache, &staged)?),
            folder,
            download_size: files.values().map(|file| file.size).sum(),
            installed_size: index.installed_size(),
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

/// The disk that a version's trees take on a host. Reading their listings also checks them.
fn allocated_size(cache: &Cache, folder: &Path) -> Result<u64> {
    let version = VersionDir::open(folder)?;
    let Index { os, trees, .. } = &version.index;
    let of_tree =
        |tree| cache.remembered(&("allocated size", os, tree), || version.allocated_size_of(tree));
    trees.values().map(of_tree).sum()
}

fn contents_of<'a>(
    cards: Option<CardRange>,
    tasks: &[Task],
    tiers: &[Tier],
    prepared: &PreparedPlatform,
    launcher: &'a [u8],
    packs: &[&'a PlatformPack],
) -> VersionContents<'a> {
    let tree_of = |root: Root| {
        let own = packs.iter().filter(|pack| pack.root == root);
        (root, TreeRef { packs: own.map(|pack| pack.cached.reference.clone()).collect() })
    };
    let trees = prepared.transformed.environment.trees.keys().copied().map(tree_of).collect();
    let mut job = Job { cards, ..prepared.job.clone() };
    if !tiers.is_empty() {
        let tiers = tiers.iter().map(|tier| format!("{}={}", tier.name, tier.ram.reported_mib));
        job.variables.insert(Job::TIERS_VARIABLE.to_owned(), Vec::from_iter(tiers).join(" "));
    }
    let index = Index::new(prepared.classes.platform.os, trees, job);
    let steps = crate::job::steps(tasks, index.os);
    VersionContents {
        launcher,
        index,
        steps,
        packs: packs.iter().map(|pack| &pack.cached).collect(),
    }
}
