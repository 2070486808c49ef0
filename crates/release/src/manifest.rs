//! `release.json`: what a release holds.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use boincpack_boinc::server::{PlanClass, Templates};
use boincpack_boinc::{Version, check_name};
use boincpack_checks::Waivers;
use boincpack_checks::python::ImportPath;
use boincpack_environment::recipe::PatchDlls;
use boincpack_environment::{Excluded, Owner};
use boincpack_pack::{Digest, Os, TreePath};
use boincpack_support::files::write_atomic;
use boincpack_support::text::read_text;
use serde::{Deserialize, Serialize};

use crate::patch::Patched;
use crate::plan::{cell_name, version_folder};
use crate::replacement::Replacement;
use crate::{Channel, Verdict};

pub const FILE_NAME: &str = "release.json";
pub const PUBLIC_KEY_FILE: &str = "code_sign_public";
/// Holds the hash of what `release.json` said when it was made. Earlier releases have none.
pub const FINGERPRINT_FILE: &str = "release.fingerprint";
pub const FORMAT: u32 = 1;

/// One of the names that we give to a release's files.
pub(crate) fn own_path(name: &str) -> TreePath {
    TreePath::new(name).expect("our own names are plain")
}

/// Covers all of a manifest but the entry for this hash itself.
pub(crate) fn fingerprint(mut manifest: serde_json::Value) -> String {
    if let Some(files) = manifest.get_mut("files").and_then(|files| files.as_object_mut()) {
        files.remove(FINGERPRINT_FILE);
    }
    manifest.sort_all_objects();
    format!("{}\n", Digest::of_json(&manifest))
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub app: String,
    pub channel: Channel,
    pub version: Version,
    /// The release that each cell's `update_size` stands against.
    pub previous: Option<Version>,
    /// A fingerprint of the whole lock.
    pub lock: Digest,
    pub signed_with: SignedWith,
    /// False after `--no-checks`.
    pub checked: bool,
    pub waivers: Waivers,
    pub trial: TrialSettings,
    pub patch_dlls: PatchDlls,
    pub workunit: Templates,
    pub cells: Vec<Cell>,
    /// Plan classes, templates and sample inputs, by path.
    pub files: BTreeMap<TreePath, Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SignedWith {
    Nothing,
    DevelopmentKey,
    ProjectKey,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrialSettings {
    pub arguments: Vec<String>,
    /// In seconds, for the tasks together.
    pub time_limit: f64,
    pub is_shortened: bool,
    /// What a task may write.
    pub slot_disk: u64,
}

/// One app version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cell {
    pub platform: String,
    pub tier: Option<String>,
    /// The cards whose GPU code it holds, if that is split: `sm75` starts at 7.5.
    pub group: Option<String>,
    pub os: Os,
    pub boinc_platform: String,
    pub plan_class: String,
    pub other_channels_class: String,
    pub needs: PlanClass,
    pub folder: TreePath,
    pub download_size: u64,
    pub installed_size: u64,
    /// What a volunteer who has the previous release downloads.
    pub update_size: Option<u64>,
    /// What a volunteer downloads if all of the app's own files change.
    pub app_size: u64,
    /// What a host downloads, by name.
    pub files: BTreeMap<String, ShippedFile>,
    pub version_xml: Digest,
    /// The least and the most GPU code that a split leaves out of an install, or would.
    pub split_saving: Option<[u64; 2]>,
    pub python: Option<ImportPath>,
    pub packages: Vec<Package>,
    pub largest_files: Vec<LargeFile>,
    pub patched: Vec<Patched>,
    /// What each exclusion left out.
    pub excluded: BTreeMap<String, Excluded>,
    pub checks: Verdict,
}

impl Cell {
    /// Unique in a release, and the same in both channels: `linux-cuda113`, `linux-cuda113/large/sm75`.
    pub fn name(&self) -> String {
        cell_name(&self.platform, &self.tier, &self.group)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShippedFile {
    pub size: u64,
    pub sha256: Digest,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Package {
    #[serde(flatten)]
    pub owner: Owner,
    pub installed_size: u64,
    /// Differs whenever the package's files do, even at one version.
    pub contents: Digest,
    pub archive: Option<Archive>,
}

/// The locked file that a package came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Archive {
    pub channel: Option<String>,
    pub file: String,
    pub sha256: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LargeFile {
    pub path: String,
    pub size: u64,
}

impl Manifest {
    pub fn is_in(folder: &Path) -> bool {
        folder.join(FILE_NAME).is_file() || Replacement::is_pending(folder)
    }

    pub fn read(folder: &Path) -> Result<Self> {
        Replacement::recover(folder)?;
        let path = folder.join(FILE_NAME);
        ensure!(
            Self::is_in(folder),
            "{} holds no {FILE_NAME}; name the output folder of `release`",
            folder.display()
        );
        Self::parse(&path.display().to_string(), &read_text(&path)?)
    }

    pub fn parse(file: &str, text: &str) -> Result<Self> {
        let damaged = || format!("{file} is damaged; build the release again");
        let json: serde_json::Value = serde_json::from_str(text).with_context(damaged)?;
        ensure!(
            json["format"] == FORMAT,
            "{file} has format version {}, and this boincpack reads {FORMAT}; use a newer one",
            json["format"]
        );
        let manifest: Self = serde_json::from_value(json).with_context(damaged)?;
        manifest.check_names().map_err(anyhow::Error::msg).with_context(damaged)?;
        Ok(manifest)
    }

    /// These become paths in a project, and BOINC's tools put them into commands unescaped.
    fn check_names(&self) -> Result<(), String> {
        for cell in &self.cells {
            let names =
                [&self.app, &cell.boinc_platform, &cell.plan_class, &cell.other_channels_class];
            names
                .into_iter()
                .chain(cell.files.keys())
                .try_for_each(|name| check_name(name, 191))?;
            if cell.folder.as_str() != self.folder_of(cell) || cell.needs.name != cell.plan_class {
                return Err(format!("{} does not fit the app, version and class", cell.folder));
            }
        }
        self.cells.first().map(drop).ok_or("it has no cell".to_owned())
    }

    pub(crate) fn folder_of(&self, cell: &Cell) -> String {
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
            (cell.name(), &cell.boinc_platform, classes, needs, &cell.files)
        });
        Digest::of_json(&(Vec::from_iter(cells), &self.workunit))
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        let json = serde_json::to_string_pretty(self)? + "\n";
        Ok(write_atomic(&folder.join(FILE_NAME), json.as_bytes())?)
    }

    /// Each plan class once, in order of name.
    pub fn classes(&self) -> Vec<PlanClass> {
        let by_name: BTreeMap<_, _> =
            self.cells.iter().map(|cell| (&cell.plan_class, &cell.needs)).collect();
        by_name.into_values().cloned().collect()
    }

    /// The input and output templates, within the release's folder.
    pub fn template_paths(app: &str) -> [String; 2] {
        ["in", "out"].map(|kind| format!("templates/{app}_{kind}"))
    }

    /// The folder of sample inputs, within the release's folder.
    pub const SAMPLE_FOLDER: &str = "sample";
}
