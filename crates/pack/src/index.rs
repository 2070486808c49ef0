//! The index: which packs make an app version, and how its tasks start.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::error::parse_versioned;
use crate::{Digest, Error, Span, TreePath};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Os {
    Linux,
    Windows,
}

impl Os {
    /// The system that this program runs on.
    pub const HOST: Self = if cfg!(windows) { Self::Windows } else { Self::Linux };

    pub fn exe_suffix(self) -> &'static str {
        match self {
            Self::Linux => "",
            Self::Windows => ".exe",
        }
    }
}

impl fmt::Display for Os {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Linux => "linux",
            Self::Windows => "windows",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Index {
    pub format: u32,
    pub os: Os,
    pub environment: TreeRef,
    pub app: TreeRef,
    pub job: Job,
}

/// The packs that are installed into one folder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TreeRef {
    pub packs: Vec<PackRef>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PackRef {
    pub sha256: Digest,
    pub size: u64,
    /// The sum of its files' sizes before relocation. A pack that lists another sum is refused.
    pub installed_size: u64,
    /// The last frame, which holds the file list.
    pub listing: Span,
}

/// What the launcher needs beyond `job.xml`. Values may hold `$ENV`, `$APP` and `$SLOT`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Job {
    pub tasks: Vec<Task>,
    /// Folders that go before the system's in `PATH`.
    pub path: Vec<String>,
    pub variables: BTreeMap<String, String>,
    /// The CPUs to use when no client says how many it reserved.
    pub cpus: f64,
    pub inputs: Vec<TreePath>,
    pub outputs: Vec<TreePath>,
    /// If the GPU code is split: the lowest and highest compute capability that it serves, times ten.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cards: Option<(u32, Option<u32>)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Task {
    pub name: String,
    /// The program, then its arguments.
    pub run: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub expected_seconds: Option<f64>,
}

impl Job {
    /// The launcher's arguments in `job.xml`. The second takes a task's name.
    pub const INSTALL_FLAG: &str = "--boincpack-install";
    pub const TASK_FLAG: &str = "--boincpack-task";
    /// Where the launcher tells a stock wrapper its progress.
    pub const PROGRESS_FILE: &str = "boincpack-progress";
}

impl Index {
    /// The name by which a slot knows the index.
    pub const LOGICAL_NAME: &str = "boincpack.index";
    pub const EXTENSION: &str = ".index";

    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(&path.display().to_string(), &fs_err::read(path)?)
    }

    pub fn parse(file: &str, json: &[u8]) -> Result<Self, Error> {
        parse_versioned(file, json)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("an index has string keys")
    }

    pub fn packs(&self) -> impl Iterator<Item = &PackRef> {
        self.environment.packs.iter().chain(&self.app.packs)
    }
}

impl TreeRef {
    /// Depends on the packs alone, so equal trees of any version, app or channel share a folder.
    pub fn id(&self) -> Digest {
        let mut digests: Vec<[u8; 32]> = self.packs.iter().map(|pack| pack.sha256.0).collect();
        digests.sort_unstable();
        Digest::of(digests.as_flattened())
    }

    pub fn installed_size(&self) -> u64 {
        let sizes = self.packs.iter().map(|pack| pack.installed_size);
        sizes.fold(0, u64::saturating_add)
    }
}

impl PackRef {
    pub fn file_name(&self) -> String {
        self.sha256.shipped_name(".pack")
    }
}

impl Digest {
    /// How every file that we ship is named: by its content and nothing else.
    pub fn shipped_name(&self, suffix: &str) -> String {
        format!("{}{}{suffix}", Self::SHIPPED_PREFIX, self.short(24))
    }

    pub const SHIPPED_PREFIX: &str = "bp-";
}
