//! `release.json`: what a release holds.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boincpack_analysis::ImportPath;
use boincpack_boinc::server::{PlanClass, Templates};
use boincpack_boinc::{Version, check_name};
use boincpack_checks::Waivers;
use boincpack_environment::Excluded;
use boincpack_pack::{Digest, TreePath};
use boincpack_recipe::{PatchDlls, Tier};
use boincpack_support::decoding::read_text;
use boincpack_support::files::write_atomic;
use boincpack_support::formats::FormatRange;
use boincpack_target::{CardRange, Os, Target};
use boincpack_transform::Patched;
use boincpack_tree::Owner;
use serde::{Deserialize, Serialize};

use crate::replacement::Replacement;
use crate::{Channel, PackageDownload, Verdict};

/// The manifest's name in a release's folder.
pub const MANIFEST_FILE: &str = "release.json";
/// The name of the key that the signatures are checked with.
pub const PUBLIC_KEY_FILE: &str = "code_sign_public";
/// Holds the hash of what `release.json` said when it was made. Earlier releases have none.
pub const FINGERPRINT_FILE: &str = "release.fingerprint";
const MANIFEST_FORMATS: FormatRange = FormatRange { oldest: 1, newest: 2 };

/// One of the names that we give to a release's files.
pub(crate) fn own_path(name: &str) -> TreePath {
    TreePath::new(name).expect("our own names are plain")
}

/// Where a shipped file's signature lies.
pub(crate) fn signature_path(file: &Path) -> PathBuf {
    file.with_added_extension("sig")
}

/// Covers all of a manifest but the entry for this hash itself.
pub(crate) fn fingerprint(mut manifest: serde_json::Value) -> String {
    if let Some(files) = manifest.get_mut("files").and_then(|files| files.as_object_mut()) {
        files.remove(FINGERPRINT_FILE);
    }
    manifest.sort_all_objects();
    format!("{}\n", Digest::of_json(&manifest))
}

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

/// A cell: one app version of a release, for one platform and group of cards.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cell {
    /// The platform's name.
    pub platform: String,
    /// Its one tier of GPU memory. Only format 1 has a cell for each tier.
    pub tier: Option<String>,
    /// The tiers among which its launcher chooses, the smallest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tiers: Vec<Tier>,
    /// The cards whose GPU code it holds, if that is split: `sm75` starts at 7.5.
    pub group: Option<String>,
    /// If it repeats another cell's files in a further class, a word for the hosts of that class.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub twin: Option<String>,
    /// The system that it is for.
    pub os: Os,
    /// BOINC's name for that system.
    pub boinc_platform: String,
    /// The name of its plan class.
    pub plan_class: String,
    /// The name that its class has in the other channel.
    pub other_channels_class: String,
    /// The hosts that get it.
    pub needs: PlanClass,
    /// The class that it would have if the release had no other platform.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undivided: Option<NamedClass>,
    /// Where it lies in the release.
    pub folder: TreePath,
    /// What a new volunteer downloads, in bytes.
    pub download_size: u64,
    /// What that unpacks to, in bytes.
    pub installed_size: u64,
    /// The disk that the install takes, in whole blocks and without holes. Format 1 lacks it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allocated_size: Option<u64>,
    /// What a volunteer who has the previous release downloads.
    pub update_size: Option<u64>,
    /// What a volunteer downloads if all of the app's own files change.
    pub app_size: u64,
    /// What a host downloads, by name.
    pub files: BTreeMap<String, ShippedFile>,
    /// The hash of its `version.xml`.
    pub version_xml: Digest,
    /// The least and the most GPU code that a split leaves out of an install, or would.
    pub split_saving: Option<[u64; 2]>,
    /// Where its Python looks for modules, if it has one.
    pub python: Option<ImportPath>,
    /// The packages that it holds.
    pub packages: Vec<PackageSummary>,
    /// Its environment's largest files.
    pub largest_files: Vec<LargeFile>,
    /// Where the bytes of its download go, the largest package first. Older releases lack it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub download_by_package: Vec<PackageDownload>,
    /// The DLLs that were patched.
    pub patched: Vec<Patched>,
    /// What each exclusion left out.
    pub excluded: BTreeMap<String, Excluded>,
    /// What the checks made of it.
    pub checks: Verdict,
}

/// A plan class, with its name in each channel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NamedClass {
    /// The class, under its name in this channel.
    pub class: PlanClass,
    /// Its name in the other channel.
    pub other_name: String,
}

impl Cell {
    /// Unique in a release, and the same in both channels: `linux-cuda113/sm75/oldlibc`.
    pub fn name(&self) -> String {
        self.twin.iter().fold(self.original_name(), |name, twin| format!("{name}/{twin}"))
    }

    /// Its name, or for a twin that of the cell whose files it repeats.
    pub fn original_name(&self) -> String {
        cell_name(&self.platform, &self.tier, &self.group)
    }

    /// The names by which to try it: one for each tier, such as `linux-cuda113/large/sm75`.
    pub fn names_by_tier(&self) -> Vec<String> {
        let in_tier =
            |tier: &Tier| cell_name(&self.platform, &Some(tier.name.clone()), &self.group);
        match self.tiers.is_empty() {
            true => vec![self.original_name()],
            false => self.tiers.iter().map(in_tier).collect(),
        }
    }

    /// All the hosts that its files can run on, whether or not they get it.
    pub fn runs_on(&self) -> &PlanClass {
        self.undivided.as_ref().map_or(&self.needs, |undivided| &undivided.class)
    }

    /// The disk that its download and install take together, as a client counts it.
    pub fn disk_size(&self) -> u64 {
        self.download_size + self.allocated_size.unwrap_or(self.installed_size)
    }

    /// The kind of machine that it is for. `release.json` has no field for any other processor.
    pub fn target(&self) -> Target {
        Target::x86_64(self.os)
    }

    /// The cards whose GPU code it holds, or `None` if that is not split.
    pub fn split_cards(&self) -> Option<CardRange> {
        self.group.as_ref().and(self.runs_on().gpu.as_ref()).map(|gpu| gpu.cards)
    }
}

/// A cell's name: its platform, then its tier and group if it has them.
pub fn cell_name(platform: &str, tier: &Option<String>, group: &Option<String>) -> String {
    let parts = [Some(platform), tier.as_deref(), group.as_deref()];
    Vec::from_iter(parts.into_iter().flatten()).join("/")
}

/// Where BOINC wants an app version, within a project's or a release's folder.
pub fn version_folder(app: &str, version: Version, boinc_platform: &str, class: &str) -> String {
    format!("apps/{app}/{version}/{boinc_platform}__{class}")
}

/// One file that a host downloads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShippedFile {
    /// Its size in bytes.
    pub size: u64,
    /// Its hash.
    pub sha256: Digest,
}

/// One package of a cell.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PackageSummary {
    /// Its name, version and source.
    #[serde(flatten)]
    pub owner: Owner,
    /// The bytes of its files that ship.
    pub installed_size: u64,
    /// Differs whenever the package's files do, even at one version.
    pub contents: Digest,
    /// The file that it came from, if it was locked.
    pub archive: Option<Archive>,
}

/// The locked file that a package came from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Archive {
    /// Its conda channel.
    pub channel: Option<String>,
    /// Its name.
    pub file: String,
    /// Its hash.
    pub sha256: Digest,
}

/// One of the largest files of an environment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LargeFile {
    /// Its path there.
    pub path: String,
    /// Its size in bytes.
    pub size: u64,
}

impl Manifest {
    /// The format of a new release.
    pub const FORMAT: u32 = MANIFEST_FORMATS.newest;

    /// Whether `folder` holds a release.
    pub fn is_in(folder: &Path) -> bool {
        folder.join(MANIFEST_FILE).is_file() || Replacement::is_pending(folder)
    }

    /// Reads the manifest of the release in `folder`, once any interrupted write there is finished.
    pub fn read(folder: &Path) -> Result<Self> {
        Replacement::recover(folder)?;
        let path = folder.join(MANIFEST_FILE);
        ensure!(
            Self::is_in(folder),
            "{} holds no {MANIFEST_FILE}; name the output folder of `release`",
            folder.display()
        );
        Self::parse(&path.display().to_string(), &read_text(&path)?)
    }

    /// Parses a manifest. `file` names it in errors.
    pub fn parse(file: &str, text: &str) -> Result<Self> {
        let damaged = || format!("{file} is damaged; build the release again");
        let json: serde_json::Value = serde_json::from_str(text).with_context(damaged)?;
        ensure!(
            json["format"].as_u64().is_some_and(|format| MANIFEST_FORMATS.contains(format)),
            "{file} has format version {}, and this boincpack reads {MANIFEST_FORMATS}; use a newer one",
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
            let undivided =
                cell.undivided.iter().flat_map(|own| [&own.class.name, &own.other_name]);
            names
                .into_iter()
                .chain(undivided)
                .chain(cell.files.keys())
                .try_for_each(|name| check_name(name, 191))?;
            if !self.original_cells().any(|other| other.original_name() == cell.original_name()) {
                return Err(format!("{} repeats no other cell", cell.name()));
            }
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

    /// Writes it into `folder`.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let json = serde_json::to_string_pretty(self)? + "\n";
        Ok(write_atomic(&folder.join(MANIFEST_FILE), json.as_bytes())?)
    }

    /// The cells of each platform in turn.
    pub fn cells_by_platform(&self) -> impl Iterator<Item = &[Cell]> {
        self.cells.chunk_by(|a, b| a.platform == b.platform)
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
