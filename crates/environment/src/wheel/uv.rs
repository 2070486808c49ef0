//! Asking uv which wheels a target needs, and where they are today.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail};
use boincpack_cache::Builder;
use boincpack_cache::download::{self, Download};
use boincpack_pack::Digest;
use boincpack_recipe::{Platform, Requirement, WheelPin, toml_file};
use boincpack_support::text::last_lines;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use super::indexes::Indexes;
use crate::no_solution::NoSolution;
use crate::python::{Distribution, Python};
use crate::tools::{self, Tool};
use crate::wheel::stored_member;

pub struct WheelResolver<'a> {
    pub builder: Builder<'a>,
    pub platform: &'a Platform,
    pub python: &'a Python,
    /// The full version if it is known, as requirements may exclude a patch release.
    pub python_version: String,
    pub indexes: &'a [String],
    pub recipe_folder: &'a Path,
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
    wheels: Vec<Wheel>,
}

#[derive(Deserialize)]
struct Wheel {
    url: Option<String>,
    path: Option<String>,
    #[serde(default)]
    size: u64,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

struct Candidate {
    name: String,
    version: String,
    wheels: Vec<Download>,
}

impl WheelResolver<'_> {
    /// Wheels for `requirements`, less what is `provided`. `earlier` versions stay if they can.
    /// `bounds` limit the versions of packages, and ask for none of them.
    pub fn resolve(
        &self,
        requirements: &[Requirement],
        provided: &BTreeMap<String, Distribution>,
        earlier: &[WheelPin],
        bounds: &[String],
    ) -> Result<Vec<WheelPin>> {
        let scratch = self.builder.cache.scratch()?;
        let mut constraints = bounds.join("\n") + "\n";
        for (name, distribution) in provided {
            constraints += &format!("{name} @ {}\n", stand_in(scratch.path(), name, distribution)?);
        }
        fs_err::write(scratch.path().join("provided.txt"), constraints)?;
        let wanted: Vec<String> = requirements.iter().map(Requirement::to_string).collect();
        let found = self
            .compile(scratch.path(), &wanted, earlier, &["--constraints", "provided.txt"])
            .with_context(|| {
                format!(
                    "no set of wheels fits Python {} on {}. Only wheels are used, as nothing is \
                 compiled: pick a version that has one, or another Python, or take the package from conda",
                    self.python_version, self.platform.name
                )
            })?;

        let mut pins = Vec::new();
        for Candidate { name, version, wheels } in found {
            if provided.contains_key(&name) {
                continue;
            }
            let fit =
                |wheel: &Download| self.platform.wheel_tag.fit(&wheel.name, self.python.minor);
            let best = (wheels.into_iter().filter(|wheel| fit(wheel).is_some()))
                .max_by_key(|wheel| (fit(wheel), wheel.name.clone()))
                .ok_or_else(|| {
                    NoSolution(format!(
                        "{name} {version} has no wheel for {}; pick another version",
                        self.platform.name
                    ))
                })?;
            let sha256 = match best.sha256 {
                Some(sha256) => sha256,
                None => download::hash_of(self.builder, &best.name, best.url)?,
            };
            pins.push(WheelPin { name, version, file: best.name, sha256 });
        }
        Ok(pins)
    }

    /// Finds locked wheels in today's indexes, as a lock holds no address.
    pub fn locate(&self, pins: &[&WheelPin]) -> Result<Vec<Download>> {
        let scratch = self.builder.cache.scratch()?;
        let exact: Vec<String> =
            pins.iter().map(|pin| format!("{}=={}", pin.name, pin.version)).collect();
        let found = self
            .compile(scratch.path(), &exact, &[], &["--no-deps"])
            .context("cannot find the locked wheels; check the network and the indexes")?;
        let mut offered: BTreeMap<String, Download> = (found.into_iter().flat_map(|c| c.wheels))
            .map(|wheel| (wheel.name.clone(), wheel))
            .collect();
        let download = |pin: &&WheelPin| match offered.remove(&pin.file) {
            Some(wheel) => Ok(Download { sha256: Some(pin.sha256), ..wheel }),
            None => bail!("no index offers {} any longer; lock again", pin.file),
        };
        pins.iter().map(download).collect()
    }

    fn compile(
        &self,
        folder: &Path,
        requirements: &[String],
        earlier: &[WheelPin],
        options: &[&str],
    ) -> Result<Vec<Candidate>> {
        let tool = tools::install(self.builder, Tool::Uv)?;
        self.builder.reporter.step(&format!("Resolving wheels for {}", self.platform.name), 0);
        fs_err::write(folder.join("requirements.in"), requirements.join("\n"))?;
        // uv prefers the versions that its output file already holds.
        let mut preferred = "lock-version = \"1.0\"\ncreated-by = \"boincpack\"\n".to_owned();
        for WheelPin { name, version, .. } in earlier {
            preferred += &format!("[[packages]]\nname = \"{name}\"\nversion = \"{version}\"\n");
        }
        let output_file = folder.join("pylock.toml");
        if !earlier.is_empty() {
            fs_err::write(&output_file, preferred)?;
        }

        let mut uv = Command::new(tool.program("uv"));
        uv.current_dir(folder)
            .args(["pip", "compile", "requirements.in", "--output-file", "pylock.toml"])
            .args(["--only-binary", ":all:", "--no-python-downloads", "--quiet"])
            .args(["--color", "never", "--python-version", &self.python_version])
            .args(["--python-platform", &self.platform.wheel_tag.uv_name()])
            .args(options)
            .arg("--python")
            .arg(tool.program("python"))
            .env("UV_CACHE_DIR", self.builder.cache.root().join("uv"));
        let indexes = Indexes::new(self.indexes, self.recipe_folder)?;
        indexes.name_to(&mut uv);
        let output = uv.output().context("cannot start uv")?;
        if !output.status.success() {
            let words = last_lines(&output.stderr, 30);
            return Err(
                match String::from_utf8_lossy(&output.stderr).contains("No solution found") {
                    true => NoSolution(words).into(),
                    false => anyhow!(words),
                },
            );
        }
        let resolution: Resolution = toml_file::read(&output_file)?;
        let candidates =
            resolution.packages.into_iter().map(|Resolved { name, version, wheels }| {
                let wheels = wheels.into_iter().map(|wheel| wheel.into_download(folder, &indexes));
                Ok(Candidate { name, version, wheels: wheels.collect::<Result<_>>()? })
            });
        candidates.collect()
    }
}

impl Wheel {
    fn into_download(self, folder: &Path, indexes: &Indexes) -> Result<Download> {
        let url = match (self.url, self.path) {
            (Some(url), _) => indexes.with_credentials(Url::parse(&url)?),
            (None, path) => {
                file_url(&folder.join(path.context("uv gave a wheel with no address")?))?
            }
        };
        let name = url.path().rsplit('/').next().unwrap_or_default();
        let name = percent_decode_str(name).decode_utf8_lossy().into_owned();
        let sha256 = self.hashes.get("sha256").and_then(|hash| hash.parse::<Digest>().ok());
        Ok(Download { name, url, sha256, size: self.size })
    }
}

fn file_url(path: &Path) -> Result<Url> {
    let url =
        Url::from_file_path(path).map_err(|()| anyhow!("{} is not absolute", path.display()))?;
    // Parsing again takes out any `..`.
    Ok(url.as_str().parse()?)
}

/// An empty wheel that stands for an installed distribution, so that uv holds requirements
/// against the version that is there and picks no other.
fn stand_in(folder: &Path, name: &str, distribution: &Distribution) -> Result<Url> {
    let version = distribution.version.replace('-', "_");
    let is_valid = version.starts_with(|c: char| c.is_ascii_digit())
        && version.chars().all(|c| c.is_ascii_alphanumeric() || "._+!".contains(c));
    let version = if is_valid { &version } else { "0" };
    let stem = format!("{}-{version}", name.replace('-', "_"));
    let path = folder.join(format!("{stem}-py3-none-any.whl"));
    let mut zip = zip::ZipWriter::new(fs_err::File::create(&path)?);
    zip.start_file(format!("{stem}.dist-info/METADATA"), stored_member())?;
    let extras = distribution.extras.join("\n");
    write!(zip, "Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{extras}\n")?;
    zip.start_file(format!("{stem}.dist-info/WHEEL"), stored_member())?;
    write!(zip, "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")?;
    zip.start_file(format!("{stem}.dist-info/RECORD"), stored_member())?;
    zip.finish()?;
    file_url(&path)
}
