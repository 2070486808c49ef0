//! `recipe.toml`: what to ship and how to run it.

mod env;
mod values;
mod work;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::{ComputeCapability, Version};
use boincpack_pack::Os;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::platform::{Platform, Platforms};
use crate::toml_file::{self, quoted, suggest};
pub use env::Env;
pub use values::*;
pub use work::{Resources, Workunit};

pub const FILE_NAME: &str = "recipe.toml";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    #[serde(skip)]
    pub folder: PathBuf,
    pub app: App,
    pub env: Env,
    #[serde(rename = "task")]
    pub tasks: Vec<Task>,
    #[serde(default)]
    pub workunit: Workunit,
    #[serde(default)]
    pub resources: Resources,
    #[serde(default)]
    pub check: Check,
    #[serde(default)]
    pub pack: Pack,
    /// Class names that the project already uses, by selector.
    #[serde(default)]
    pub plan_classes: BTreeMap<String, ClassNames>,
    #[serde(default)]
    pub wrapper: Wrapper,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct App {
    pub name: Name,
    #[serde(deserialize_with = "quoted")]
    #[schemars(with = "String")]
    pub version: Version,
    pub platforms: Vec<String>,
    #[serde(default)]
    pub files: Vec<Inside>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub name: Name,
    pub run: Vec<String>,
    #[serde(default)]
    pub weight: Positive,
    pub fraction_done: Option<SlotFile>,
    pub checkpoint: Option<SlotFile>,
    pub expected_duration: Option<Seconds>,
    pub time_limit: Option<Seconds>,
    #[serde(default)]
    pub variables: BTreeMap<Variable, String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Check {
    pub imports: Vec<String>,
    /// The libraries that must serve every card, instead of the largest that the app loads.
    pub gpu_libraries: Vec<Pattern>,
    /// The workunit's command line in the trial run.
    pub arguments: Vec<String>,
    pub time_limit: Option<Seconds>,
    /// Whether the trial is shorter than a real job. By default it is if it has arguments.
    pub shortened: Option<bool>,
    /// Reasons, by a finding's name.
    pub waive: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Pack {
    pub patch_dlls: PatchDlls,
    pub split_gpu_code: bool,
    /// The compute capabilities at which a new group starts.
    #[schemars(with = "Option<Vec<String>>")]
    pub gpu_groups: Option<BTreeSet<ComputeCapability>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PatchDlls {
    #[default]
    Build,
    Host,
    Off,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "write a class name, or { stable = \"...\", beta = \"...\" }"
)]
pub enum ClassNames {
    /// The beta channel's class is this plus `_beta`.
    Stable(String),
    Both {
        stable: String,
        beta: String,
    },
}

/// BOINC's stock wrapper, for projects that want it as the main program.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Wrapper {
    pub linux: Option<Place>,
    pub windows: Option<Place>,
}

impl Recipe {
    pub fn load(folder: &Path, platforms: &Platforms) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        let recipe = Self { folder: folder.to_owned(), ..toml_file::read(&path)? };
        recipe.check(platforms).with_context(|| path.display().to_string())?;
        Ok(recipe)
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(FILE_NAME)
    }

    /// The recipe's platforms, or those of them in `wanted` if that names any.
    pub fn platforms<'a>(
        &self,
        all: &'a Platforms,
        wanted: &[String],
    ) -> Result<Vec<&'a Platform>> {
        let by_name = |names: &[String]| -> Result<BTreeMap<&str, &'a Platform>> {
            let found = names.iter().map(|name| all.get(name));
            found.map(|platform| platform.map(|p| (p.name.as_str(), p))).collect()
        };
        let (own, wanted) = (by_name(&self.app.platforms)?, by_name(wanted)?);
        if let Some(name) = wanted.keys().find(|name| !own.contains_key(*name)) {
            bail!("{} does not list `{name}`; add it to [app] platforms", self.path().display());
        }
        Ok(if wanted.is_empty() { own } else { wanted }.into_values().collect())
    }

    /// Each input that has a sample, and that file.
    pub fn samples(&self) -> impl Iterator<Item = (&str, PathBuf)> {
        let folder =
            self.folder.join(self.workunit.sample.as_ref().map_or("sample", |folder| &folder.0));
        let samples =
            self.workunit.inputs.iter().map(move |name| (name.0.as_str(), folder.join(&name.0)));
        samples.filter(|(_, path)| path.is_file())
    }

    /// The ready environment that `platform` adopts, if it does.
    pub fn adopted(&self, platform: &Platform) -> Result<Option<PathBuf>> {
        Ok(self.env.for_platform(platform)?.from.map(|path| self.folder.join(path.0)))
    }

    pub fn class_names(&self, platform: &Platform) -> Option<&ClassNames> {
        selected(&self.plan_classes, platform).last()
    }

    pub fn wrapper(&self, os: Os) -> Option<PathBuf> {
        let path = match os {
            Os::Linux => &self.wrapper.linux,
            Os::Windows => &self.wrapper.windows,
        };
        path.as_ref().map(|path| self.folder.join(&path.0))
    }

    fn check(&self, platforms: &Platforms) -> Result<()> {
        ensure!(!self.app.platforms.is_empty(), "[app] platforms is empty; name at least one");
        ensure!(!self.tasks.is_empty(), "there is no [[task]]; add one with `name` and `run`");
        ensure!(
            self.pack.gpu_groups.as_ref().is_none_or(|starts| starts.len() <= 20),
            "[pack] gpu_groups has more groups than there are kinds of card; list at most 20"
        );
        let selectors: BTreeSet<String> = platforms.iter().flat_map(Platform::selectors).collect();
        for selector in self.env.when.keys().chain(self.plan_classes.keys()) {
            ensure!(
                selectors.contains(&selector.to_lowercase()),
                "`{selector}` selects no platform. {}",
                suggest(selector, selectors.iter().map(String::as_str))
            );
        }
        for platform in self.platforms(platforms, &[])? {
            self.env.for_platform(platform)?;
        }
        if let Some(sample) = &self.workunit.sample {
            ensure!(
                self.folder.join(&sample.0).is_dir(),
                "[workunit] sample names `{sample}`, which is no folder"
            );
        }
        let mut names = BTreeSet::new();
        for Task { name, run, .. } in &self.tasks {
            ensure!(names.insert(name), "two tasks are named `{name}`; rename one");
            ensure!(!run.is_empty(), "task `{name}` has an empty `run`; name its program");
        }
        self.check_progress_files()?;
        self.workunit.check()?;
        self.resources.check()
    }

    /// BOINC's wrapper deletes a task's progress file each time that it starts the task.
    fn check_progress_files(&self) -> Result<()> {
        if self.wrapper.linux.is_none() && self.wrapper.windows.is_none() {
            return Ok(());
        }
        for task in &self.tasks {
            let Some(progress) = &task.fraction_done else { continue };
            let mut precious = task.checkpoint.iter().chain(&self.workunit.inputs);
            ensure!(
                !precious.any(|file| file.0.eq_ignore_ascii_case(&progress.0)),
                "task `{}` has `{progress}` as fraction_done, which BOINC's wrapper deletes, and it is \
                 also a checkpoint or input; give the progress a file of its own",
                task.name
            );
        }
        Ok(())
    }
}

/// The values whose key selects `platform`, the most general first.
fn selected<'a, T>(
    table: &'a BTreeMap<String, T>,
    platform: &Platform,
) -> impl Iterator<Item = &'a T> {
    platform.selectors().into_iter().flat_map(|selector| {
        let matching = table.iter().filter(move |(key, _)| key.eq_ignore_ascii_case(&selector));
        matching.map(|(_, value)| value)
    })
}
