//! A cell that we build for: an operating system and a GPU toolkit, described by one file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use boincpack_boinc::{ComputeCapability, check_name};
use boincpack_pack::Os;
use boincpack_support::text::read_text;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::recipe::Positive;
use crate::toml_file::{self, optional_quoted, quoted, suggest};
use crate::wheel::WheelPlatform;

pub(crate) const ONLY_X86_64: &str = "boincpack has launchers only for Linux and Windows on x86-64";
/// How the words in BOINC's names for other processors and systems start. A project may also make
/// up names of its own, so no list of good ones would do.
const FOREIGN_WORDS: &str = "aarch android apple arm darwin e2k freebsd i386 i586 i686 ia64 intelx86 loong macos mips \
    openbsd osx powerpc ppc riscv s390 solaris sparc";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Platform {
    /// The file's name without `.toml`.
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    file: PathBuf,
    #[serde(deserialize_with = "served_system")]
    #[schemars(with = "String", extend("enum" = ["linux", "windows"]))]
    pub os: Os,
    /// More names by which a recipe can select this platform.
    #[serde(default)]
    pub tags: Vec<String>,
    pub boinc_platform: String,
    pub conda_subdir: String,
    #[serde(deserialize_with = "quoted")]
    #[schemars(with = "String")]
    pub(crate) wheel_tag: WheelPlatform,
    #[serde(default)]
    pub rank: Positive,
    #[serde(default)]
    pub virtual_packages: BTreeMap<String, String>,
    /// Patterns for the libraries that every host has.
    #[serde(default)]
    pub system_libraries: Vec<String>,
    pub gpu: Option<Gpu>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gpu {
    #[serde(deserialize_with = "quoted")]
    #[schemars(with = "String")]
    pub min_driver: MajorMinor,
    #[serde(deserialize_with = "quoted")]
    #[schemars(with = "String")]
    pub min_compute_capability: ComputeCapability,
    #[serde(default, deserialize_with = "optional_quoted")]
    #[schemars(with = "Option<String>")]
    pub max_compute_capability: Option<ComputeCapability>,
}

/// The first two numbers of a version such as `465.19.01`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MajorMinor(pub u32, pub u32);

impl MajorMinor {
    /// As plan classes write a driver's or glibc's version: 465.19 is 46519.
    pub fn in_hundreds(self) -> u32 {
        100 * self.0 + self.1.min(99)
    }

    /// As plan classes write CUDA's version: 11.3 is 11030.
    pub fn as_cuda_version(self) -> u32 {
        1000 * self.0 + 10 * self.1
    }
}

impl FromStr for MajorMinor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut numbers = text.trim().split('.').map(|part| part.parse::<u16>().ok());
        match (numbers.next().flatten(), numbers.next().unwrap_or(Some(0))) {
            (Some(major), Some(minor)) => Ok(Self(major.into(), minor.into())),
            _ => Err(format!("`{text}` is not a version; write it like \"465.19\"")),
        }
    }
}

fn served_system<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Os, D::Error> {
    match String::deserialize(deserializer)?.as_str() {
        "linux" => Ok(Os::Linux),
        "windows" => Ok(Os::Windows),
        other => Err(serde::de::Error::custom(format!(
            "os is `{other}`, and {ONLY_X86_64}; write `linux` or `windows`"
        ))),
    }
}

impl Platform {
    fn parse(path: &Path, name: &str, text: &str) -> Result<Self> {
        let platform =
            Self { name: name.to_owned(), file: path.to_owned(), ..toml_file::parse(path, text)? };
        platform.check().with_context(|| path.display().to_string())?;
        Ok(platform)
    }

    fn check(&self) -> Result<()> {
        check_name(&self.name, 40).map_err(anyhow::Error::msg)?;
        check_name(&self.boinc_platform, 63).map_err(anyhow::Error::msg)?;
        let is_for_windows = [
            self.boinc_platform.starts_with("windows"),
            self.conda_subdir.starts_with("win-"),
            self.wheel_tag == WheelPlatform::Windows,
        ];
        ensure!(
            is_for_windows == [self.os == Os::Windows; 3],
            "os is {}, and boinc_platform, conda_subdir or wheel_tag is for another system; make them agree",
            self.os
        );
        for (name, version) in &self.virtual_packages {
            let parsed = version.parse::<MajorMinor>();
            parsed.map_err(|error| anyhow!("virtual package {name}: {error}"))?;
        }
        if let Some(gpu) = &self.gpu {
            ensure!(
                self.virtual_version("__cuda").is_some(),
                "[gpu] needs the CUDA version; add `__cuda` under [virtual_packages]"
            );
            ensure!(
                gpu.max_compute_capability.is_none_or(|max| max >= gpu.min_compute_capability),
                "max_compute_capability is below min_compute_capability; no card would fit"
            );
        }
        Ok(())
    }

    /// Judged only when the platform is used, so that a file which is merely there stops nothing.
    fn check_processor(&self) -> Result<()> {
        let name = self.boinc_platform.to_lowercase();
        let is_foreign = |word: &str| FOREIGN_WORDS.split(' ').any(|start| word.starts_with(start));
        let foreign_key = if name.split(['-', '_', '.']).any(is_foreign) {
            format!("boinc_platform is `{}`", self.boinc_platform)
        } else if !["linux-64", "win-64", "noarch"].contains(&self.conda_subdir.as_str()) {
            format!("conda_subdir is `{}`", self.conda_subdir)
        } else {
            return Ok(());
        };
        bail!(
            "{}: {foreign_key}, and {ONLY_X86_64}; remove this platform from the recipe",
            self.file.display()
        )
    }

    pub fn virtual_version(&self, package: &str) -> Option<MajorMinor> {
        self.virtual_packages.get(package)?.parse().ok()
    }

    /// The names that select this platform in a recipe, the most general first.
    pub fn selectors(&self) -> Vec<String> {
        let tags = self.tags.iter().map(|tag| tag.to_lowercase());
        [self.os.to_string()].into_iter().chain(tags).chain([self.name.clone()]).collect()
    }
}

/// Every platform that has a file.
pub struct Platforms(BTreeMap<String, Platform>);

impl Platforms {
    /// Ours, then the `.toml` files in each folder that exists. Later ones override earlier ones.
    pub fn load(folders: &[PathBuf]) -> Result<Self> {
        const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/platforms.rs"));
        let mut platforms = BTreeMap::new();
        for (name, text) in BUILT_IN {
            platforms.insert(name.to_string(), Platform::parse(Path::new(name), name, text)?);
        }
        for folder in folders.iter().filter(|folder| folder.is_dir()) {
            for entry in fs_err::read_dir(folder)? {
                let entry = entry?;
                let file_name = entry.file_name().to_string_lossy().to_lowercase();
                if let Some(name) = file_name.strip_suffix(".toml").filter(|n| !n.starts_with('.'))
                {
                    platforms.insert(
                        name.to_owned(),
                        Platform::parse(&entry.path(), name, &read_text(&entry.path())?)?,
                    );
                }
            }
        }
        Ok(Self(platforms))
    }

    pub fn get(&self, name: &str) -> Result<&Platform> {
        let platform = self.0.get(&name.trim().to_lowercase()).ok_or_else(|| {
            let known = self.0.keys().map(String::as_str);
            anyhow!("there is no platform `{name}`. {}", suggest(name, known))
        })?;
        platform.check_processor().map(|()| platform)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Platform> {
        self.0.values()
    }
}
