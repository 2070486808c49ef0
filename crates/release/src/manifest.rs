//! `release.json`: what a release holds.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use boincpack_environment::recipe::PatchDlls;
use boincpack_environment::{Excluded, Owner};
use boincpack_pack::{Digest, Os, TreePath};
use boincpack_support::files::write_atomic;
use boincpack_support::text::read_text;
use serde::{Deserialize, Serialize};

use crate::Channel;
use crate::patch::Patched;

pub const FILE_NAME: &str = "release.json";
pub const PUBLIC_KEY_FILE: &str = "code_sign_public";
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    pub app: String,
    pub channel: Channel,
    pub version: String,
    pub signed_with: SignedWith,
    /// False after `--no-checks`.
    pub checked: bool,
    pub patch_dlls: PatchDlls,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cell {
    pub platform: String,
    pub os: Os,
    pub boinc_platform: String,
    pub plan_class: String,
    pub folder: TreePath,
    pub download_size: u64,
    pub installed_size: u64,
    /// What a host downloads, by name.
    pub files: BTreeMap<String, ShippedFile>,
    pub version_xml: Digest,
    pub packages: Vec<Package>,
    pub largest_files: Vec<LargeFile>,
    pub patched: Vec<Patched>,
    /// What each exclusion left out.
    pub excluded: BTreeMap<String, Excluded>,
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
    pub fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE_NAME);
        ensure!(
            path.is_file(),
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

    /// The input and output templates, within the release's folder.
    pub fn template_paths(app: &str) -> [String; 2] {
        ["in", "out"].map(|kind| format!("templates/{app}_{kind}"))
    }

    /// The folder of sample inputs, within the release's folder.
    pub const SAMPLE_FOLDER: &str = "sample";
}
