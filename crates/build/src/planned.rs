//! The cells of a plan, and those of one platform together.

use boincpack_analysis::{Analysis, Subject, gpu_compilers};
use boincpack_boinc::Version;
use boincpack_boinc::server::PlanClass;
use boincpack_environment::Environment;
use boincpack_recipe::{MajorMinor, Platform, Recipe, cuda};
use boincpack_release::{cell_name, version_folder};
use boincpack_support::progress::Reporter;
use boincpack_target::CardRange;
use boincpack_transform::TransformSettings;
use serde::Serialize;

use crate::classes::Variant;
use crate::{Plan, groups};

/// One app version that will be built, unless its group turns out to need no version of its own.
#[derive(Clone, Serialize)]
pub struct PlannedCell<'a> {
    #[serde(skip)]
    pub(crate) platform_file: &'a Platform,
    /// Its class in this channel, and in the other.
    #[serde(skip)]
    variants: [Variant; 2],
    /// The platform's name.
    pub platform: String,
    /// A field of `--dry-run`'s JSON. It is always null, as one cell serves every tier.
    pub tier: Option<String>,
    /// Its group of cards, if GPU code is split.
    pub group: Option<String>,
    /// The name of its plan class.
    pub plan_class: String,
    /// Where the app version goes, within the output folder.
    pub folder: String,
    /// The files of the locked packages.
    pub packages: Vec<String>,
}

impl<'a> PlannedCell<'a> {
    /// A cell that has no folder yet.
    pub(crate) fn new(
        platform: &'a Platform,
        variants: [Variant; 2],
        packages: Vec<String>,
    ) -> Self {
        let [own, _] = &variants;
        Self {
            platform_file: platform,
            platform: platform.name.clone(),
            tier: None,
            group: own.group(),
            plan_class: own.class().name,
            folder: String::new(),
            packages,
            variants,
        }
    }

    pub(crate) fn in_version(self, app: &str, version: Version) -> Self {
        let boinc_platform = &self.platform_file.boinc_platform;
        Self { folder: version_folder(app, version, boinc_platform, &self.plan_class), ..self }
    }

    /// Its name, such as `linux-cuda113/sm75`.
    pub fn name(&self) -> String {
        cell_name(&self.platform, &None, &self.group)
    }

    /// The hosts that can run it.
    pub(crate) fn class(&self) -> PlanClass {
        self.variants[0].class()
    }

    /// The name that its class has in the other channel.
    pub(crate) fn other_channels_class(&self) -> String {
        self.variants[1].class().name
    }

    /// The cards whose GPU code it holds, or `None` if that is not split.
    pub(crate) fn split_cards(&self) -> Option<CardRange> {
        self.variants[0].cards
    }

    fn for_cards(&self, cards: Option<CardRange>) -> Self {
        let variants = self.variants.clone().map(|variant| Variant { cards, ..variant });
        Self::new(self.platform_file, variants, self.packages.clone())
    }
}

/// The cells of one platform, which differ only in their group.
pub struct PlannedPlatform<'a> {
    pub platform: &'a Platform,
    /// The version of CUDA that its packages are for.
    pub toolkit: Option<MajorMinor>,
    pub cells: Vec<PlannedCell<'a>>,
}

impl<'a> PlannedPlatform<'a> {
    /// The groups that GPU code is split for. Empty if it is not split.
    pub fn groups(&self) -> Vec<CardRange> {
        self.cells.iter().filter_map(PlannedCell::split_cards).collect()
    }

    /// A class that admits the cards of all the cells.
    pub fn whole_class(&self) -> &PlanClass {
        &self.cells[0].variants[0].whole
    }

    /// The same platform, for only those drivers that read the PTX of its run-time compilers.
    /// A lock has seen to that for the packages in it, but not for an adopted environment.
    pub fn narrowed(mut self, subject: &Subject, reporter: &dyn Reporter) -> Self {
        let needs = self.whole_class().gpu.as_ref();
        let Some(needs) = needs.filter(|_| !subject.recipe.resources.older_drivers) else {
            return self;
        };
        let admitted = MajorMinor::of_cuda_version(needs.min_cuda_version);
        let mut versions = gpu_compilers(subject).into_iter().map(|(_, version)| version);
        // Another major version is another platform, and the checks say so.
        let Some(newest) = versions.rfind(|version| *version > admitted && version.0 == admitted.0)
        else {
            return self;
        };
        let driver = cuda::first_driver(newest);
        reporter.note(&format!(
            "The run-time compiler of {} is of CUDA {newest}, not {admitted}, so its class asks for driver {} or later.",
            self.platform.name, driver.0
        ));
        let variants = self.cells.iter_mut().flat_map(|cell| &mut cell.variants);
        for needs in variants.filter_map(|variant| variant.whole.gpu.as_mut()) {
            needs.min_cuda_version = newest.as_cuda_version();
            needs.min_driver_version = needs.min_driver_version.max(driver.in_hundreds());
        }
        self
    }

    /// The same platform, with only the groups that its GPU code calls for.
    pub fn regrouped(
        self,
        plan: &Plan,
        environment: &Environment,
        analysis: &Analysis,
        reporter: &dyn Reporter,
    ) -> Self {
        let files = environment.tree.files().chain(environment.app.files());
        let installed_size = files.map(|(_, _, file)| file.content.size()).sum();
        let (planned, name) = (self.groups(), &self.platform.name);
        let groups = groups::worthwhile(&planned, &analysis.gpu_libraries, installed_size);
        if groups == planned {
            return self;
        }
        reporter.note(&match groups.len() {
            0 => {
                format!("The GPU code of {name} is not split, as that would spare next to nothing.")
            }
            count => format!(
                "The {} groups of {name} become {count}, as some would get the same files.",
                planned.len()
            ),
        });
        let unsplit = groups.is_empty().then_some(None);
        let cells =
            groups.into_iter().map(Some).chain(unsplit).map(|cards| self.cells[0].for_cards(cards));
        let cells = cells.map(|cell| cell.in_version(&plan.app, plan.version)).collect();
        Self { cells, ..self }
    }

    pub fn transform_settings(&self, recipe: &'a Recipe) -> TransformSettings<'a> {
        TransformSettings {
            platform: &self.platform.name,
            pack: &recipe.pack,
            groups: self.groups(),
        }
    }
}
