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
use boincpack_support::files::unless_missing;
use boincpack_support::text::last_lines;
use boincpack_target::Os;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use url::Url;

use super::indexes::Indexes;
use crate::no_solution::{NoSolution, if_solvable};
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

/// What uv holds requirements' markers against.
enum Markers {
    /// Its own idea of the platform. It then takes only versions that have a wheel for it.
    OfPlatform,
    OfWindows,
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
        let wanted: Vec<String> = requirements.iter().map(Requirement::to_string).collect();
        let found = self.find(scratch.path(), &wanted, &constraints, earlier).with_context(|| {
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

    /// uv takes Windows' `platform_machine` to be `x86_64`, where Python says `AMD64`. So it passes
    /// over requirements such as those by which `cuda-toolkit` brings its libraries, and a second
    /// solve with the true markers has to find them.
    fn find(
        &self,
        folder: &Path,
        wanted: &[String],
        constraints: &str,
        earlier: &[WheelPin],
    ) -> Result<Vec<Candidate>> {
        let solve = |wanted: &[String], constraints: &str, markers| {
            fs_err::write(folder.join("constraints.txt"), constraints)?;
            self.compile(folder, wanted, earlier, markers, &["--constraints", "constraints.txt"])
        };
        let found = solve(wanted, constraints, Markers::OfPlatform)?;
        if self.platform.os != Os::Windows {
            return Ok(found);
        }
        let versioned = found.iter().filter(|package| !package.version.is_empty());
        let held =
            String::from_iter(versioned.map(|package| package.exactly() + "\n")) + constraints;
        let with_true_markers = if_solvable(solve(wanted, &held, Markers::OfWindows))?;
        let is_new = |package: &&Candidate| found.iter().all(|known| known.name != package.name);
        let missed = Vec::from_iter(
            with_true_markers.iter().flatten().filter(is_new).map(Candidate::exactly),
        );
        if missed.is_empty() {
            return Ok(found);
        }
        let completed = solve(&[wanted, &missed].concat(), &held, Markers::OfPlatform);
        Ok(if_solvable(completed)?.unwrap_or(found))
    }

    /// Finds locked wheels in today's indexes, as a lock holds no address.
    pub fn locate(&self, pins: &[&WheelPin]) -> Result<Vec<Download>> {
        let scratch = self.builder.cache.scratch()?;
        let exact: Vec<String> =
            pins.iter().map(|pin| format!("{}=={}", pin.name, pin.version)).collect();
        let found = self
            .compile(scratch.path(), &exact, &[], Markers::OfPlatform, &["--no-deps"])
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
        markers: Markers,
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
        match earlier {
            [] => unless_missing(fs_err::remove_file(&output_file))?,
            _ => fs_err::write(&output_file, preferred)?,
        }

        let mut uv = Command::new(tool.program("uv"));
        uv.current_dir(folder)
            .args(["pip", "compile", "requirements.in", "--output-file", "pylock.toml"])
            .args(["--only-binary", ":all:", "--no-python-downloads", "--quiet"])
            .args(["--color", "never", "--python-version", &self.python_version])
            .args(options)
            .arg("--python")
            .arg(tool.program("python"))
            .env("UV_CACHE_DIR", self.builder.cache.root().join("uv"));
        match markers {
            Markers::OfPlatform => {
                uv.args(["--python-platform", &self.platform.wheel_tag.uv_name()])
            }
            Markers::OfWindows => {
                fs_err::write(folder.join("pyproject.toml"), self.windows_settings())?;
                uv.arg("--universal")
            }
        };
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

    /// Narrows uv's solve for every system to the one that hosts have.
    fn windows_settings(&self) -> String {
        let markers = [
            ("os_name", "nt"),
            ("sys_platform", "win32"),
            ("platform_machine", "AMD64"),
            ("implementation_name", "cpython"),
            ("platform_python_implementation", "CPython"),
            ("python_version", &format!("3.{}", self.python.minor)),
        ];
        let markers = markers.map(|(name, value)| format!("{name} == '{value}'")).join(" and ");
        format!("[tool.uv]\nenvironments = [\"{markers}\"]\n")
    }
}

impl Candidate {
    /// The requirement of this very version.
    fn exactly(&self) -> String {
        format!("{}=={}", self.name, self.version)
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
