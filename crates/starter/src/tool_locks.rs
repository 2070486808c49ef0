//! The locks of Poetry and PDM, which are much alike.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, ensure};
use boincpack_model::normalise_name;
use boincpack_recipe::{split_marker, toml_file};
use boincpack_support::decoding::is_taken;
use boincpack_wheels::DEFAULT_INDEX;
use serde::Deserialize;

use crate::draft::{Draft, SourceLine};
use crate::indexes::Tie;
use crate::pixi::TextOr;
use crate::provenance::LockedFiles;
use crate::pyproject::{self, PyProject, name_and_extras};
use crate::requirements::{self, with_markers};
use crate::uv_settings::repository;
use crate::{pdm, python_locks};

/// What Poetry and PDM call the group that is always installed.
const MAIN_GROUPS: [&str; 2] = ["main", "default"];

#[derive(Deserialize)]
struct ToolLock {
    #[serde(default)]
    package: Vec<Package>,
    #[serde(default)]
    metadata: toml::Table,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: Option<String>,
    /// Older locks do not say.
    groups: Option<Vec<String>>,
    /// Poetry may have one for each group.
    #[serde(alias = "marker")]
    markers: Option<TextOr<BTreeMap<String, String>>>,
    /// Poetry's is a table by name, and PDM's a list of requirements.
    dependencies: Option<toml::Value>,
    #[serde(default)]
    files: Vec<LockedFile>,
    source: Option<PoetrySource>,
    #[serde(flatten)]
    place: PdmPlace,
}

#[derive(Deserialize)]
struct LockedFile {
    #[serde(alias = "url")]
    file: String,
}

#[derive(Deserialize)]
struct PoetrySource {
    r#type: Option<String>,
    url: String,
    resolved_reference: Option<String>,
    subdirectory: Option<String>,
}

#[derive(Deserialize)]
struct PdmPlace {
    git: Option<String>,
    revision: Option<String>,
    r#ref: Option<String>,
    url: Option<String>,
    path: Option<String>,
    subdirectory: Option<String>,
}

impl Package {
    /// What follows the `@` of its requirement, unless it is from an index.
    fn place(&self) -> Option<String> {
        let (place, folder) = match (&self.source, &self.place) {
            (Some(source), _) => match source.r#type.as_deref()? {
                "legacy" => return None,
                "git" => (
                    repository(&source.url, source.resolved_reference.as_deref()),
                    &source.subdirectory,
                ),
                _ => (source.url.clone(), &source.subdirectory),
            },
            (None, PdmPlace { git: Some(git), revision, r#ref, subdirectory, .. }) => {
                (repository(git, revision.as_deref().or(r#ref.as_deref())), subdirectory)
            }
            (None, PdmPlace { url, path, subdirectory, .. }) => {
                (pdm::without_root(url.as_ref().or(path.as_ref())?), subdirectory)
            }
        };
        Some(
            place
                + &folder
                    .as_ref()
                    .map_or(String::new(), |folder| format!("#subdirectory={folder}")),
        )
    }

    fn marker(&self) -> &str {
        match &self.markers {
            Some(TextOr::Text(marker)) => marker,
            Some(TextOr::Table(by_group)) => {
                by_group.get(MAIN_GROUPS[0]).map_or("", String::as_str)
            }
            None => "",
        }
    }

    fn pin(&self) -> String {
        match (self.place(), &self.version) {
            (Some(place), _) => format!("{} @ {place}", self.name),
            (None, Some(version)) => format!("{}=={version}", self.name),
            (None, None) => self.name.clone(),
        }
    }

    fn needs(&self) -> Vec<String> {
        match &self.dependencies {
            Some(toml::Value::Table(by_name)) => {
                by_name.keys().map(|name| normalise_name(name)).collect()
            }
            Some(toml::Value::Array(lines)) => lines
                .iter()
                .filter_map(|line| Some(normalise_name(name_and_extras(line.as_str()?).0)))
                .collect(),
            _ => Vec::new(),
        }
    }

    /// Tells the draft which index it is from, which Python suits it, and whether it must be built.
    fn add_facts(
        &self,
        marker: pep508_rs::MarkerTree,
        is_poetrys: bool,
        place: SourceLine,
        draft: &mut Draft,
    ) {
        if self.place().is_some() {
            return;
        }
        // PDM's lock does not say, and Poetry's names every index but the public one.
        if is_poetrys {
            let index = self.source.as_ref().map_or(DEFAULT_INDEX, |source| &source.url);
            Tie { marker, ..Tie::of_lock(&self.name, index) }.add_to(place, draft);
        }
        let wheels = Vec::from_iter(self.files.iter().filter(|one| one.file.ends_with(".whl")));
        wheels.iter().for_each(|wheel| draft.python.note_wheel(&self.name, &wheel.file));
        if wheels.is_empty() && !self.files.is_empty() {
            requirements::add_built(place, &self.name, None, draft);
        }
    }
}

pub fn read(path: &Path, draft: &mut Draft) -> Result<()> {
    let lock: ToolLock = toml_file::read(path)?;
    let place = SourceLine(path, 0);
    let beside = path.with_file_name(pyproject::FILE_NAME);
    ensure!(
        is_taken(&beside),
        "{place} is read with its project's pyproject.toml; put that beside it"
    );
    let project = PyProject::read(&beside)?;
    let in_project = SourceLine(&beside, 0);
    project.add_settings(in_project, draft);
    let is_poetrys = path.ends_with("poetry.lock") || lock.metadata.contains_key("content-hash");
    let wanted = project.requirements(in_project, draft);
    let locked =
        BTreeSet::from_iter(lock.package.iter().map(|package| normalise_name(&package.name)));
    for line in &wanted {
        let name = normalise_name(name_and_extras(line).0);
        // A lock may lack what is for other systems or Pythons.
        if !name.is_empty() && !locked.contains(&name) && split_marker(line).1.is_empty() {
            draft.refuse(
                place,
                format!("this lacks {name}, which {in_project} asks for; lock the project again"),
            );
        }
    }
    if lock.package.iter().all(|package| package.groups.is_some()) {
        add_main_group(&lock.package, is_poetrys, place, draft);
        // A lock that is older than these then shows as a conflict.
        for line in wanted.iter().filter(|line| !line.contains('@') && !line.contains('+')) {
            let (name, with_extras) = name_and_extras(line);
            draft.project_ranges.add(in_project, line.trim_start().replacen(with_extras, name, 1));
        }
    } else {
        add_as_limits(&lock.package, &wanted, is_poetrys, [place, in_project], draft);
    }
    python_locks::hold_overrides_to_pins(draft);
    project.add_itself(in_project, draft);
    draft.note(place, "the recipe has its versions, without its extras and dependency groups");
    Ok(())
}

fn add_main_group(packages: &[Package], is_poetrys: bool, place: SourceLine, draft: &mut Draft) {
    let is_main = |package: &&Package| {
        package.groups.iter().flatten().any(|group| MAIN_GROUPS.contains(&group.as_str()))
    };
    for package in packages.iter().filter(is_main) {
        let Some((marker, text)) =
            python_locks::for_default_install(package.marker(), &[], place, draft)
        else {
            continue;
        };
        let line = with_markers(&package.pin(), [text.as_str()]);
        requirements::add_requirement(place, &line, None, draft);
        // With static URLs, PDM's lock is the only sign of an index in its user's own settings.
        let files = package.files.iter().map(|one| one.file.clone());
        let files = Vec::from_iter(files.filter(|file| file.contains("://")));
        if !files.is_empty() && package.place().is_none() {
            let name = normalise_name(&package.name);
            let lock = place.0.to_owned();
            draft.locked_files.push(LockedFiles {
                name,
                line,
                system: None,
                marker: marker.clone(),
                files,
                lock,
            });
        }
        package.add_facts(marker, is_poetrys, place, draft);
    }
}

/// An older lock does not say which hosts need a package. So the recipe asks for what the project
/// does, and the lock's versions limit what that brings.
fn add_as_limits(
    packages: &[Package],
    wanted: &[String],
    is_poetrys: bool,
    [place, in_project]: [SourceLine; 2],
    draft: &mut Draft,
) {
    let mut by_name = BTreeMap::<String, Vec<&Package>>::new();
    for package in packages {
        by_name.entry(normalise_name(&package.name)).or_default().push(package);
    }
    let mut waiting = Vec::new();
    for line in wanted {
        let (name, with_extras) = name_and_extras(line);
        let line = match by_name.get(&normalise_name(name)).map(Vec::as_slice) {
            Some([only]) if let Some(location) = only.place() => {
                with_markers(&format!("{with_extras} @ {location}"), [split_marker(line).1])
            }
            _ => line.clone(),
        };
        requirements::add_requirement(in_project, &line, None, draft);
        waiting.push(normalise_name(name));
    }
    let asked = BTreeSet::from_iter(waiting.clone());
    while let Some(name) = waiting.pop() {
        let Some(entries) = by_name.remove(&name) else { continue };
        let versions = BTreeSet::from_iter(entries.iter().map(|package| package.pin()));
        for package in entries {
            waiting.extend(package.needs());
            package.add_facts(
                pep508_rs::MarkerTree::TRUE,
                is_poetrys && versions.len() == 1,
                place,
                draft,
            );
            match package.place() {
                Some(_) if asked.contains(&name) => {}
                Some(_) => requirements::add_requirement(place, &package.pin(), None, draft),
                None if versions.len() == 1 => requirements::add_constraint(place, &package.pin(), draft),
                None => draft.note(place, format!("{name} is not pinned, as this has several versions of it and does not say for which hosts; a newer Poetry's or PDM's lock does")),
            }
        }
    }
}
