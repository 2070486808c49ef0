//! A release as data: what will be built, from which packages.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use boincpack_cache::Builder;
use boincpack_classes::{Classes, PlatformClasses, divide};
use boincpack_locking::{LockUpdate, Locking, ensure_lock};
use boincpack_model::{Cell, Channel, Manifest, SignedWith, TrialSettings, Waivers};
use boincpack_recipe::{Lock, Recipe, Selection};
use boincpack_release::project_files::Samples;

const USUAL_TRIAL_SECONDS: f64 = 600.0;

/// What will be built, from which packages.
pub struct Plan<'a> {
    /// The recipe.
    pub recipe: &'a Recipe,
    /// Its lock, which may not have been saved yet.
    pub lock_update: LockUpdate,
    pub(crate) channel: Channel,
    /// Those that are built now.
    pub(crate) platforms: Vec<PlatformClasses<'a>>,
    pub(crate) waivers: Waivers,
    /// The most cells that the recipe has, built now or not, without twins.
    pub(crate) versions: usize,
    pub(crate) is_widened: bool,
}

impl<'a> Plan<'a> {
    /// Brings the lock up to date, without saving it, and gives each platform its classes.
    pub fn new(
        builder: Builder,
        selection: &Selection<'a>,
        locking: Locking,
        channel: Channel,
    ) -> Result<Self> {
        let recipe = selection.recipe;
        let lock_update = ensure_lock(builder, selection, locking)?;
        let in_recipe = || recipe.path().display().to_string();
        let classes = Classes::of(recipe, &selection.listed, &lock_update.lock, channel)
            .with_context(in_recipe)?;
        let wanted = selection.wanted.iter().filter_map(|wanted| {
            classes.platforms.iter().find(|classes| classes.platform.name == wanted.name).cloned()
        });
        Ok(Self {
            recipe,
            lock_update,
            channel,
            platforms: wanted.collect(),
            waivers: Waivers::new(&recipe.check.waive).with_context(in_recipe)?,
            versions: classes.count(),
            is_widened: classes.is_widened,
        })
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
        notes.extend(self.platforms.iter().filter_map(PlatformClasses::why_newer_driver));
        notes
    }

    /// BOINC's name for the app. Beta is an app of its own.
    pub(crate) fn app(&self) -> String {
        self.channel.app(&self.recipe.app.name.0)
    }

    pub(crate) fn lock(&self) -> &Lock {
        &self.lock_update.lock
    }

    pub(crate) fn read_samples(&self) -> Result<Samples> {
        self.recipe
            .samples()
            .map(|(name, path)| Ok((name.to_owned(), fs_err::read(path)?)))
            .collect()
    }

    /// The manifest of these finished cells with the hosts divided among them, before they are labelled and signed.
    pub(crate) fn manifest(&self, cells: &[Cell], checked: bool) -> Manifest {
        let recipe = self.recipe;
        let check = &self.recipe.check;
        Manifest {
            format: Manifest::FORMAT,
            app: self.app(),
            channel: self.channel,
            version: recipe.app.version,
            previous: None,
            lock: self.lock().fingerprint(),
            signed_with: SignedWith::Nothing,
            checked,
            waivers: self.waivers.clone(),
            trial: TrialSettings {
                arguments: check.arguments.clone(),
                time_limit: check.time_limit.map_or(USUAL_TRIAL_SECONDS, |limit| limit.0),
                is_shortened: check.shortened.unwrap_or(!check.arguments.is_empty()),
                slot_disk: recipe.resources.slot_disk(),
            },
            patch_dlls: recipe.pack.patch_dlls,
            workunit: recipe.templates(),
            cells: divide(cells),
            files: BTreeMap::new(),
        }
    }
}
