//! `release.json`: what a release holds.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use boincpack_boinc::server::Templates;
use boincpack_boinc::{Version, check_name};
use boincpack_pack::{Digest, TreePath};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Cell, Channel, PackageSummary, PlanClass, Waivers, version_folder};

/// All that a release says of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    /// The version of the format.
    pub format: u32,
    /// BOINC's name for the app, which ends in `beta` in that channel.
    pub app: String,
    /// The channel.
    pub channel: Channel,
    /// The number.
    pub version: Version,
    /// The release that each cell's `update_size` stands against.
    pub previous: Option<Version>,
    /// A fingerprint of the whole lock.
    pub lock: Digest,
    /// Which kind of key signed it.
    pub signed_with: SignedWith,
    /// False after `--no-checks`.
    pub checked: bool,
    /// The findings that the recipe lets pass.
    pub waivers: Waivers,
    /// How its trial is run.
    pub trial: TrialSettings,
    /// Where CUDA DLLs are patched.
    pub patch_dlls: PatchDlls,
    /// The files and limits of its workunits.
    pub workunit: Templates,
    /// Its app versions, by platform, then by group.
    pub cells: Vec<Cell>,
    /// Plan classes, templates and sample inputs, by path.
    pub files: BTreeMap<TreePath, Digest>,
}

/// Which kind of key signed a release.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SignedWith {
    /// It is not signed.
    Nothing,
    /// A throwaway key, which no project should trust.
    DevelopmentKey,
    /// Any other key.
    ProjectKey,
}

/// Where CUDA DLLs are patched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum PatchDlls {
    /// On the builder, so that packs hold the patched file.
    #[default]
    Build,
    /// On each host, so that packs hold NVIDIA's own bytes.
    Host,
    /// Nowhere.
    Off,
}

/// How a release's trial is run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialSettings {
    /// The workunit's command line.
    pub arguments: Vec<String>,
    /// In seconds, for the tasks together.
    pub time_limit: f64,
    /// Whether the trial is shorter than a real job.
    pub is_shortened: bool,
    /// What a task may write.
    pub slot_disk: u64,
}

impl Manifest {
    /// The format of new releases, and the newest that can be read.
    pub const FORMAT: u32 = 3;

    /// Parses a manifest. `file` names it in errors.
    pub fn parse(file: &str, text: &str) -> Result<Self> {
        let damaged = || format!("{file} is damaged; build the release again");
        let json: serde_json::Value = serde_json::from_str(text).with_context(damaged)?;
        ensure!(
            json["format"]
                .as_u64()
                .is_some_and(|format| (1..=Self::FORMAT.into()).contains(&format)),
            "{file} has format version {}, and this boincpack reads 1 to {}; use a newer one",
            json["format"],
            Self::FORMAT
        );
        let manifest: Self = serde_json::from_value(json).with_context(damaged)?;
        manifest.check_names().map_err(anyhow::Error::msg).with_context(damaged)?;
        Ok(manifest)
    }

    /// These become paths in a project, and BOINC's tools put them into commands unescaped.
    fn check_names(&self) -> Result<(), String> {
        let originals = BTreeSet::from_iter(self.original_cells().map(Cell::original_name));
        for cell in &self.cells {
            let names =
                [&self.app, &cell.boinc_platform, &cell.plan_class, &cell.other_channels_class];
            let undivided =
                cell.undivided.iter().flat_map(|own| [&own.class.name, &own.other_name]);
            names
                .into_iter()
                .chain(undivided)
                .chain(cell.files.keys())
                .try_for_each(|name| check_name(name, 191))?;
            if !originals.contains(&cell.original_name()) {
                return Err(format!("{} repeats no other cell", cell.name()));
            }
            if cell.folder.as_str() != self.folder_of(cell) || cell.needs.name != cell.plan_class {
                return Err(format!("{} does not fit the app, version and class", cell.folder));
            }
        }
        self.cells.first().map(drop).ok_or("it has no cell".to_owned())
    }

    /// Where a cell of this release belongs.
    pub fn folder_of(&self, cell: &Cell) -> String {
        version_folder(&self.app, self.version, &cell.boinc_platform, &cell.plan_class)
    }

    /// The app's name in the recipe.
    pub fn name(&self) -> &str {
        self.app.strip_suffix(&self.channel.app("")).unwrap_or(&self.app)
    }

    /// Equal for releases that differ only in their number, channel or signatures.
    pub fn content(&self) -> Digest {
        let cells = self.cells.iter().map(|cell| {
            let needs = PlanClass { name: String::new(), ..cell.needs.clone() };
            let mut classes = [&cell.plan_class, &cell.other_channels_class];
            classes.sort();
            (cell.name(), &cell.boinc_platform, classes, needs, cell.needs_network(), &cell.files)
        });
        Digest::of_json(&(Vec::from_iter(cells), &self.workunit))
    }

    /// Whether its launcher reads a job's arguments from a file, as batches send them.
    pub fn reads_arguments_file(&self) -> bool {
        self.format >= 3
    }

    /// The cells of each platform in turn.
    pub fn cells_by_platform(&self) -> impl Iterator<Item = &[Cell]> {
        self.cells.chunk_by(|a, b| a.platform == b.platform)
    }

    /// Its sets of data, which every cell has.
    pub fn data(&self) -> impl Iterator<Item = &PackageSummary> {
        self.cells
            .iter()
            .take(1)
            .flat_map(|cell| &cell.packages)
            .filter(|package| package.owner.is_data())
    }

    /// The cells that are no twins.
    pub fn original_cells(&self) -> impl Iterator<Item = &Cell> {
        self.cells.iter().filter(|cell| cell.twin.is_none())
    }

    /// Each plan class once, in order of name.
    pub fn classes(&self) -> Vec<PlanClass> {
        let by_name: BTreeMap<_, _> =
            self.cells.iter().map(|cell| (&cell.plan_class, &cell.needs)).collect();
        by_name.into_values().cloned().collect()
    }

    /// The statement that makes time estimates follow the tasks' progress, and the line that makes a workunit.
    pub fn workunit_commands(&self) -> [String; 2] {
        let app = &self.app;
        [
            format!("UPDATE app SET fraction_done_exact=1 WHERE name='{app}';"),
            self.workunit.create_work(app, &Self::template_paths(app)),
        ]
    }

    /// The input and output templates, within the release's folder.
    pub fn template_paths(app: &str) -> [String; 2] {
        ["in", "out"].map(|kind| format!("templates/{app}_{kind}"))
    }

    /// The folder of sample inputs, within the release's folder.
    pub const SAMPLE_FOLDER: &str = "sample";
}
