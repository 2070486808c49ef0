//! A platform: an operating system and a GPU toolkit, described by one file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use boincpack_boinc::check_name;
use boincpack_model::HostPromise;
use boincpack_support::spelling::suggest;
use boincpack_target::{CardRange, ComputeCapability, MajorMinor, ONLY_X86_64, Os, ProcessorLevel};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use crate::toml_file::{self, optional_quoted, quoted};
use crate::{Positive, WheelPlatform};

/// How the words in BOINC's names for other processors and systems start. A project may also make
/// up names of its own, so no list of good ones would do.
const FOREIGN_WORDS: &str = "aarch android apple arm darwin e2k freebsd i386 i586 i686 ia64 intelx86 loong macos mips \
    openbsd osx powerpc ppc riscv s390 solaris sparc";

/// An operating system and a GPU toolkit that a recipe can be built for.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Platform {
    /// The file's name without `.toml`.
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    file: PathBuf,
    /// The operating system: `linux` or `windows`, on x86-64.
    #[serde(deserialize_with = "served_system")]
    #[schemars(with = "String", extend("enum" = ["linux", "windows"]))]
    pub os: Os,
    /// More selectors by which a recipe can name this platform.
    #[serde(default)]
    pub tags: Vec<String>,
    /// BOINC's name for the system.
    pub boinc_platform: String,
    /// Conda's name for the system.
    pub conda_subdir: String,
    /// `win_amd64`, or the newest `manylinux` tag that hosts can run. Older tags follow from it.
    #[serde(deserialize_with = "quoted")]
    #[schemars(with = "String")]
    pub wheel_tag: WheelPlatform,
    /// Of the platforms that can run on a host, the one with the highest rank gets it. The default
    /// is 1.
    #[serde(default)]
    pub rank: Positive,
    /// What the conda solver may assume of hosts. `__cuda`, `__glibc` and `__archspec` also become
    /// the least that the plan class asks for.
    #[serde(default)]
    pub virtual_packages: BTreeMap<String, String>,
    /// Patterns for the libraries that every host has, besides the DLLs of Windows itself.
    #[serde(default)]
    pub system_libraries: Vec<String>,
    /// What a CUDA platform asks of a card.
    pub gpu: Option<Gpu>,
    /// On an OpenCL platform, the oldest version of OpenCL that a card may have, as in `"1.2"`.
    #[serde(default, deserialize_with = "optional_quoted")]
    #[schemars(with = "Option<String>")]
    pub opencl: Option<MajorMinor>,
}

/// The drivers and cards that a platform serves.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Gpu {
    /// The oldest NVIDIA driver.
    #[serde(deserialize_with = "quoted")]
    #[schemars(with = "String")]
    pub min_driver: MajorMinor,
    /// The oldest card.
    #[serde(deserialize_with = "quoted")]
    #[schemars(with = "String")]
    pub min_compute_capability: ComputeCapability,
    /// The newest card, if there is a limit.
    #[serde(default, deserialize_with = "optional_quoted")]
    #[schemars(with = "Option<String>")]
    pub max_compute_capability: Option<ComputeCapability>,
}

impl Gpu {
    /// The cards that the platform's toolkit can serve.
    pub fn cards(&self) -> CardRange {
        CardRange { lowest: self.min_compute_capability, highest: self.max_compute_capability }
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
            match version.parse::<MajorMinor>() {
                Ok(_) => {}
                Err(_) if name == "__archspec" => ensure!(
                    version == self.processor_level().conda_name(),
                    "__archspec is `{version}`; write x86_64, x86_64_v2, x86_64_v3 or x86_64_v4"
                ),
                Err(error) => bail!("virtual package {name}: {error}"),
            }
        }
        if let Some(gpu) = &self.gpu {
            ensure!(
                self.opencl.is_none(),
                "it has both [gpu], which is for CUDA, and opencl; keep one"
            );
            ensure!(
                self.virtual_version("__cuda").is_some(),
                "[gpu] needs the CUDA version; add `__cuda` under [virtual_packages]"
            );
            ensure!(
                !gpu.cards().is_empty(),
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

    /// The version of one of its virtual packages.
    pub fn virtual_version(&self, package: &str) -> Option<MajorMinor> {
        self.virtual_packages.get(package)?.parse().ok()
    }

    /// The least processor that its hosts have.
    pub fn processor_level(&self) -> ProcessorLevel {
        let stated = self.virtual_packages.get("__archspec").map(String::as_str);
        let mut levels = ProcessorLevel::ALL.into_iter();
        levels.find(|level| Some(level.conda_name()) == stated).unwrap_or_default()
    }

    /// What a job may count on there.
    pub fn promise(&self, network: bool) -> HostPromise {
        HostPromise {
            glibc: self.virtual_version("__glibc"),
            processor: self.processor_level(),
            system_libraries: self.system_libraries.clone(),
            network,
        }
    }

    /// Whether its tasks take a card.
    pub fn uses_gpu(&self) -> bool {
        self.gpu.is_some() || self.opencl.is_some()
    }

    /// The version of CUDA that all its hosts' drivers have, if it is for CUDA.
    pub fn cuda(&self) -> Option<MajorMinor> {
        self.gpu.as_ref().and(self.virtual_version("__cuda"))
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
                        Platform::parse(
                            &entry.path(),
                            name,
                            &toml_file::read_toml_text(&entry.path())?,
                        )?,
                    );
                }
            }
        }
        Ok(Self(platforms))
    }

    /// The platform with this name, if it is one that we can build for.
    pub fn named(&self, name: &str) -> Result<&Platform> {
        let platform = self.0.get(&name.trim().to_lowercase()).ok_or_else(|| {
            let known = self.0.keys().map(String::as_str);
            anyhow!("there is no platform `{name}`. {}", suggest(name, known))
        })?;
        platform.check_processor().map(|()| platform)
    }

    /// Every platform, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Platform> {
        self.0.values()
    }
}

/// The values whose key selects `platform`, the most general first.
pub(crate) fn selected<'a, T>(
    table: &'a BTreeMap<String, T>,
    platform: &Platform,
) -> impl Iterator<Item = &'a T> {
    platform.selectors().into_iter().flat_map(|selector| {
        let matching = table.iter().filter(move |(key, _)| key.eq_ignore_ascii_case(&selector));
        matching.map(|(_, value)| value)
    })
}
