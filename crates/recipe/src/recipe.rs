//! `recipe.toml`: what to ship and how to run it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::Version;
use boincpack_boinc::server::Templates;
use boincpack_boinc::validation::Validation;
use boincpack_model::PatchDlls;
use boincpack_support::decoding::ensure_plain_file;
use boincpack_support::spelling::suggest;
use boincpack_target::{ComputeCapability, Os, Vendor};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::platform::{Platform, Platforms, selected};
use crate::toml_file::{self, quoted};
use crate::validate::validation;
use crate::{
    ClassTags, DataSet, Env, Inside, Name, Pattern, Place, Resources, Seconds, SlotPattern, Task,
    Workunit, WrittenRule,
};

/// A recipe's file name.
pub const RECIPE_FILE: &str = "recipe.toml";

/// What to ship and how to run it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    /// The folder that holds the recipe.
    #[serde(skip)]
    pub folder: PathBuf,
    /// The app's name, version and files.
    pub app: App,
    /// The packages and files of the environment. A program of your own may need none.
    #[serde(default)]
    pub env: Env,
    /// Weights and reference data, by name. A task finds the set `[data.model]` at `$DATA/model`.
    #[serde(default)]
    pub data: BTreeMap<String, DataSet>,
    /// The tasks of a job, in order.
    #[serde(rename = "task")]
    pub tasks: Vec<Task>,
    /// What a workunit takes and gives.
    #[serde(default)]
    pub workunit: Workunit,
    /// When two results agree on a file, by its name or a pattern: `"exact"`, `"any"`, or a table
    /// as in `"energy.csv" = { relative = 1e-6 }`. The default is `"exact"`.
    #[serde(default)]
    pub validate: BTreeMap<SlotPattern, WrittenRule>,
    /// Those rules, with their scripts' text.
    #[serde(skip)]
    pub validation: Validation,
    /// What a task needs of its host.
    #[serde(default)]
    pub resources: Resources,
    /// Settings for the checks and the trial run.
    #[serde(default)]
    pub check: Check,
    /// How files are edited before they are packed.
    #[serde(default)]
    pub pack: PackTable,
    /// Names of plan classes that the project already uses, by selector, as in `cuda113 =
    /// "cuda1131"`. The beta channel gets that name with `_beta` after it. To name both, write `{
    /// stable = "...", beta = "..." }`.
    #[serde(default)]
    pub plan_classes: BTreeMap<String, ClassNames>,
    /// More tags for every plan class, by their names in `plan_class_spec.xml`, as in
    /// `min_core_client_version = 72000`.
    #[serde(default)]
    pub class_tags: ClassTags,
    /// BOINC's stock wrapper, if that is to be the main program.
    #[serde(default)]
    pub wrapper: Wrapper,
}

/// The app itself.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct App {
    /// The app's name in BOINC. The beta channel is a second app, whose name has `beta` after this.
    pub name: Name,
    /// The version, in quotes and with two minor digits, such as `"4.10"`. BOINC would read 4.1 as
    /// 4.01.
    #[serde(deserialize_with = "quoted")]
    #[schemars(with = "String")]
    pub version: Version,
    /// The platforms to build for, such as `linux-cuda12`.
    pub platforms: Vec<String>,
    /// Your own files and folders, beside the recipe. A host has them under `$APP`, at the same
    /// relative path. Links are followed.
    #[serde(default)]
    pub files: Vec<Inside>,
    /// More `files` for the platforms that a selector names, as in `when.windows.files`.
    #[serde(default)]
    pub when: BTreeMap<String, MoreFiles>,
}

/// What the app has on some platforms only.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MoreFiles {
    /// More files and folders.
    pub files: Vec<Inside>,
}

/// Settings for the checks and the trial run.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Check {
    /// More modules that every platform's environment must have.
    pub imports: Vec<String>,
    /// Patterns for the libraries that must have code for every card. By default, that is the
    /// largest one that the app loads.
    pub gpu_libraries: Vec<Pattern>,
    /// The workunit's command line in the trial run.
    pub arguments: Vec<String>,
    /// How long the trial run may take. The default is 10 minutes.
    pub time_limit: Option<Seconds>,
    /// Whether the trial is shorter than a real job, and so suggests no weights. By default it is
    /// if it has `arguments`.
    pub shortened: Option<bool>,
    /// The findings to let pass, each with your reason. A key is a finding's name, or `name:file`
    /// for one file.
    pub waive: BTreeMap<String, String>,
}

/// How files are edited before they are packed.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Pack")]
pub struct PackTable {
    /// Where CUDA DLLs are patched: `"build"`, which is the default, `"host"` or `"off"`.
    pub patch_dlls: PatchDlls,
    /// With `true`, each group of cards gets only its own GPU code.
    pub split_gpu_code: bool,
    /// The compute capabilities at which a new group starts, if not the usual ones, as in `["6.0",
    /// "8.0"]`.
    #[schemars(with = "Option<Vec<String>>")]
    pub gpu_groups: Option<BTreeSet<ComputeCapability>>,
    /// Patterns for libraries that must load but are never called. A stub ships in the place of
    /// each, and a call into it ends the task.
    pub unused_gpu_code: Vec<Pattern>,
    /// With `true`, programs and libraries ship without their debug and symbol sections.
    pub strip: bool,
    /// With `true`, a library keeps its request for an executable stack even if it seems not to
    /// need one.
    pub keep_executable_stack: bool,
}

/// The names of a plan class in the two channels.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "write a class name, or { stable = \"...\", beta = \"...\" }"
)]
pub enum ClassNames {
    /// The beta channel's class is this plus `_beta`.
    Stable(String),
    /// Each channel has a name of its own.
    Both {
        /// The stable channel's class.
        stable: String,
        /// The beta channel's class.
        beta: String,
    },
}

/// BOINC's stock wrapper, for projects that want it as the main program.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Wrapper {
    /// The path of the wrapper for Linux.
    pub linux: Option<Place>,
    /// The path of the wrapper for Windows.
    pub windows: Option<Place>,
}

impl Recipe {
    /// Reads and checks the recipe in `folder`.
    pub fn load(folder: &Path, platforms: &Platforms) -> Result<Self> {
        let path = folder.join(RECIPE_FILE);
        let recipe = Self { folder: folder.to_owned(), ..toml_file::read(&path)? };
        let validation = recipe
            .check(platforms)
            .and_then(|()| validation(&recipe.validate, &recipe.workunit, folder));
        Ok(Self { validation: validation.with_context(|| path.display().to_string())?, ..recipe })
    }

    /// The files, limits and rules of its workunits.
    pub fn templates(&self) -> Templates {
        self.workunit.templates(&self.resources, self.validation.clone())
    }

    /// The path of its file.
    pub fn path(&self) -> PathBuf {
        self.folder.join(RECIPE_FILE)
    }

    /// The recipe's platforms, or those of them in `wanted` if that names any.
    pub fn platforms<'a>(
        &self,
        known: &'a Platforms,
        wanted: &[String],
    ) -> Result<Vec<&'a Platform>> {
        let by_name = |names: &[String]| -> Result<BTreeMap<&str, &'a Platform>> {
            let found = names.iter().map(|name| known.named(name));
            found.map(|platform| platform.map(|p| (p.name.as_str(), p))).collect()
        };
        let own = by_name(&self.app.platforms)?;
        let wanted = by_name(wanted)?;
        if let Some(name) = wanted.keys().find(|name| !own.contains_key(*name)) {
            bail!("{} does not list `{name}`; add it to [app] platforms", self.path().display());
        }
        Ok(if wanted.is_empty() { own } else { wanted }.into_values().collect())
    }

    /// The paths of its own files and folders that ship on `platform`.
    pub fn files_for(&self, platform: &Platform) -> Vec<PathBuf> {
        let more = selected(&self.app.when, platform).flat_map(|more| &more.files);
        self.app.files.iter().chain(more).map(|path| self.folder.join(&path.0)).collect()
    }

    /// Its tasks as they run on `platform`.
    pub fn tasks_for(&self, platform: &Platform) -> Vec<Task> {
        self.tasks
            .iter()
            .map(|task| task.for_platform(platform))
            .filter(|task| !task.skip)
            .collect()
    }

    /// Each input that has a sample, and that file.
    pub fn samples(&self) -> impl Iterator<Item = (&str, PathBuf)> {
        self.sample_places().filter(|(_, path)| path.is_file())
    }

    /// Each input, and where its sample belongs.
    pub fn sample_places(&self) -> impl Iterator<Item = (&str, PathBuf)> {
        let folder =
            self.folder.join(self.workunit.sample.as_ref().map_or("sample", |folder| &folder.0));
        self.workunit.inputs.iter().map(move |name| (name.0.as_str(), folder.join(&name.0)))
    }

    /// The ready environment that `platform` adopts, if it does.
    pub fn adopted(&self, platform: &Platform) -> Result<Option<PathBuf>> {
        Ok(self.env.for_platform(platform)?.from.map(|path| self.folder.join(path.0)))
    }

    /// The names that it gives to this platform's plan class, if any.
    pub fn class_names(&self, platform: &Platform) -> Option<&ClassNames> {
        selected(&self.plan_classes, platform).last()
    }

    /// The stock wrapper that it names for this system, if any.
    pub fn wrapper(&self, os: Os) -> Option<PathBuf> {
        let path = match os {
            Os::Linux => &self.wrapper.linux,
            Os::Windows => &self.wrapper.windows,
        };
        path.as_ref().map(|path| self.folder.join(&path.0))
    }

    fn check(&self, platforms: &Platforms) -> Result<()> {
        let mut variables = BTreeSet::new();
        for (name, set) in &self.data {
            set.check(name).with_context(|| format!("[data.{name}]"))?;
            ensure!(
                variables.insert(DataSet::variable(name)),
                "[data.{name}] differs from another set only in `_` and `-`; rename one"
            );
        }
        ensure!(!self.app.platforms.is_empty(), "[app] platforms is empty; name at least one");
        ensure!(!self.tasks.is_empty(), "there is no [[task]]; add one with `name` and `run`");
        ensure!(
            self.pack.gpu_groups.as_ref().is_none_or(|starts| starts.len() <= 20),
            "[pack] gpu_groups has more groups than there are kinds of card; list at most 20"
        );
        let selectors: BTreeSet<String> = platforms.iter().flat_map(Platform::selectors).collect();
        let in_tasks = self.tasks.iter().flat_map(|task| task.when.keys());
        let in_tables = self.app.when.keys().chain(self.env.when.keys());
        for selector in in_tables.chain(self.plan_classes.keys()).chain(in_tasks) {
            ensure!(
                selectors.contains(&selector.to_lowercase()),
                "`{selector}` selects no platform. {}",
                suggest(selector, selectors.iter().map(String::as_str))
            );
        }
        let has_wrapper = self.wrapper.linux.is_some() || self.wrapper.windows.is_some();
        for platform in self.platforms(platforms, &[])? {
            self.env.for_platform(platform)?;
            let tasks = self.tasks_for(platform);
            ensure!(!tasks.is_empty(), "every task is skipped on {}; give it one", platform.name);
            for (number, task) in (1..).zip(&tasks) {
                task.check(&self.workunit, number == tasks.len(), has_wrapper)
                    .with_context(|| format!("task `{}` on {}", task.name, platform.name))?;
            }
        }
        if let Some(sample) = &self.workunit.sample {
            ensure!(
                self.folder.join(&sample.0).is_dir(),
                "[workunit] sample names `{sample}`, which is no folder"
            );
        }
        let wrappers = Os::ALL.into_iter().filter_map(|os| self.wrapper(os));
        let samples = self.sample_places().map(|(_, path)| path);
        for path in wrappers.chain(samples).filter(|path| path.exists()) {
            ensure_plain_file(&path)?;
        }
        let mut names = BTreeSet::new();
        for Task { name, .. } in &self.tasks {
            ensure!(names.insert(name), "two tasks are named `{name}`; rename one");
        }
        let own = self.platforms(platforms, &[])?;
        let Resources { gpu_vendors, opencl_version, double_precision, .. } = &self.resources;
        let asks_of_opencl = gpu_vendors.is_some() || opencl_version.is_some() || *double_precision;
        for key in self.class_tags.when.keys().filter(|key| key.parse::<Vendor>().is_err()) {
            ensure!(
                selectors.contains(&key.to_lowercase()),
                "`{key}` under [class_tags] selects no platform, and is not amd, intel or nvidia. {}",
                suggest(key, selectors.iter().map(String::as_str))
            );
        }
        ensure!(
            self.resources.cpus.most.is_none() || own.iter().any(|platform| !platform.uses_gpu()),
            "[resources] cpus is a range, and BOINC gives a job with a card a fixed number; write one"
        );
        ensure!(
            !asks_of_opencl || own.iter().any(|platform| platform.opencl.is_some()),
            "[resources] gpu_vendors, opencl_version and double_precision are for OpenCL; add linux-opencl or windows-opencl to [app] platforms"
        );
        self.class_tags.check()?;
        self.workunit.check()?;
        self.resources.check()
    }
}
