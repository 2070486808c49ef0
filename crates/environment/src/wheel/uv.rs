//! Running uv, and reading what it has resolved.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, ensure};
use boincpack_cache::Builder;
use boincpack_cache::download::Download;
use boincpack_pack::Digest;
use boincpack_recipe::{WheelPin, toml_file};
use boincpack_support::files::set_mode;
use boincpack_support::text::last_lines;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use super::WheelResolver;
use super::indexes::{DEFAULT_VARIABLES, EXTRA_VARIABLES, Indexes};
use crate::no_solution::NoSolution;
use crate::tools::{self, InstalledTool, Tool};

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

/// uv with our cache, about to run `subcommand` with this Python.
pub fn command(
    builder: Builder,
    uv: &InstalledTool,
    python: &InstalledTool,
    subcommand: &[&str],
) -> Command {
    let mut command = Command::new(uv.program("uv"));
    command
        .args(subcommand)
        .args(["--no-python-downloads", "--color", "never", "--python"])
        .arg(python.program("python"))
        .env("UV_CACHE_DIR", builder.cache.root().join("uv"))
        .env_remove("UV_NO_SOURCES")
        .env_remove("UV_NO_SOURCES_PACKAGE")
        // A secret that is spread over two lines could not be hidden.
        .env("UV_NO_WRAP", "1");
    command
}

/// What the `uv.lock` in a project's folder installs, as a requirements file. No package's code runs.
pub fn export_project_lock(builder: Builder, folder: &Path) -> Result<String> {
    let uv = tools::install(builder, Tool::Uv)?;
    let output = command(builder, &uv, &uv, &["export", "--format", "requirements.txt"])
        .args([
            "--frozen",
            "--offline",
            "--no-config",
            "--no-default-groups",
            "--no-hashes",
            "--no-annotate",
            "--no-header",
        ])
        .current_dir(folder)
        .output()
        .context("cannot start uv")?;
    ensure!(output.status.success(), "{}", last_lines(&output.stderr, 15));
    Ok(String::from_utf8(output.stdout)?)
}

/// The index that uv takes if nothing names another. No server is asked.
pub fn public_index(builder: Builder) -> Result<Url> {
    const FLAG: &str = "--index-url ";
    let uv = tools::install(builder, Tool::Uv)?;
    let mut command = command(builder, &uv, &uv, &["pip", "compile", "-", "--emit-index-url"]);
    for name in DEFAULT_VARIABLES.into_iter().chain(EXTRA_VARIABLES).chain(["UV_CONFIG_FILE"]) {
        command.env_remove(name);
    }
    let output = command.args(["--offline", "--no-config"]).output().context("cannot start uv")?;
    let printed = String::from_utf8_lossy(&output.stdout);
    let address = printed.lines().find_map(|line| line.strip_prefix(FLAG)?.parse().ok());
    address.with_context(|| format!("uv names no default index: {}", last_lines(&output.stderr, 5)))
}

impl WheelResolver<'_> {
    /// Gives an error of the kind [`NoSolution`] if nothing fits.
    pub(super) fn ask(&self, query: &Query) -> Result<Vec<Candidate>> {
        let scratch = self.builder.cache.scratch()?;
        let folder = scratch.path();
        // The addresses of tied indexes may hold passwords.
        set_mode(folder, 0o700)?;
        let indexes = self.indexes()?;
        let compile = ["pip", "compile", "requirements.in", "--output-file", "pylock.toml"];
        let mut uv = self.uv(&compile, &indexes, folder)?;
        uv.current_dir(folder).args(["--quiet", "--python-version", &self.python_version]);
        fs_err::write(folder.join("requirements.in"), query.requirements.join("\n"))?;
        let ties = self.ties(query, &indexes)?;
        let query = &mut query.clone();
        let mut overridden = self.settle_overrides(query, &ties)?;
        if !ties.asked.is_empty() {
            let project = folder.join("ties").join("pyproject.toml");
            fs_err::create_dir(folder.join("ties"))?;
            fs_err::write(&project, ties.project(self.builder, &indexes, folder)?.to_string())?;
            // The variable wins over the builder's own settings for uv.
            uv.arg(project).env("UV_NO_SOURCES", "false");
        }
        let impossible = query.forbidden.iter().map(|name| format!("{name}<0,>1"));
        for (flag, lines) in [
            ("constraints", Vec::from_iter(query.constraints.iter().cloned().chain(impossible))),
            ("overrides", query.overrides.clone()),
            ("excludes", Vec::from_iter(query.excludes.iter().cloned().chain(ties.left_out))),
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
                if let Some(place) = overridden.iter().position(|package| package.name == name) {
                    return Ok(overridden.remove(place));
                }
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

pub fn file_name(url: &Url) -> String {
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    path.rsplit(['/', '\\']).next().unwrap_or_default().to_owned()
}

pub fn file_url(path: &Path) -> Result<Url> {
    let url = Url::from_file_path(std::path::absolute(path)?)
        .map_err(|()| anyhow!("{} cannot be written as a URL", path.display()))?;
    // Parsing again takes out any `..`.
    Ok(url.as_str().parse()?)
}
