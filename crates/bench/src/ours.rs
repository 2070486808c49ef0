//! Our side: releases of a recipe and its variations.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use boincpack_cache::{Area, Builder, Cache};
use boincpack_environment::assemble;
use boincpack_locking::Locking;
use boincpack_model::{Channel, Source};
use boincpack_pack::{Digest, HostPath, Root};
use boincpack_packer::Compression;
use boincpack_pipeline::launchers::{self, Program};
use boincpack_pipeline::{BuildOptions, Plan, examine_all};
use boincpack_recipe::{
    DataSource, Inside, LOCK_FILE_NAME, Place, Platform, Recipe, Requirement, Selection,
};
use boincpack_release::keys::SigningKey;
use boincpack_release::{Numbering, diff};
use boincpack_support::files::{symlink, unless_missing};
use boincpack_target::ComputeCapability;
use boincpack_wheels::WheelFiles;

use crate::BenchOptions;
use crate::measure::{Cost, kept_or_timed, seconds, timed};
use crate::our_host::{BenchRelease, OurWay};
use crate::peers::Unpacked;
use crate::report::{SplitFigures, Updates};
use crate::rounds::{ROUNDS, Spread, Way, in_turn};

/// Two releases of one small, real package, which every Python from 3.7 on can install.
const SMALL_UPGRADE: [&str; 2] = ["iniconfig==1.1.1", "iniconfig==2.0.0"];
const SPLIT_CARDS: [u32; 3] = [75, 61, 86];
/// A script that is added to the app, so that the user's own stay as they are.
const CHANGING_SCRIPT: &str = "bench_change.py";

pub struct Bench<'a> {
    pub builder: Builder<'a>,
    /// The recipe as shipped, with a task that prints one line.
    recipe: Recipe,
    platform: &'a Platform,
    compression: Compression,
    key: SigningKey,
    numbering: Numbering,
    /// Apart from the user's cache, so that it can start empty.
    packs: Cache,
    /// Outlasts the run, unlike `scratch` within it.
    pub work: PathBuf,
    pub scratch: PathBuf,
}

impl<'a> Bench<'a> {
    pub fn new(
        builder: Builder<'a>,
        recipe: &Recipe,
        platform: &'a Platform,
        options: &BenchOptions,
    ) -> Result<Self> {
        fs_err::create_dir_all(options.work)?;
        let work = fs_err::canonicalize(options.work)?;
        let scratch = work.join("scratch");
        let packs = work.join("packs");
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
        recipe.resources.gpu_ram = None;
        recipe.pack.split_gpu_code = false;
        let key = SigningKey::development(&boincpack_support::progress::Silent)?;
        Ok(Self {
            builder,
            recipe,
            platform,
            compression: options.compression,
            key,
            numbering: Numbering::default(),
            packs: Cache::open(&packs)?,
            work,
            scratch,
        })
    }

    fn plan<'b>(&'b self, recipe: &'b Recipe) -> Result<Plan<'b>> {
        let selection =
            Selection { recipe, listed: vec![self.platform], wanted: vec![self.platform] };
        Plan::new(self.builder, &selection, Locking::AsNeeded, Channel::Beta)
    }

    fn options<'b>(&'b self, out: &'b Path) -> BuildOptions<'b> {
        let unsigned = BuildOptions::unsigned(out, &self.numbering, &self.packs);
        BuildOptions { key: Some(&self.key), compression: self.compression, ..unsigned }
    }

    /// Includes assembling the tree once more, so it is an upper bound.
    pub fn static_checks(&self) -> Result<Cost> {
        let plan = self.plan(&self.recipe)?;
        let ((), cost) = timed(|| examine_all(self.builder, &plan, &self.options(&self.scratch)))?;
        Ok(cost)
    }

    fn release(&self, recipe: &Recipe, name: &str) -> Result<BenchRelease> {
        let out = self.scratch.join(name);
        self.build(recipe, &BuildOptions { checks: false, ..self.options(&out) })
    }

    fn build(&self, recipe: &Recipe, options: &BuildOptions) -> Result<BenchRelease> {
        let built = boincpack_pipeline::release(self.builder, &self.plan(recipe)?, options)?;
        let manifest = built.passed()?;
        BenchRelease::open(manifest, options.out.to_owned())
    }

    /// The recipe without the exclusions and edits by which it saves bytes.
    fn unreduced(&self) -> Recipe {
        let mut recipe = self.recipe.clone();
        recipe.env.exclude.clear();
        recipe.pack.unused_gpu_code.clear();
        recipe.pack.strip = false;
        recipe
    }

    /// The recipe with all the files that the peers get.
    fn whole(&self) -> Recipe {
        let mut whole = self.unreduced();
        whole.env.default_excludes = Some(false);
        whole
    }

    /// Times a release with nothing excluded and no pack cached. Like the peers, it starts from
    /// packages that are already fetched and compiled.
    pub fn pack_whole_from_cold(&self) -> Result<(BenchRelease, Cost)> {
        let whole = self.whole();
        let lock = self.plan(&whole)?.lock_update.lock;
        lock.write(&whole.folder.join(LOCK_FILE_NAME))?;
        assemble(self.builder, &whole, self.platform, &lock)?;
        launchers::find_or_build(self.builder, Program::Launcher(self.platform.os))?;
        let id = Digest::of_json(&(lock.platform.get(&self.platform.name), self.compression));
        let record = self.packs.root().join(format!("{}.json", id.short(16)));
        self.builder.cache.evict_all(Area::Results)?;
        let cost = kept_or_timed(&record, || self.release(&whole, "whole").map(drop))?;
        Ok((self.release(&whole, "whole")?, cost))
    }

    /// Times `release --quick` of the same files, with its checks and trial, and gives its download.
    pub fn quick_from_cold(&self) -> Result<(u64, Cost)> {
        let folder = self.scratch.join("quick");
        let out = folder.join("out");
        let packs = &Cache::open(&folder.join("packs"))?;
        let options = BuildOptions { compression: Compression::QUICK, packs, ..self.options(&out) };
        self.builder.cache.evict_all(Area::Results)?;
        let (built, cost) = timed(|| self.build(&self.whole(), &options))?;
        fs_err::remove_dir_all(&folder)?;
        Ok((built.download(), cost))
    }

    /// Times releases, with no checks, that differ from the one in their folder by one line of a
    /// script. They are split and `--quick`, which makes for the most packs and the largest.
    pub fn script_changes(&self) -> Result<(BenchRelease, Spread)> {
        let mut recipe = self.with_changing_script();
        recipe.pack.split_gpu_code = self.platform.gpu.is_some();
        let out = self.scratch.join("changing");
        let packs = &Cache::open(&self.scratch.join("packs"))?;
        let compression = Compression::QUICK;
        let options = BuildOptions { compression, packs, checks: false, ..self.options(&out) };
        let release = |round: usize| {
            fs_err::write(recipe.folder.join(CHANGING_SCRIPT), format!("print({round})\n"))?;
            self.build(&recipe, &options)
        };
        release(0)?;
        let timings = (1..=ROUNDS).map(|round| seconds(|| release(round)));
        let timings = Spread::of(timings.collect::<Result<Vec<f64>>>()?);
        Ok((release(0)?, timings))
    }

    fn with_changing_script(&self) -> Recipe {
        let mut recipe = self.recipe.clone();
        recipe.app.files.push(Inside(CHANGING_SCRIPT.to_owned()));
        recipe
    }

    pub fn release_as_shipped(&self) -> Result<BenchRelease> {
        self.release(&self.recipe, "shipped")
    }

    pub fn release_split(&self, only_cards: &[ComputeCapability]) -> Result<BenchRelease> {
        self.split_for(only_cards, self.recipe.clone(), "split")
    }

    pub fn release_split_alone(&self, only_cards: &[ComputeCapability]) -> Result<BenchRelease> {
        self.split_for(only_cards, self.unreduced(), "split-alone")
    }

    fn split_for(
        &self,
        only_cards: &[ComputeCapability],
        mut recipe: Recipe,
        name: &str,
    ) -> Result<BenchRelease> {
        recipe.pack.split_gpu_code = true;
        let out = self.scratch.join(name);
        self.build(&recipe, &BuildOptions { checks: false, only_cards, ..self.options(&out) })
    }

    pub fn wheels(&self) -> Result<WheelFiles> {
        let lock = self.plan(&self.recipe)?.lock_update.lock;
        WheelFiles::of(self.builder, &self.recipe, self.platform, &lock)
    }

    pub fn split(&self, unsplit: &BenchRelease) -> Result<SplitFigures> {
        let split = self.release_split(&[])?;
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
        let changed = self.with_changing_script();
        fs_err::write(changed.folder.join(CHANGING_SCRIPT), "print('changed')\n")?;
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
        let way = OurWay::new(built, name);
        let host = self.scratch.join("host");
        Ok(in_turn(&[&way], &host, self.builder.reporter, || Ok(()))?.remove(0))
    }

    pub fn unpack(&self, whole: &BenchRelease) -> Result<Unpacked> {
        let folder = self.scratch.join("environment");
        let index = &whole.version.index;
        whole.version.unpack(&index.trees[&Root::Env], &folder, self.builder.reporter)?;
        let mut probe = index.job.tasks[0].run.clone();
        probe[0] = HostPath::parse(&probe[0])
            .filter(|program| program.root == Root::Env)
            .map(|program| program.inside)
            .context("bench needs a first task whose program is in the environment")?;
        let contents = whole.manifest.cells[0].packages.iter().map(|package| package.contents);
        let id = Digest::of_json(&Vec::from_iter(contents));

        let wheels = self.scratch.join("wheels");
        for (name, path) in self.wheels()?.files {
            fs_err::create_dir_all(&wheels)?;
            symlink(&path.to_string_lossy(), &wheels.join(name))?;
        }
        let not_from_wheels = self.scratch.join("not-from-wheels");
        fs_err::write(&not_from_wheels, self.paths_not_from_wheels(&folder)?)?;
        Ok(Unpacked { folder, id, probe, wheels, not_from_wheels })
    }

    /// A release's one set of data, as a peer gets it.
    pub fn unpacked_data(&self, release: &BenchRelease) -> Result<Unpacked> {
        let folder = self.scratch.join("unpacked-data");
        let mut trees = release.version.index.trees.iter();
        let (_, tree) =
            trees.find(|(root, _)| root.is_data()).context("the release has no data")?;
        release.version.unpack(tree, &folder, self.builder.reporter)?;
        let probe = ["/bin/sh", "-c", "echo first line"].map(str::to_owned).to_vec();
        Ok(Unpacked {
            folder,
            id: tree.id(),
            probe,
            wheels: PathBuf::new(),
            not_from_wheels: PathBuf::new(),
        })
    }

    fn paths_not_from_wheels(&self, unpacked: &Path) -> Result<String> {
        let whole = self.whole();
        let lock = self.plan(&whole)?.lock_update.lock;
        let nodes = assemble(self.builder, &whole, self.platform, &lock)?
            .trees
            .remove(&Root::Env)
            .unwrap_or_default()
            .nodes;
        let others = nodes.iter().filter(|(path, node)| {
            node.owner.source != Source::Pypi && path.under(unpacked).symlink_metadata().is_ok()
        });
        Ok(others.map(|(path, _)| format!("{path}\0")).collect())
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
    let mut data = recipe.data.clone();
    for set in data.values_mut() {
        if let DataSource::Local(path) = set.source(&original)? {
            set.from = path.display().to_string();
        }
    }
    Ok(Recipe { folder: folder.to_owned(), env, data, ..recipe.clone() })
}
