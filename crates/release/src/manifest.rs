//! `release.json`: what a release holds.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use boincpack_boinc::server::{PlanClass, Templates};
use boincpack_checks::Waivers;
use boincpack_checks::python::ImportPath;
use boincpack_environment::recipe::PatchDlls;
use boincpack_environment::{Excluded, Owner};
use boincpack_pack::{Digest, Os, TreePath};
use boincpack_support::files::write_atomic;
use boincpack_support::text::read_text;
use serde::{Deserialize, Serialize};

use crate::patch::Patched;
use crate::{Channel, Verdict};

pub const FILE_NAME: &str = "release.json";
pub const PUBLIC_KEY_FILE: &str = "code_sign_public";
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub app: String,
    pub channel: Channel,
    pub version: String,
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
    pub os: Os,
    pub boinc_platform: String,
    pub plan_class: String,
    pub other_channels_class: String,
    pub needs: PlanClass,
    pub folder: TreePath,
    pub download_size: u64,
    pub installed_size: u64,
    /// What a host downloads, by name.
    pub files: BTreeMap<String, ShippedFile>,
    pub version_xml: Digest,
    pub python: Option<ImportPath>,
    pub packages: Vec<Package>,
    pub largest_files: Vec<LargeFile>,
    pub patched: Vec<Patched>,
    /// What each exclusion left out.
    pub excluded: BTreeMap<String, Excluded>,
    pub checks: Verdict,
}

impl Cell {
    /// Unique in a release, and the same in both channels: `linux-cuda113`, or `linux-cuda113/large`.
    pub fn name(&self) -> String {
        let parts = [Some(&self.platform), self.tier.as_ref()];
        parts.into_iter().flatten().cloned().collect::<Vec<_>>().join("/")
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
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LargeFile {
    pub path: String,
    pub size: u64,
}

impl Manifest {
    pub fn is_in(folder: &Path) -> bool {
        folder.join(FILE_NAME).is_file()
    }

    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        ensure!(
            Self::is_in(folder),
            "{} holds no {FILE_NAME}; name the output folder of `release`",
            folder.display()
        );
        let damaged = || format!("{} is damaged; build the release again", path.display());
        let json: serde_json::Value =
            serde_json::from_str(&read_text(&path)?).with_context(damaged)?;
        ensure!(
            json["format"] == FORMAT,
            "{} has format version {}, and this boincpack reads {FORMAT}; use a newer one",
            path.display(),
            json["format"]
        );
        serde_json::from_value(json).with_context(damaged)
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
