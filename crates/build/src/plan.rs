//! A release as data: what `--dry-run` prints and a real run carries out.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use boincpack_boinc::Version;
use boincpack_boinc::server::PlanClass;
use boincpack_cache::Builder;
use boincpack_checks::Waivers;
use boincpack_environment::{LockUpdate, Locking, ensure_lock};
use boincpack_project::{Numbering, WantedVersion};
use boincpack_recipe::{Lock, Platform, Recipe, Selection};
use boincpack_release::project_files::Samples;
use boincpack_release::{
    Cell, Channel, Manifest, SignedWith, TrialSettings, cell_name, version_folder,
};
use boincpack_target::CardRange;
use boincpack_transform::TransformSettings;
use serde::Serialize;

use crate::classes::{Classes, Variant};

/// So that a small change leaves the templates, and a project's `create_work` line, as they are.
const DISK_BOUND_STEP: u64 = 250_000_000;
const USUAL_TRIAL_SECONDS: f64 = 600.0;

/// What will be built, from which packages.
#[derive(Serialize)]
pub struct Plan<'a> {
    /// The recipe.
    #[serde(skip)]
    pub recipe: &'a Recipe,
    /// Its lock, which may not have been saved yet.
    #[serde(skip)]
    pub lock_update: LockUpdate,
    /// BOINC's name for the app. Beta is an app of its own.
    pub app: String,
    /// The channel.
    pub channel: Channel,
    /// The number. An automatic one stands at the recipe's own until the content is known.
    pub version: Version,
    /// The cells, by platform, then by tier and group.
    pub cells: Vec<PlannedCell<'a>>,
    /// The findings that the recipe lets pass.
    pub waivers: Waivers,
    /// How many app versions the recipe has, built now or not.
    pub versions: usize,
    /// Whether GPU groups are wider than usual, to fit BOINC's limit on versions.
    pub is_widened: bool,
}

/// One app version that will be built.
#[derive(Serialize)]
pub struct PlannedCell<'a> {
    #[serde(skip)]
    platform_file: &'a Platform,
    /// The platform's name.
    pub platform: String,
    /// Its tier of GPU memory, if the recipe has tiers.
    pub tier: Option<String>,
    /// Its group of cards, if GPU code is split.
    pub group: Option<String>,
    /// The name of its plan class.
    pub plan_class: String,
    /// The name that its class has in the other channel.
    #[serde(skip)]
    pub other_channels_class: String,
    /// The hosts that get it.
    #[serde(skip)]
    pub class: PlanClass,
    /// Where the app version goes, within the output folder.
    pub folder: String,
    /// The files of the locked packages.
    pub packages: Vec<String>,
}

/// The cells of one platform, which differ only in their tier and group.
#[derive(Clone, Copy)]
pub struct PlannedPlatform<'a> {
    pub platform: &'a Platform,
    pub cells: &'a [PlannedCell<'a>],
}

impl<'a> Plan<'a> {
    /// Brings the lock up to date, without saving it, and lists the cells.
    pub fn new(
        builder: Builder,
        selection: &Selection<'a>,
        locking: Locking,
        channel: Channel,
        numbering: &Numbering,
    ) -> Result<Self> {
        let recipe = selection.recipe;
        let expected = numbering.expected(&recipe.app.name.0, channel, recipe.app.version)?;
        let is_automatic = numbering.wanted == Some(WantedVersion::Auto);
        let version = if is_automatic { recipe.app.version } else { expected };
        let lock_update = ensure_lock(builder, selection, locking)?;

        let in_recipe = || recipe.path().display().to_string();
        let own = Classes::of(recipe, &selection.listed, channel).with_context(in_recipe)?;
        let other =
            Classes::of(recipe, &selection.listed, channel.other()).with_context(in_recipe)?;
        let mut cells = Vec::new();
        for platform in &selection.wanted {
            let (variants, twins) =
                (&own.by_platform[&platform.name], &other.by_platform[&platform.name]);
            for (Variant { tier, group, class }, twin) in variants.iter().cloned().zip(twins) {
                cells.push(PlannedCell {
                    platform_file: platform,
                    platform: platform.name.clone(),
                    tier,
                    group,
                    plan_class: class.name.clone(),
                    other_channels_class: twin.class.name.clone(),
                    class,
                    folder: String::new(),
                    packages: locked_files(&lock_update.lock, platform),
                });
            }
        }
        let waivers = Waivers::new(&recipe.check.waive).with_context(in_recipe)?;
        let (app, versions, is_widened) =
            (channel.app(&recipe.app.name.0), own.count(), own.is_widened);
        let plan = Self {
            recipe,
            lock_update,
            app,
            channel,
            version,
            cells,
            waivers,
            versions,
            is_widened,
        };
        Ok(plan.with_version(version))
    }

    /// The same plan under another number, which the cells' folders hold.
    pub fn with_version(mut self, version: Version) -> Self {
        for cell in &mut self.cells {
            let boinc_platform = &cell.platform_file.boinc_platform;
            cell.folder = version_folder(&self.app, version, boinc_platform, &cell.plan_class);
        }
        Self { version, ..self }
    }

    /// What the engineer should know before the build starts.
    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.recipe.workunit.outputs.is_empty() {
            notes.push(
                "warning: [workunit] lists no outputs, so a task returns only its log".to_owned(),
            );
        }
        if self.is_widened {
            notes.push(format!(
                "GPU groups are wider than usual, to make {} versions: a project loads at most 99.",
                self.versions
            ));
        }
        notes
    }

    pub(crate) fn lock(&self) -> &Lock {
        &self.lock_update.lock
    }

    pub(crate) fn platforms(&self) -> impl Iterator<Item = PlannedPlatform<'_>> {
        let by_platform = self.cells.chunk_by(|a, b| a.platform == b.platform);
        by_platform.map(|cells| PlannedPlatform { platform: cells[0].platform_file, cells })
    }

    pub(crate) fn read_samples(&self) -> Result<Samples> {
        self.recipe
            .samples()
            .map(|(name, path)| Ok((name.to_owned(), fs_err::read(path)?)))
            .collect()
    }

    /// The manifest of these finished cells, before they are labelled and signed.
    pub(crate) fn manifest(&self, cells: Vec<Cell>, checked: bool) -> Manifest {
        let (recipe, check) = (self.recipe, &self.recipe.check);
        let mut workunit = recipe.workunit.templates(&recipe.resources);
        if recipe.resources.disk.is_none() {
            // The scheduler foresees neither the download nor the install, so the bound has to.
            let sizes = cells.iter().map(|cell| cell.download_size + cell.installed_size);
            workunit.disk_bound += sizes.max().unwrap_or(0).next_multiple_of(DISK_BOUND_STEP);
        }
        Manifest {
            format: Manifest::lowest_format(&cells),
            app: self.app.clone(),
            channel: self.channel,
            version: self.version,
            previous: None,
            lock: self.lock().fingerprint(),
            signed_with: SignedWith::Nothing,
            checked,
            waivers: self.waivers.clone(),
            trial: TrialSettings {
                arguments: check.arguments.clone(),
                time_limit: check.time_limit.map_or(USUAL_TRIAL_SECONDS, |limit| limit.0),
                is_shortened: check.shortened.unwrap_or(!check.arguments.is_empty()),
                slot_disk: recipe
                    .resources
                    .disk
                    .map_or(recipe.resources.slot_disk(), |size| size.0),
            },
            patch_dlls: recipe.pack.patch_dlls,
            workunit,
            cells,
            files: BTreeMap::new(),
        }
    }
}

fn locked_files(lock: &Lock, platform: &Platform) -> Vec<String> {
    let Some(section) = lock.platform.get(&platform.name) else {
        return Vec::new();
    };
    let conda = section.conda.iter().map(|pin| pin.file.clone());
    conda.chain(section.pypi.iter().map(|pin| pin.file.clone())).collect()
}

impl PlannedCell<'_> {
    /// Its name, such as `linux-cuda113/large/sm75`.
    pub fn name(&self) -> String {
        cell_name(&self.platform, &self.tier, &self.group)
    }

    /// The cards whose GPU code it holds, or `None` if that is not split.
    pub(crate) fn split_cards(&self) -> Option<CardRange> {
        self.group.as_ref().and(self.class.gpu.as_ref()).map(|gpu| gpu.cards)
    }
}

impl<'a> PlannedPlatform<'a> {
    /// The groups that GPU code is split for, which every tier shares. Empty if it is not split.
    pub fn groups(self) -> Vec<CardRange> {
        let first_tier = self.cells.iter().filter(|cell| cell.tier == self.cells[0].tier);
        first_tier.filter_map(PlannedCell::split_cards).collect()
    }

    /// A class that admits the cards of all the cells.
    pub fn whole_class(self) -> PlanClass {
        let mut class = self.cells[0].class.clone();
        let newest = self.cells.last().and_then(|cell| cell.class.gpu.as_ref());
        if let (Some(whole), Some(newest)) = (&mut class.gpu, newest) {
            whole.cards.highest = newest.cards.highest;
        }
        class
    }

    pub fn transform_settings(self, recipe: &Recipe) -> TransformSettings<'a> {
        TransformSettings {
            platform: &self.platform.name,
            patch_dlls: recipe.pack.patch_dlls,
            groups: self.groups(),
        }
    }
}
