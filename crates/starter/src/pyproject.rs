//! `pyproject.toml`. Each tool's own table is read in a file of its own.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use boincpack_cache::Builder;
use boincpack_model::normalise_name;
use boincpack_recipe::{split_marker, toml_file};
use boincpack_support::decoding::is_taken;
use boincpack_support::text::listed;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::draft::{Draft, SourceLine};
use crate::requirements::{self, with_markers};
use crate::uv_settings::{PackageSource, UvSettings};
use crate::{pdm, pixi, poetry, setup_py};

pub const FILE_NAME: &str = "pyproject.toml";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct PyProject {
    project: Option<Project>,
    build_system: Option<toml::Table>,
    pub tool: Tools,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Project {
    name: Option<String>,
    requires_python: Option<String>,
    dependencies: Option<Vec<String>>,
    optional_dependencies: toml::Table,
    dynamic: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Tools {
    uv: UvSettings,
    pub pixi: Option<pixi::Manifest>,
    pub poetry: Option<poetry::Settings>,
    pdm: pdm::Settings,
    rye: toml::Table,
}

/// The name that a requirement starts with, and the same with its extras.
pub fn name_and_extras(line: &str) -> (&str, &str) {
    let line = line.trim_start();
    let end =
        line.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).unwrap_or(line.len());
    let has_extras = line[end..].trim_start().starts_with('[');
    (&line[..end], &line[..line.find(']').filter(|_| has_extras).map_or(end, |at| at + 1)])
}

pub fn read(path: &Path, draft: &mut Draft, builder: Builder) -> Result<()> {
    let file = PyProject::read(path)?;
    let place = SourceLine(path, 0);
    file.add_settings(place, draft);
    let lines = file.requirements(place, draft);
    lines.iter().for_each(|line| requirements::add_requirement(place, line, None, draft));
    file.add_limits(place, draft);
    if let Some(manifest) = &file.tool.pixi {
        manifest.add_to(place, draft);
        return Ok(());
    }
    let states_needs = file.tool.poetry.is_some()
        || file.project.as_ref().is_some_and(|project| !project.hides_needs());
    if let Some(script) = setup_py::beside(path).filter(|_| !states_needs) {
        return setup_py::read(&script, draft, builder);
    }
    if !file.add_itself(place, draft) && lines.is_empty() {
        draft.note(place, "this adds no package");
    }
    Ok(())
}

/// Takes the indexes of the project in `folder`, which a list or lock made from it may not name.
pub fn add_indexes_in(folder: &Path, draft: &mut Draft) {
    let path = folder.join(FILE_NAME);
    if !draft.files_read.insert((path.canonicalize().unwrap_or(path.clone()), "indexes")) {
        return;
    }
    // That project does not speak for the other packages of the list.
    let lacks_default = draft.indexes.lacks_default;
    match if is_taken(&path) { PyProject::read(&path) } else { Ok(PyProject::default()) } {
        Ok(file) => file.add_indexes(SourceLine(&path, 0), draft),
        Err(error) => drop(draft.faults.insert(format!("{error:#}"))),
    }
    draft.indexes.lacks_default = lacks_default;
}

/// Has `add` take a tool's own file of settings, if one lies beside the project's.
fn read_beside<T: DeserializeOwned>(
    project: SourceLine,
    name: &str,
    add: fn(&T, SourceLine, &mut Draft),
    draft: &mut Draft,
) {
    let path = project.0.with_file_name(name);
    match is_taken(&path).then(|| toml_file::read(&path)) {
        Some(Ok(settings)) => add(&settings, SourceLine(&path, 0), draft),
        Some(Err(error)) => drop(draft.faults.insert(format!("{error:#}"))),
        None => {}
    }
}

impl Project {
    /// Whether only a build can tell what it needs.
    fn hides_needs(&self) -> bool {
        self.dynamic.iter().any(|key| key == "dependencies")
    }
}

impl PyProject {
    /// With what it has from the uv workspace that it is a member of.
    pub fn read(path: &Path) -> Result<Self> {
        let mut file: Self = toml_file::read(path)?;
        let full = fs_err::canonicalize(path)?;
        let own_folder = full.parent().unwrap_or(&full);
        for above in own_folder.ancestors().skip(1) {
            if let Ok(outer) = toml_file::read::<Self>(&above.join(FILE_NAME))
                && outer.tool.uv.has_member(own_folder.strip_prefix(above)?)
            {
                file.tool.uv.inherit(outer.tool.uv, above);
                break;
            }
        }
        Ok(file)
    }

    fn add_indexes(&self, place: SourceLine, draft: &mut Draft) {
        read_beside(place, "uv.toml", UvSettings::add_indexes, draft);
        read_beside(place, "pdm.toml", pdm::OwnFile::add_indexes, draft);
        if self.tool.rye.contains_key("sources") {
            draft
                .refuse(place, "[[tool.rye.sources]] is not read; write them as [[tool.uv.index]]");
        }
        self.tool.uv.add_indexes(place, draft);
        self.tool.poetry.iter().for_each(|poetry| poetry.add_indexes(place, draft));
        self.tool.pdm.add_indexes(place, draft);
    }

    /// A lock is made with these too.
    pub fn add_settings(&self, place: SourceLine, draft: &mut Draft) {
        self.add_indexes(place, draft);
        self.tool.uv.add_rules(place, draft);
        self.tool.pdm.add_rules(place, draft);
        if let Some(range) =
            self.project.as_ref().and_then(|project| project.requires_python.as_ref())
        {
            requirements::allow_python(place, range, draft);
        }
        self.tool.poetry.iter().for_each(|poetry| poetry.allow_python(place, draft));
    }

    fn add_limits(&self, place: SourceLine, draft: &mut Draft) {
        let limits = &self.tool.uv.constraint_dependencies;
        limits.iter().for_each(|line| requirements::add_constraint(place, line, draft));
        let standard = self.project.iter().flat_map(|project| project.optional_dependencies.keys());
        let extras =
            listed(standard.chain(self.tool.poetry.iter().flat_map(|poetry| poetry.extras.keys())));
        if !extras.is_empty() {
            draft.note(place, format!("the extras {extras} are left out; add the packages of those that you need to [env] pypi"));
        }
    }

    /// What an install with no extras asks for, with the places that the tools' tables give.
    pub fn requirements(&self, place: SourceLine, draft: &mut Draft) -> Vec<String> {
        let standard = self.project.as_ref().and_then(|project| project.dependencies.as_ref());
        let mut sources = BTreeMap::<String, Vec<PackageSource>>::new();
        for (name, listed) in &self.tool.uv.sources {
            let usual = listed.all().iter().filter(|source| source.extra.is_none());
            sources.entry(normalise_name(name)).or_default().extend(usual.cloned());
        }
        let lines = match (standard, &self.tool.poetry) {
            (Some(lines), Some(poetry)) => {
                poetry.refine(place, &mut sources, draft);
                lines.clone()
            }
            (Some(lines), None) => lines.clone(),
            (None, Some(poetry)) => poetry.requirements(place, draft),
            (None, None) => Vec::new(),
        };
        let mut placed = Vec::new();
        for line in lines.iter().map(|line| pdm::without_root(line)) {
            let own = sources.get(&normalise_name(name_and_extras(&line).0));
            placed.extend(with_places(place, &line, own.map_or(&[], Vec::as_slice), draft));
        }
        placed
    }

    /// Adds the project itself if it is a package, and says whether it is.
    pub fn add_itself(&self, place: SourceLine, draft: &mut Draft) -> bool {
        let Tools { uv, poetry, pdm, .. } = &self.tool;
        let project = self.project.as_ref();
        let name = project.and_then(|project| project.name.as_deref());
        let is_package = (uv.package.or(pdm.distribution))
            .or_else(|| poetry.as_ref().map(|poetry| poetry.is_package(place, name, draft)))
            .unwrap_or(self.build_system.is_some() || project.is_some_and(Project::hides_needs));
        if is_package {
            draft.note(place, "the project is a package, so it is built and installed too");
            requirements::add_requirement(place, ".", None, draft);
        }
        is_package
    }
}

/// A line for each place that `sources` give to this requirement, and itself for all other hosts.
fn with_places(
    place: SourceLine,
    line: &str,
    sources: &[PackageSource],
    draft: &mut Draft,
) -> Vec<String> {
    let (_, wanted) = name_and_extras(line);
    let mut lines = Vec::new();
    let mut is_placed = false;
    for source in sources {
        if source.workspace {
            draft.refuse(
                place,
                format!(
                    "{wanted} is a member of the workspace; run `uv lock`, and start from uv.lock"
                ),
            );
        }
        let Some(location) = source.place() else { continue };
        let markers = [split_marker(line).1].into_iter().chain(source.marker.as_deref());
        lines.push(with_markers(&format!("{wanted} @ {location}"), markers));
        is_placed |= source.marker.is_none();
    }
    lines.extend((!is_placed).then(|| line.to_owned()));
    lines
}
