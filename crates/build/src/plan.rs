//! A release as data: what `--dry-run` prints and a real run carries out.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use boincpack_boinc::Version;
use boincpack_cache::Builder;
use boincpack_checks::Waivers;
use boincpack_environment::{LockUpdate, Locking, ensure_lock};
use boincpack_project::{Numbering, WantedVersion};
use boincpack_recipe::{Lock, Platform, Recipe, Selection};
use boincpack_release::project_files::Samples;
use boincpack_release::{Cell, Channel, Manifest, SignedWith, TrialSettings, division};
use serde::Serialize;

use crate::classes::{Classes, toolkit};
use crate::planned::{PlannedCell, PlannedPlatform};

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
    /// The cells, by platform, then by group. Twins come later, once the release has all its cells.
    pub cells: Vec<PlannedCell<'a>>,
    /// The findings that the recipe lets pass.
    pub waivers: Waivers,
    /// The most cells that the recipe has, built now or not, without twins.
    pub versions: usize,
    /// How many twins the cells that are built now will need, as far as that is known before.
    pub twins: usize,
    /// Whether GPU groups are wider than usual, to fit BOINC's limit on versions.
    pub is_widened: bool,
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
        let (listed, lock) = (&selection.listed, &lock_update.lock);
        let own = Classes::of(recipe, listed, lock, channel).with_context(in_recipe)?;
        let other = Classes::of(recipe, listed, lock, channel.other()).with_context(in_recipe)?;
        let mut cells = Vec::new();
        for platform in &selection.wanted {
            let pairs =
                own.by_platform[&platform.name].iter().zip(&other.by_platform[&platform.name]);
            cells.extend(pairs.map(|(variant, in_other_channel)| {
                let variants = [variant.clone(), in_other_channel.clone()];
                PlannedCell::new(platform, variants, locked_files(lock, platform))
            }));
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
            twins: own.twins(&selection.wanted),
            is_widened,
        };
        Ok(plan.with_version(version))
    }

    /// The same plan under another number, which the cells' folders hold.
    pub fn with_version(self, version: Version) -> Self {
        let cells = self.cells.into_iter().map(|cell| cell.in_version(&self.app, version));
        Self { version, cells: cells.collect(), ..self }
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
        for planned in self.platforms() {
            let (name, own) = (&planned.platform.name, planned.platform.cuda());
            if let (Some(toolkit), Some(own), Some(needs)) =
                (planned.toolkit, own, &planned.whole_class().gpu)
                && needs.min_cuda_version > own.as_cuda_version()
            {
                let why = match toolkit > own {
                    true => format!("The packages of {name} need CUDA {toolkit}, not {own}"),
                    false => {
                        format!("{name} shares its class with a platform that needs a newer CUDA")
                    }
                };
                let driver = needs.min_driver_version / 100;
                notes.push(format!("{why}, so its class asks for driver {driver} or later."));
            }
        }
        notes
    }

    pub(crate) fn lock(&self) -> &Lock {
        &self.lock_update.lock
    }

    pub(crate) fn platforms(&self) -> impl Iterator<Item = PlannedPlatform<'_>> {
        let by_platform = self.cells.chunk_by(|a, b| a.platform == b.platform);
        by_platform.map(|cells| {
            let platform = cells[0].platform_file;
            PlannedPlatform {
                platform,
                toolkit: toolkit(platform, self.lock()),
                cells: cells.to_vec(),
            }
        })
    }

    pub(crate) fn read_samples(&self) -> Result<Samples> {
        self.recipe
            .samples()
            .map(|(name, path)| Ok((name.to_owned(), fs_err::read(path)?)))
            .collect()
    }

    /// The manifest of these finished cells with the hosts divided among them, before they are labelled and signed.
    pub(crate) fn manifest(&self, cells: &[Cell], checked: bool) -> Manifest {
        let (recipe, check) = (self.recipe, &self.recipe.check);
        Manifest {
            format: Manifest::format_for(cells),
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
            workunit: recipe.workunit.templates(&recipe.resources),
            cells: division::divide(cells),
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
