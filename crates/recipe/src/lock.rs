//! `recipe.lock`: the exact files of each platform. It names no server.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use boincpack_pack::{Digest, TreePath};
use boincpack_support::decoding::{is_taken, read_text};
use boincpack_support::files::write_durable;
use boincpack_target::MajorMinor;
use serde::{Deserialize, Serialize};

use crate::toml_file;

/// The lock's name, beside its recipe.
pub const LOCK_FILE_NAME: &str = "recipe.lock";
const NEWEST_FORMAT: u32 = 3;

/// The exact packages of a recipe.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Lock {
    format: u32,
    /// Each platform's packages, by its name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub platform: BTreeMap<String, Section>,
    /// Programs that run on the builder: by tool, then by the builder's conda subdir.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tool: BTreeMap<String, BTreeMap<String, Vec<CondaPin>>>,
    /// The sets of data that come from a server, by name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub data: BTreeMap<String, DataPin>,
}

/// What a server had of one set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DataPin {
    /// A fingerprint of what was asked for. The pin is stale once that differs.
    pub inputs: Digest,
    /// The hub's commit.
    pub commit: Option<String>,
    /// The licence that the hub names.
    pub license: Option<String>,
    /// A model's files, or the one file at a URL.
    pub files: Vec<DataFile>,
}

/// One file of a set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DataFile {
    /// Its path in the set.
    pub path: TreePath,
    /// Its size in bytes.
    pub size: u64,
    /// Its hash.
    pub sha256: Digest,
}

/// The packages of one platform.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Section {
    /// A fingerprint of what was asked for. The section is stale once that differs.
    pub inputs: Digest,
    /// An adopted archive's hash, or a fingerprint of an adopted folder's Python packages.
    pub from: Option<Digest>,
    /// The tool that compiles this platform's bytecode.
    pub bytecode: Option<String>,
    /// The tool that builds its packages from source, or resolves those of a free-threaded Python.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub builder: Option<String>,
    /// The version of CUDA that its packages need, if that is newer than the platform's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cuda: Option<MajorMinor>,
    /// Its conda packages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conda: Vec<CondaPin>,
    /// Its wheels.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pypi: Vec<WheelPin>,
}

/// One conda package's file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CondaPin {
    /// The channel's name, with no server.
    pub channel: String,
    /// The subdir and file name.
    pub file: String,
    /// Its size in bytes.
    pub size: u64,
    /// Its hash.
    pub sha256: Digest,
}

/// One wheel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WheelPin {
    /// The package's name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// The wheel's file name.
    pub file: String,
    /// Its hash.
    pub sha256: Digest,
    /// The exact packages that built it, if it was built here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub built_with: Vec<String>,
    /// Where it comes from, unless an index has the wheel itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<WheelOrigin>,
}

/// What a wheel is made from. Each `place` is the recipe's, without its server.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum WheelOrigin {
    /// An archive of source in an index.
    Index {
        /// Its name.
        file: String,
        /// Its hash.
        sha256: Digest,
    },
    /// An archive of source at a URL or path.
    Archive {
        /// Where it is.
        place: String,
        /// Its hash.
        sha256: Digest,
    },
    /// A git repository.
    Git {
        /// Where it is, with the revision that was asked for.
        place: String,
        /// The commit that this was.
        commit: String,
    },
    /// A folder on the builder.
    Folder {
        /// Where it is.
        place: String,
        /// A fingerprint of its files.
        files: Digest,
    },
    /// The wheel itself, at a URL or path.
    Wheel {
        /// Where it is.
        place: String,
    },
}

impl WheelOrigin {
    /// The place that the recipe gives, if it gives one.
    pub fn place(&self) -> Option<&str> {
        match self {
            Self::Index { .. } => None,
            Self::Archive { place, .. }
            | Self::Git { place, .. }
            | Self::Folder { place, .. }
            | Self::Wheel { place } => Some(place),
        }
    }
}

impl Section {
    /// The tools that it needs on the builder.
    pub fn tools(&self) -> impl Iterator<Item = &String> {
        self.bytecode.iter().chain(&self.builder)
    }

    /// The name and version of each package, conda's first.
    pub fn versions(&self) -> impl Iterator<Item = (&str, &str)> {
        let wheels = self.pypi.iter().map(|pin| (pin.name.as_str(), pin.version.as_str()));
        self.conda.iter().map(CondaPin::name_and_version).chain(wheels)
    }
}

impl CondaPin {
    /// The package's name and version, from `subdir/name-version-build.extension`.
    pub fn name_and_version(&self) -> (&str, &str) {
        let file = self.file.rsplit('/').next().unwrap_or_default();
        let mut parts = file.rsplitn(3, '-').skip(1);
        let version = parts.next().unwrap_or_default();
        (parts.next().unwrap_or(file), version)
    }
}

impl Lock {
    /// Covers every platform, whether or not it is being built.
    pub fn fingerprint(&self) -> Digest {
        let of_packages = Digest::of_json(&(&self.platform, &self.tool));
        if self.data.is_empty() { of_packages } else { Digest::of_json(&(of_packages, &self.data)) }
    }

    /// An absent file is an empty lock.
    pub fn read(path: &Path) -> Result<Self> {
        match is_taken(path) {
            true => Self::parse(path, &read_text(path)?),
            false => Ok(Self::default()),
        }
    }

    /// Parses the text of the lock at `path`.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct LockHeader {
            format: u32,
        }
        let damaged = "the lock is damaged; restore it, or delete it to solve anew";
        let LockHeader { format } = toml_file::parse(path, text).context(damaged)?;
        ensure!(
            (1..=NEWEST_FORMAT).contains(&format),
            "{} has format version {format}, and this boincpack reads 1 to {NEWEST_FORMAT}; use a newer one",
            path.display()
        );
        toml_file::parse(path, text).context(damaged)
    }

    /// The lowest format that holds this lock.
    fn lowest_format(&self) -> u32 {
        let fits_first = |section: &Section| {
            section.cuda.is_none()
                && section.builder.is_none()
                && section.pypi.iter().all(|pin| pin.origin.is_none())
        };
        match self.platform.values().all(fits_first) {
            _ if !self.data.is_empty() => 3,
            true => 1,
            false => 2,
        }
    }

    /// The text of its file.
    pub fn to_text(&self) -> Result<String> {
        let body = toml::to_string(&Self { format: self.lowest_format(), ..self.clone() })?;
        Ok(format!("# Written by boincpack. Commit it, and do not edit it.\n{body}"))
    }

    /// Replaces the file at `path` in one step.
    pub fn write(&self, path: &Path) -> Result<()> {
        Ok(write_durable(path, self.to_text()?.as_bytes())?)
    }
}
