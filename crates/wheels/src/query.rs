//! Asking uv's resolver one question, and reading its answer.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use boincpack_cache::download::Download;
use boincpack_model::normalise_name;
use boincpack_pack::Digest;
use boincpack_packages::no_solution::{NoSolution, name_in};
use boincpack_recipe::{WheelPin, toml_file};
use boincpack_support::files::set_mode;
use boincpack_support::text::last_lines;
use serde::Deserialize;
use url::Url;

use crate::WheelResolver;
use crate::indexes::Indexes;
use crate::urls::{file_name, file_url};

/// One question for uv's resolver.
#[derive(Clone, Default)]
pub struct Query<'a> {
    pub requirements: Vec<String>,
    /// Limits on versions, which ask for no package.
    pub constraints: Vec<String>,
    /// Requirements that take the place of every other on the same package.
    pub overrides: Vec<String>,
    /// Packages to leave out, whoever needs them.
    pub excludes: Vec<String>,
    /// Packages that nothing may need.
    pub forbidden: Vec<String>,
    /// Versions that stay if they can.
    pub earlier: &'a [WheelPin],
    pub hosts: Hosts,
    pub files: FileKinds,
    /// With this, no package's own requirements are read, so none of its code runs.
    pub is_shallow: bool,
}

/// What uv holds requirements' markers against.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Hosts {
    /// Its own idea of the platform. It then takes only versions that have a file for that.
    #[default]
    OfPlatform,
    /// The markers that Python has on Windows.
    OfWindows,
    /// Any system that has this Python.
    Any,
}

/// The files that make a version count.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum FileKinds {
    /// Source for the packages that the recipe lets us build, and wheels for all others.
    #[default]
    AsInRecipe,
    Wheels,
    /// Only for a shallow query.
    Any,
}

/// A version that uv has chosen, with its files.
pub struct Candidate {
    pub name: String,
    pub version: String,
    pub wheels: Vec<Download>,
    pub source: Option<Download>,
}

/// The part of `pylock.toml` that we read.
#[derive(Deserialize)]
struct Resolution {
    #[serde(default)]
    packages: Vec<Resolved>,
}

#[derive(Deserialize)]
struct Resolved {
    name: String,
    #[serde(default)]
    version: String,
    #[serde(default)]
    wheels: Vec<ResolvedFile>,
    sdist: Option<ResolvedFile>,
}

#[derive(Deserialize)]
struct ResolvedFile {
    url: Option<String>,
    path: Option<String>,
    #[serde(default)]
    size: u64,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

impl WheelResolver<'_> {
    /// Gives an error of the kind [`NoSolution`] if nothing fits.
    /// `add_ties` may write a project into the folder that it is given, and gives that project's path.
    pub(crate) fn ask_uv(
        &self,
        query: &Query,
        add_ties: impl FnOnce(&Path) -> Result<Option<PathBuf>>,
    ) -> Result<Vec<Candidate>> {
        let scratch = self.builder.cache.scratch()?;
        let folder = scratch.path();
        // The addresses of tied indexes may hold passwords.
        set_mode(folder, 0o700)?;
        let indexes = self.indexes()?;
        let compile = ["pip", "compile", "requirements.in", "--output-file", "pylock.toml"];
        // uv runs a package's code to learn what it requires.
        let mut uv = self.uv(&compile, &indexes, folder, !self.env.build.is_empty())?;
        uv.current_dir(folder).args(["--quiet", "--python-version", &self.python_version]);
        fs_err::write(folder.join("requirements.in"), query.requirements.join("\n"))?;
        if let Some(project) = add_ties(folder)? {
            // The variable wins over the builder's own settings for uv.
            uv.arg(project).env("UV_NO_SOURCES", "false");
        }
        let impossible = query.forbidden.iter().map(|name| format!("{name}<0,>1"));
        for (flag, lines) in [
            ("constraints", Vec::from_iter(query.constraints.iter().cloned().chain(impossible))),
            ("overrides", query.overrides.clone()),
            ("excludes", query.excludes.clone()),
        ] {
            if !lines.is_empty() {
                fs_err::write(folder.join(format!("{flag}.txt")), lines.join("\n"))?;
                uv.arg(format!("--{flag}={flag}.txt"));
            }
        }
        let output_file = folder.join("pylock.toml");
        if !query.earlier.is_empty() {
            fs_err::write(&output_file, preferences(query.earlier))?;
        }
        match query.hosts {
            Hosts::OfPlatform => uv.args(["--python-platform", &self.wheel_tag.uv_name()]),
            hosts => {
                fs_err::write(folder.join("pyproject.toml"), self.settings_for(hosts))?;
                uv.arg("--universal")
            }
        };
        uv.args((query.files != FileKinds::Any).then_some("--only-binary=:all:"));
        let built = self.env.build.iter().filter(|_| query.files == FileKinds::AsInRecipe);
        uv.args(built.map(|name| format!("--no-binary={name}")));
        uv.args(query.is_shallow.then_some("--no-deps"));
        uv.args((self.env.prereleases == Some(true)).then_some("--prerelease=allow"));

        let output = uv.output().context("cannot start uv")?;
        if !output.status.success() {
            let words = String::from_utf8_lossy(&output.stderr);
            return Err(match words.contains("No solution found") {
                true => NoSolution(words.trim_end().to_owned()).into(),
                false => anyhow!(last_lines(&output.stderr, 30)),
            });
        }
        let resolution: Resolution = toml_file::read(&output_file)?;
        let download = |file: ResolvedFile| file.into_download(folder, &indexes);
        let candidates =
            resolution.packages.into_iter().map(|Resolved { name, version, wheels, sdist }| {
                let wheels = wheels.into_iter().map(download).collect::<Result<_>>()?;
                Ok(Candidate { name, version, wheels, source: sdist.map(download).transpose()? })
            });
        candidates.collect()
    }

    /// Narrows uv's solve for every system and Python to those of `hosts`.
    fn settings_for(&self, hosts: Hosts) -> String {
        let python = format!("3.{}", self.python.minor);
        let mut markers = vec![
            ("implementation_name", "cpython"),
            ("platform_python_implementation", "CPython"),
            ("python_version", &python),
        ];
        if hosts == Hosts::OfWindows {
            markers.extend([
                ("os_name", "nt"),
                ("sys_platform", "win32"),
                ("platform_machine", "AMD64"),
            ]);
        }
        let markers = markers.iter().map(|(name, value)| format!("{name} == '{value}'"));
        format!("[tool.uv]\nenvironments = [\"{}\"]\n", Vec::from_iter(markers).join(" and "))
    }
}

/// What uv says of a name that no index has.
pub const NOT_FOUND: &str = " was not found in the ";

/// The packages of which uv has found no version that serves.
pub(crate) fn unknown_in(words: &str) -> Vec<String> {
    let before =
        words.match_indices(NOT_FOUND).filter_map(|(at, _)| words[..at].rsplit(' ').next());
    let after = ["no version of ", "no versions of ", "ecause only "]
        .into_iter()
        .flat_map(|sign| words.split(sign).skip(1));
    before.chain(after).map(|text| normalise_name(name_in(text))).collect()
}

/// uv prefers the versions that its output file already holds.
fn preferences(earlier: &[WheelPin]) -> String {
    let packages = earlier.iter().map(|WheelPin { name, version, .. }| {
        format!("[[packages]]\nname = \"{name}\"\nversion = \"{version}\"\n")
    });
    format!("lock-version = \"1.0\"\ncreated-by = \"boincpack\"\n{}", String::from_iter(packages))
}

impl Candidate {
    /// The requirement of this very version.
    pub fn exactly(&self) -> String {
        format!("{}=={}", self.name, self.version)
    }
}

impl ResolvedFile {
    fn into_download(self, folder: &Path, indexes: &Indexes) -> Result<Download> {
        let url = match (self.url, self.path) {
            (Some(url), _) => indexes.with_credentials(Url::parse(&url)?),
            (None, path) => {
                file_url(&folder.join(path.context("uv gave a file with no address")?))?
            }
        };
        let sha256 = self.hashes.get("sha256").and_then(|hash| hash.parse::<Digest>().ok());
        Ok(Download { name: file_name(&url), url, sha256, size: self.size })
    }
}
