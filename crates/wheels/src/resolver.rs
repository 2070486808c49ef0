//! Choosing the wheels that a target needs, and finding them again.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use boincpack_cache::Scratch;
use boincpack_cache::download::{self, Download};
use boincpack_packages::no_solution::{NoSolution, if_solvable};
use boincpack_packages::{Distribution, Package};
use boincpack_recipe::{Requirement, WheelOrigin, WheelPin, WheelPlatform};
use url::Url;

use crate::query::{Candidate, FileKinds, Hosts, Query};
use crate::urls::file_url;
use crate::{DirectSource, WheelResolver, stored_member};

/// All that a recipe asks for, with its direct requirements fetched and built.
pub struct WheelRequest<'a> {
    pub(crate) query: Query<'a>,
    /// What conda or an adopted environment has installed already.
    provided: Vec<String>,
    direct: Vec<WheelPin>,
    /// Holds the wheels that the query names by their paths.
    _folder: Scratch<'a>,
}

impl<'a> WheelResolver<'a> {
    /// The recipe's requirements, less what `installed` provides. `earlier` versions and commits stay if they can.
    pub fn request(
        &self,
        installed: &[Package],
        earlier: &'a [WheelPin],
    ) -> Result<WheelRequest<'a>> {
        let provided = &self.python.distributions(installed)?;
        let folder = self.builder.cache.scratch()?;
        let indexed = self.env.pypi.iter().filter(|requirement| requirement.as_direct().is_none());
        let mut query = Query {
            requirements: indexed.map(Requirement::to_string).collect(),
            constraints: self.env.constraints.iter().map(Requirement::to_string).collect(),
            overrides: self.env.overrides.iter().map(Requirement::to_string).collect(),
            earlier,
            ..Query::default()
        };
        for (name, distribution) in provided {
            query
                .constraints
                .push(format!("{name} @ {}", stand_in(folder.path(), name, distribution)?));
        }
        let mut direct = Vec::new();
        let mut lines = Vec::new();
        let mut needed_by_url = Vec::new();
        for source in DirectSource::all_for(self)? {
            let pin = source
                .pin(self, earlier)
                .with_context(|| format!("cannot take {}", source.label))?;
            ensure!(
                !provided.contains_key(&pin.name),
                "{} holds {}, which the environment has already; take it from one place only",
                source.label,
                pin.name
            );
            let path = folder.path().join(&pin.file);
            fs_err::copy(self.cached(&pin)?, &path)?;
            lines.push(format!("{}{} @ {}", pin.name, source.requirement.extras, file_url(&path)?));
            needed_by_url.extend(self.needed_by_url(&pin)?);
            direct.push(pin);
        }
        // uv would take the wheel that we have built, and the URL that it was built from, for a conflict.
        let also_by_url =
            lines.iter().zip(&direct).filter(|(_, pin)| needed_by_url.contains(&pin.name));
        query.overrides.extend(also_by_url.map(|(line, _)| line.clone()));
        query.requirements.extend(lines);
        Ok(WheelRequest {
            query,
            provided: provided.keys().cloned().collect(),
            direct,
            _folder: folder,
        })
    }

    /// The wheels for `request`. `bounds` limit the versions of packages, and ask for none of them.
    pub fn resolve(&self, request: &WheelRequest, bounds: &[String]) -> Result<Vec<WheelPin>> {
        self.builder.reporter.step(&format!("Resolving wheels for {}", self.platform.name), 0);
        let mut pins = Vec::new();
        for candidate in self.find(&request.within(bounds))? {
            match request.direct.iter().find(|pin| pin.name == candidate.name) {
                Some(pin) => pins.push(pin.clone()),
                None if request.provided.contains(&candidate.name) => {
                    self.ensure_untied(&candidate.name)?
                }
                None => pins.push(self.pin(candidate, request.query.earlier)?),
            }
        }
        Ok(pins)
    }

    /// The name and version of each package that `requirement` alone would bring.
    pub fn versions_for(&self, requirement: String) -> Result<Vec<(String, String)>> {
        let found = self.find(&Query { requirements: vec![requirement], ..Query::default() })?;
        Ok(found.into_iter().map(|candidate| (candidate.name, candidate.version)).collect())
    }

    fn pin(&self, mut candidate: Candidate, earlier: &[WheelPin]) -> Result<WheelPin> {
        // To let a package be built, uv had to be told to pass over its wheels.
        if self.env.build.iter().any(|name| name.0 == candidate.name) {
            let wheels = if_solvable(self.files_of(vec![candidate.exactly()], FileKinds::Wheels))?;
            candidate.wheels = wheels.unwrap_or_default();
        } else {
            candidate.source = None;
        }
        let Candidate { name, version, wheels, source } = candidate;
        let best = self.best_wheel(&wheels);
        let hash = |file: &Download| match file.sha256 {
            Some(sha256) => Ok(sha256),
            None => download::hash_of(self.builder, &file.name, file.url.clone()),
        };
        match (best, source) {
            (Some(wheel), _) => {
                let sha256 = hash(wheel)?;
                Ok(WheelPin {
                    name,
                    version,
                    file: wheel.name.clone(),
                    sha256,
                    built_with: Vec::new(),
                    origin: None,
                })
            }
            (None, Some(source)) => {
                let sha256 = hash(&source)?;
                let origin = WheelOrigin::Index { file: source.name.clone(), sha256 };
                let archive = || Ok(Download { sha256: Some(sha256), ..source });
                let built = self.build_archive(origin, earlier, archive, None);
                built.with_context(|| format!("cannot build {name} {version}"))
            }
            (None, None) => Err(NoSolution(format!(
                "{name} {version} has no wheel for {}; pick another version. If another package \
                 needs it from a URL, list that requirement under [env] pypi too",
                self.platform.name
            ))
            .into()),
        }
    }

    /// uv takes Windows' `platform_machine` to be `x86_64`, where Python says `AMD64`. So it passes
    /// over requirements such as those by which `cuda-toolkit` brings its libraries, and a second
    /// solve with the true markers has to find them.
    fn find(&self, query: &Query) -> Result<Vec<Candidate>> {
        let found = self.ask_with_ties(query)?;
        if self.wheel_tag != WheelPlatform::Windows {
            return Ok(found);
        }
        let mut held = query.clone();
        let versioned = found.iter().filter(|package| !package.version.is_empty());
        held.constraints.extend(versioned.map(Candidate::exactly));
        let with_true_markers =
            if_solvable(self.ask_with_ties(&Query { hosts: Hosts::OfWindows, ..held.clone() }))?;
        let is_new = |package: &&Candidate| found.iter().all(|known| known.name != package.name);
        let missed = Vec::from_iter(
            with_true_markers.iter().flatten().filter(is_new).map(Candidate::exactly),
        );
        if missed.is_empty() {
            return Ok(found);
        }
        held.requirements.extend(missed);
        Ok(if_solvable(self.ask_with_ties(&held))?.unwrap_or(found))
    }

    /// The files that the indexes have today for these exact versions.
    fn files_of(&self, requirements: Vec<String>, files: FileKinds) -> Result<Vec<Download>> {
        let found =
            self.ask(&Query { requirements, files, is_shallow: true, ..Query::default() })?;
        Ok(found.into_iter().flat_map(|one| one.wheels.into_iter().chain(one.source)).collect())
    }

    /// Finds in today's indexes, as a lock holds no address, each pin's wheel or the source that it is built from.
    pub fn locate(&self, pins: &[&WheelPin]) -> Result<Vec<Download>> {
        self.builder.reporter.step(&format!("Resolving wheels for {}", self.platform.name), 0);
        let exact = pins.iter().map(|pin| format!("{}=={}", pin.name, pin.version)).collect();
        let found = self.files_of(exact, FileKinds::Any);
        let found =
            found.context("cannot find the locked wheels; check the network and the indexes")?;
        let mut offered =
            BTreeMap::from_iter(found.into_iter().map(|file| (file.name.clone(), file)));
        let download = |pin: &&WheelPin| {
            let (name, sha256) = match &pin.origin {
                Some(WheelOrigin::Index { file, sha256 }) => (file, *sha256),
                _ => (&pin.file, pin.sha256),
            };
            match offered.remove(name) {
                Some(file) => Ok(Download { sha256: Some(sha256), ..file }),
                None => bail!("no index offers {name} any longer; lock again"),
            }
        };
        pins.iter().map(download).collect()
    }
}

impl<'a> WheelRequest<'a> {
    pub(crate) fn within(&self, bounds: &[String]) -> Query<'a> {
        let mut query = self.query.clone();
        query.constraints.extend_from_slice(bounds);
        query
    }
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
