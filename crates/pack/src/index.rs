//! The index: which packs make an app version, and how its tasks start.

use std::collections::BTreeMap;
use std::path::Path;

use boincpack_target::{CardRange, ComputeCapability, Os};
use serde::{Deserialize, Serialize};

use crate::format::parse_versioned;
use crate::{Digest, PackError, Root, Span, TreePath};

const NEWEST_FORMAT: u32 = 3;

/// The one file from which the launcher learns what to install and run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    /// The version of the format.
    pub format: u32,
    /// The system that it is for.
    pub os: Os,
    /// What a host installs, by name. No other name is taken, and `$ENV` and `$APP` are always there.
    #[serde(flatten)]
    pub trees: BTreeMap<Root, TreeRef>,
    /// How the tasks start.
    pub job: Job,
}

/// The packs that are installed into one folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TreeRef {
    /// The packs, in no order that matters.
    pub packs: Vec<PackRef>,
}

/// What an index says of one pack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackRef {
    /// The hash of the whole file.
    pub sha256: Digest,
    /// Its size in bytes.
    pub size: u64,
    /// The sum of its files' sizes before relocation. A pack that lists another sum is refused.
    pub installed_size: u64,
    /// The last frame, which holds the file list.
    pub listing: Span,
}

/// What the launcher needs beyond `job.xml`. Values may hold any [`Root`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    /// The tasks, in order.
    pub tasks: Vec<TaskCommand>,
    /// Folders that go before the system's in `PATH`.
    pub path: Vec<String>,
    /// The variables that every task gets.
    pub variables: BTreeMap<String, String>,
    /// The CPUs to use when no client says how many it reserved.
    pub cpus: f64,
    /// The workunit's inputs, by their names in the slot.
    pub inputs: Vec<TreePath>,
    /// Its outputs.
    pub outputs: Vec<TreePath>,
    /// Those inputs that a job may lack, and those outputs that it may end without.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub optional: Vec<TreePath>,
    /// Those outputs that the launcher makes, each with patterns for the files that it holds.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub archives: BTreeMap<String, Vec<String>>,
    /// The cards that it serves, if its GPU code is split.
    #[serde(default, skip_serializing_if = "Option::is_none", with = "as_architectures")]
    pub cards: Option<CardRange>,
    /// The MiB of memory that its card must report, unless it has tiers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub least_gpu_mib: Option<u64>,
    /// What its card must have, if that is used through OpenCL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub opencl: Option<OpenClFloor>,
    /// The paths under `$ENV` and `$APP` at which the recipe lets tasks write.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writable: Vec<String>,
}

/// The least that a job needs of an OpenCL device.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OpenClFloor {
    /// 1.2 is 102.
    pub version: u32,
    /// Whether it must have 64-bit floats.
    pub double_precision: bool,
}

/// How one task starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskCommand {
    /// Its name in the recipe.
    pub name: String,
    /// The program, then its arguments.
    pub run: Vec<String>,
    /// The variables that it gets on top of the job's.
    pub variables: BTreeMap<String, String>,
    /// How long it usually takes, for a task that reports no progress.
    pub expected_seconds: Option<f64>,
    /// The file in the slot that is its standard input.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stdin: Option<TreePath>,
    /// The file in the slot to which its standard output is added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stdout: Option<TreePath>,
    /// Whether its program talks to the client itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub boinc_api: bool,
}

/// An index writes the cards from 7.5 to 7.9 as `[75, 79]`.
mod as_architectures {
    use serde::{Deserializer, Serializer};

    use super::*;

    pub fn serialize<S: Serializer>(cards: &Option<CardRange>, to: S) -> Result<S::Ok, S::Error> {
        let number = ComputeCapability::architecture;
        cards.map(|cards| (number(cards.lowest), cards.highest.map(number))).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Option<CardRange>, D::Error> {
        let ends = Option::deserialize(from)?;
        Ok(ends.map(|(lowest, highest)| CardRange::of_architectures(lowest, highest)))
    }
}

impl Job {
    /// The launcher's argument in `job.xml` that installs.
    pub const INSTALL_FLAG: &str = "--boincpack-install";
    /// The argument that runs one task, whose name follows.
    pub const TASK_FLAG: &str = "--boincpack-task";
    /// The argument that checks and delivers the outputs, where the last task cannot.
    pub const FINISH_FLAG: &str = "--boincpack-finish";
    /// Where the launcher tells a stock wrapper its progress.
    pub const PROGRESS_FILE: &str = "boincpack-progress";
    /// Tells a task its GPU memory tier.
    pub const TIER_VARIABLE: &str = "BOINCPACK_GPU_TIER";
    /// Lists the tiers, the smallest first, with the MiB that a card must report for each:
    /// `small=1843 large=7424`. The launcher picks from it.
    pub const TIERS_VARIABLE: &str = "BOINCPACK_GPU_TIERS";
    /// What a stub prints between its library's name and its function's.
    pub const STUB_WAS_CALLED: &str = "ships as a stub, and its function";
    /// Names the libraries that ship as stubs, if any do.
    pub const UNUSED_GPU_CODE_VARIABLE: &str = "BOINCPACK_UNUSED_GPU_CODE";

    /// The launcher's name in a slot.
    pub fn launcher_name(os: Os) -> String {
        format!("boincpack{}", os.exe_suffix())
    }
}

impl Index {
    /// The name by which a slot knows the index.
    pub const LOGICAL_NAME: &str = "boincpack.index";
    /// How an index's file name ends.
    pub const EXTENSION: &str = ".index";

    /// An index in the lowest format that holds it.
    pub fn new(os: Os, trees: BTreeMap<Root, TreeRef>, job: Job) -> Self {
        let is_plain =
            |task: &TaskCommand| task.stdin.is_none() && task.stdout.is_none() && !task.boinc_api;
        let fits_first =
            job.optional.is_empty() && job.archives.is_empty() && job.tasks.iter().all(is_plain);
        let has_data = trees.keys().any(|root| root.is_data());
        let asks_of_card = job.least_gpu_mib.is_some() || job.opencl.is_some();
        let format = match !asks_of_card && job.writable.is_empty() && !has_data {
            true if fits_first => 1,
            true => 2,
            false => 3,
        };
        Self { format, os, trees, job }
    }

    /// Reads an index file.
    pub fn read(path: &Path) -> Result<Self, PackError> {
        Self::parse(&path.display().to_string(), &fs_err::read(path)?)
    }

    /// Parses an index. `file` names it in errors.
    pub fn parse(file: &str, json: &[u8]) -> Result<Self, PackError> {
        let index: Self = parse_versioned(file, json, NEWEST_FORMAT)?;
        match [Root::Env, Root::App].iter().find(|root| !index.trees.contains_key(root)) {
            Some(root) => {
                Err(PackError::invalid(file, format!("it has no tree for ${}", root.name())))
            }
            None => Ok(index),
        }
    }

    /// The bytes of its file.
    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("an index has string keys")
    }

    /// The bytes that all its trees' files take.
    pub fn installed_size(&self) -> u64 {
        self.trees.values().map(TreeRef::installed_size).fold(0, u64::saturating_add)
    }

    /// The packs of all its trees.
    pub fn packs(&self) -> impl Iterator<Item = &PackRef> {
        self.trees.values().flat_map(|tree| &tree.packs)
    }
}

impl TreeRef {
    /// Depends on the packs alone, so equal trees of any version, app or channel share a folder.
    pub fn id(&self) -> Digest {
        let mut digests: Vec<[u8; 32]> = self.packs.iter().map(|pack| pack.sha256.0).collect();
        digests.sort_unstable();
        Digest::of(digests.as_flattened())
    }

    /// The bytes that the tree's files take.
    pub fn installed_size(&self) -> u64 {
        let sizes = self.packs.iter().map(|pack| pack.installed_size);
        sizes.fold(0, u64::saturating_add)
    }
}

impl PackRef {
    /// The name that it ships under.
    pub fn file_name(&self) -> String {
        self.sha256.shipped_name(".pack")
    }
}

impl Digest {
    /// How every file that we ship is named: by its content and nothing else.
    pub fn shipped_name(&self, suffix: &str) -> String {
        format!("{}{}{suffix}", Self::SHIPPED_PREFIX, self.short(24))
    }

    /// Whether `name` is one that [`Self::shipped_name`] gives.
    pub fn is_shipped_name(name: &str) -> bool {
        let parts =
            name.strip_prefix(Self::SHIPPED_PREFIX).and_then(|rest| rest.split_at_checked(24));
        parts.is_some_and(|(digits, suffix)| {
            digits.bytes().all(|digit| digit.is_ascii_hexdigit())
                && ["", ".exe", ".xml", ".pack", Index::EXTENSION].contains(&suffix)
        })
    }

    /// How the name of every shipped file starts.
    pub const SHIPPED_PREFIX: &str = "bp-";
}
