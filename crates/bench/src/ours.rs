//! Our side: releases of a recipe and its variations, and starts of the real launcher.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use boincpack_build::{BuildOptions, Plan, examine, launchers};
use boincpack_cache::{Builder, Cache};
use boincpack_environment::{Locking, WheelSizes, assemble};
use boincpack_pack::Digest;
use boincpack_packer::Compression;
use boincpack_project::Numbering;
use boincpack_recipe::{Inside, LOCK_FILE_NAME, Place, Platform, Recipe, Requirement, Selection};
use boincpack_release::keys::SigningKey;
use boincpack_release::{Cell, Channel, Manifest, VersionDir, diff};
use boincpack_support::files::{symlink, unless_missing};
use boincpack_target::ComputeCapability;
use boincpack_tree::{HostPath, Root};

use crate::BenchOptions;
use crate::measure::{self, Cost, StartTimes, disk_use, kept_or_timed, timed};
use crate::report::{SplitFigures, Updates, Way};

/// Two releases of one small, real package, which every Python from 3.7 on can install.
const SMALL_UPGRADE: [&str; 2] = ["iniconfig==1.1.1", "iniconfig==2.0.0"];
const SPLIT_CARDS: [u32; 3] = [75, 61, 86];
const WARM_STARTS: usize = 5;

pub struct Bench<'a> {
    builder: Builder<'a>,
    /// The recipe as shipped, with a task that prints one line.
    recipe: Recipe,
    platform: &'a Platform,
    compression: Compression,
    key: SigningKey,
    numbering: Numbering<'a>,
    /// Apart from the user's cache, so that it can start empty.
    packs: Cache,
    scratch: PathBuf,
}

pub struct BenchRelease {
    manifest: Manifest,
    /// The first cell.
    version: VersionDir,
    folder: PathBuf,
}

impl BenchRelease {
    pub fn has_gpu_code(&self) -> bool {
        self.manifest.cells[0].split_saving.is_some()
    }

    /// The one cell that `card` gets, if any admits it.
    pub fn for_card(&self, card: ComputeCapability) -> Result<Option<Self>> {
        let admits =
            |cell: &&Cell| cell.needs.gpu.as_ref().is_some_and(|gpu| gpu.cards.contains(card));
        let alone = |cell: &Cell| {
            let manifest = Manifest { cells: vec![cell.clone()], ..self.manifest.clone() };
            Self::open(manifest, self.folder.clone())
        };
        self.manifest.cells.iter().find(admits).map(alone).transpose()
    }

    fn open(manifest: Manifest, folder: PathBuf) -> Result<Self> {
        let version = VersionDir::open(&manifest.cells[0].folder.under(&folder))?;
        Ok(Self { manifest, version, folder })
    }
}

/// The whole environment, as the peers get it.
pub struct Unpacked {
    pub folder: PathBuf,
    /// Changes whenever the files do.
    pub id: Digest,
    /// The task that prints one line, with its program's path within the folder.
    pub probe: Vec<String>,
}

impl<'a> Bench<'a> {
    pub fn new(
        builder: Builder<'a>,
        recipe: &Recipe,
        platform: &'a Platform,
        work: &Path,
        options: &BenchOptions,
    ) -> Result<Self> {
        let (scratch, packs) = (work.join("scratch"), work.join("packs"));
        for folder in
            [Some(&scratch), (!options.keep_packs).then_some(&packs)].into_iter().flatten()
        {
            unless_missing(fs_err::remove_dir_all(folder))?;
        }
        let mut recipe = stand_in(recipe, platform, &scratch.join("recipe"))?;
        recipe.tasks = vec![recipe.tasks_for(platform).remove(0)];
        let run = &mut recipe.tasks[0].run;
        let probe: &[&str] = if run[0].starts_with("python") {
            &["-c", "print('first line')"]
        } else {
            &["--version"]
        };
        run.splice(1.., probe.iter().map(|word| word.to_string()));
        recipe.workunit = Default::default();
        recipe.wrapper = Default::default();
        recipe.resources.gpu_tiers.clear();
        recipe.pack.split_gpu_code = false;
        let key = SigningKey::development(&boincpack_support::progress::Silent)?;
        Ok(Self {
            builder,
            recipe,
            platform,
            compression: options.compression,
            key,
            numbering: Numbering::unchanged(builder.reporter),
            packs: Cache::open(&packs)?,
            scratch,
        })
    }

    fn plan<'b>(&'b self, recipe: &'b Recipe) -> Result<Plan<'b>> {
        let selection =
            Selection { recipe, listed: vec![self.platform], wanted: vec![self.platform] };
        Plan::new(self.builder, &selection, Locking::AsNeeded, Channel::Beta, &self.numbering)
    }

    fn options<'b>(&'b self, out: &'b Path) -> BuildOptions<'b> {
        let unsigned = BuildOptions::unsigned(out, &self.numbering, &self.packs);
        BuildOptions { key: Some(&self.key), compression: self.compression, ..unsigned }
    }

    /// Includes assembling the tree once more, so it is an upper bound.
    pub fn static_checks(&self) -> Result<Cost> {
        let plan = self.plan(&self.recipe)?;
        let ((), cost) = timed(|| examine(self.builder, &plan, &self.options(&self.scratch)))?;
        Ok(cost)
    }

    fn release(&self, recipe: &Recipe, name: &str) -> Result<BenchRelease> {
        let out = self.scratch.join(name);
        let options = BuildOptions { checks: false, ..self.options(&out) };
        let built = boincpack_build::release(self.builder, &self.plan(recipe)?, &options)?;
        BenchRelease::open(built.manifest.context("the release was refused")?, out)
    }

    /// The recipe without the exclusions and edits by which it saves bytes.
    fn unreduced(&self) -> Recipe {
        let mut recipe = self.recipe.clone();
        recipe.env.exclude.clear();
        recipe.pack.unused_gpu_code.clear();
        recipe.pack.strip = false;
        recipe
    }

    /// Times a release with nothing excluded and no pack cached. Like the peers, it starts from
    /// packages that are already fetched and compiled.
    pub fn pack_whole_from_cold(&self) -> Result<(BenchRelease, Cost)> {
        let mut whole = self.unreduced();
        whole.env.default_excludes = Some(false);
        let lock = self.plan(&whole)?.lock_update.lock;
        lock.write(&whole.folder.join(LOCK_FILE_NAME))?;
        assemble(self.builder, &whole, self.platform, &lock)?;
        launchers::find_or_build(self.builder, self.platform.target())?;
        let id = Digest::of_json(&(lock.platform.get(&self.platform.name), self.compression));
        let record = self.packs.root().join(format!("{}.json", id.short(16)));
        let cost = kept_or_timed(&record, || self.release(&whole, "whole").map(drop))?;
        Ok((self.release(&whole, "whole")?, cost))
    }

    pub fn release_as_shipped(&self) -> Result<BenchRelease> {
        self.release(&self.recipe, "shipped")
    }

    pub fn release_split(&self) -> Result<BenchRelease> {
        let mut recipe = self.recipe.clone();
        recipe.pack.split_gpu_code = true;
        self.release(&recipe, "split")
    }

    pub fn release_split_alone(&self) -> Result<BenchRelease> {
        let mut recipe = self.unreduced();
        recipe.pack.split_gpu_code = true;
        self.release(&recipe, "split-alone")
    }

    pub fn wheel_sizes(&self) -> Result<WheelSizes> {
        let lock = self.plan(&self.recipe)?.lock_update.lock;
        WheelSizes::of(self.builder, &self.recipe, self.platform, &lock)
    }

    pub fn split(&self, unsplit: &BenchRelease) -> Result<SplitFigures> {
        let split = self.release_split()?;
        let mut ways = Vec::new();
        for card in SPLIT_CARDS.map(ComputeCapability::of_architecture) {
            if let Some(built) = split.for_card(card)? {
                ways.push(self.starts(&built, &format!("boincpack, split for {card}"))?);
            }
        }
        let cells = split.manifest.cells.iter();
        let files: BTreeMap<_, _> = cells.flat_map(|cell| &cell.files).collect();
        let stored: u64 = files.values().map(|file| file.size).sum();
        Ok(SplitFigures {
            ways,
            storage: stored as f64 / unsplit.manifest.cells[0].download_size as f64,
        })
    }

    pub fn updates(&self, shipped: &BenchRelease) -> Result<Updates> {
        let download = |old: &BenchRelease, new: &BenchRelease| {
            diff::between(&old.manifest, &new.manifest)[0].download_size
        };
        // A new line of script, in the pack that holds the others.
        let mut changed = self.recipe.clone();
        fs_err::write(changed.folder.join("bench_change.py"), "print('changed')\n")?;
        changed.app.files.push(Inside("bench_change.py".to_owned()));
        let (after_script, release_after_script) = timed(|| self.release(&changed, "update"))?;

        let has_python =
            shipped.manifest.cells[0].packages.iter().any(|package| package.owner.name == "python");
        let with = |requirement: &str| {
            let mut recipe = self.recipe.clone();
            recipe.env.pypi.push(Requirement(requirement.to_owned()));
            self.release(&recipe, "update")
        };
        let upgrade = || Ok(download(&with(SMALL_UPGRADE[0])?, &with(SMALL_UPGRADE[1])?));
        Ok(Updates {
            download_after_script: download(shipped, &after_script),
            release_after_script,
            download_after_package: has_python
                .then(upgrade)
                .transpose()
                .map_err(|e: anyhow::Error| e.context("cannot upgrade a small package"))?,
        })
    }

    pub fn starts(&self, built: &BenchRelease, name: &str) -> Result<Way> {
        self.builder.reporter.step(&format!("Starting {name}"), 0);
        let host = self.scratch.join("host");
        let (first, _) = timed(|| start_task(&built.version, &host, 0))?;
        let later = (1..=WARM_STARTS)
            .map(|slot| Ok(start_task(&built.version, &host, slot)?.launcher_seconds));
        let mut later = later.collect::<Result<Vec<f64>>>()?;
        later.sort_by(f64::total_cmp);
        let download = built.manifest.cells[0].download_size;
        let (shared, slot) =
            (download + disk_use(&host.join("project"))?, disk_use(&host.join("1"))?);
        fs_err::remove_dir_all(host)?;
        Ok(Way {
            name: name.to_owned(),
            download,
            packing: None,
            first_start_seconds: first.first_line_seconds,
            later_start_seconds: later[WARM_STARTS / 2],
            disk_for_one_task: shared + slot,
            disk_for_four_tasks: shared + 4 * slot,
            peak_memory: first.peak_memory,
        })
    }

    pub fn unpack(&self, whole: &BenchRelease) -> Result<Unpacked> {
        let (folder, index) = (self.scratch.join("environment"), &whole.version.index);
        whole.version.unpack(&index.environment, &folder, self.builder.reporter)?;
        let mut probe = index.job.tasks[0].run.clone();
        probe[0] = HostPath::parse(&probe[0])
            .filter(|program| program.root == Root::Env)
            .map(|program| program.inside)
            .context("bench needs a first task whose program is in the environment")?;
        let contents = whole.manifest.cells[0].packages.iter().map(|package| package.contents);
        Ok(Unpacked { folder, id: Digest::of_json(&Vec::from_iter(contents)), probe })
    }

    pub fn clean_up(self) -> Result<()> {
        Ok(fs_err::remove_dir_all(self.scratch)?)
    }
}

/// The recipe in a folder of links, where its lock and files can change and the user's do not.
fn stand_in(recipe: &Recipe, platform: &Platform, folder: &Path) -> Result<Recipe> {
    let original = fs_err::canonicalize(&recipe.folder)?;
    fs_err::create_dir_all(folder)?;
    for entry in fs_err::read_dir(&original)? {
        let entry = entry?;
        symlink(&entry.path().to_string_lossy(), &folder.join(entry.file_name()))?;
    }
    let mut env = recipe.env.for_platform(platform)?;
    env.from = env.from.map(|path| Place(original.join(path.0).display().to_string()));
    for place in
        env.channels.iter_mut().chain(&mut env.indexes).filter(|place| place.starts_with(".."))
    {
        *place = original.join(&*place).display().to_string();
    }
    Ok(Recipe { folder: folder.to_owned(), env, ..recipe.clone() })
}

/// Runs a version's job with no client, in a new slot of the host at `host`.
pub fn start_task(version: &VersionDir, host: &Path, slot: usize) -> Result<StartTimes> {
    let (project, slot) = (host.join("project"), host.join(slot.to_string()));
    fs_err::create_dir_all(&project)?;
    fs_err::create_dir_all(&slot)?;
    for file in &version.files {
        let link = boincpack_boinc::slot::link_to(&version.folder.join(&file.physical_name));
        fs_err::write(slot.join(&file.logical_name), link)?;
    }
    let init_data = format!(
        "<app_init_data><project_dir>{}</project_dir></app_init_data>\n",
        project.display()
    );
    fs_err::write(slot.join(boincpack_boinc::init_data::FILE_NAME), init_data)?;
    measure::start(Command::new(version.main_program()).current_dir(slot))
}
