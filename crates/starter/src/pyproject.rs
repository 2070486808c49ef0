//! `pyproject.toml`, with uv's tables for where its packages come from.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use boincpack_recipe::toml_file;
use serde::Deserialize;

use crate::draft::{Draft, SourceLine, add_once};
use crate::{pixi, requirements};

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
    requires_python: Option<String>,
    dependencies: Vec<String>,
    optional_dependencies: toml::Table,
    dynamic: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Tools {
    uv: UvSettings,
    pub pixi: Option<pixi::Manifest>,
    poetry: Option<toml::Table>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct UvSettings {
    package: Option<bool>,
    index: Vec<UvIndex>,
    index_url: Option<String>,
    extra_index_url: Vec<String>,
    find_links: Vec<String>,
    no_index: bool,
    prerelease: Option<String>,
    sources: BTreeMap<String, OneOrMore>,
    constraint_dependencies: Vec<String>,
    override_dependencies: Vec<String>,
}

#[derive(Deserialize)]
struct UvIndex {
    name: Option<String>,
    url: String,
    /// Whether it serves only the packages that name it.
    #[serde(default)]
    explicit: bool,
    /// Whether it is searched last.
    #[serde(default)]
    default: bool,
    format: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OneOrMore {
    More(Vec<PackageSource>),
    One(PackageSource),
}

/// Where a package comes from, as both uv and pixi write it.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct PackageSource {
    git: Option<String>,
    #[serde(alias = "tag", alias = "branch")]
    rev: Option<String>,
    url: Option<String>,
    path: Option<String>,
    subdirectory: Option<String>,
    pub index: Option<String>,
    workspace: bool,
    marker: Option<String>,
    /// It counts only for this extra or dependency group.
    #[serde(alias = "group")]
    extra: Option<String>,
}

impl PackageSource {
    /// What follows the `@` of a requirement.
    pub fn place(&self) -> Option<String> {
        let revision = self.rev.as_ref().map_or(String::new(), |rev| format!("@{rev}"));
        let git = self
            .git
            .as_ref()
            .map(|url| format!("git+{}{revision}", url.trim_start_matches("git+")));
        let within = self
            .subdirectory
            .as_ref()
            .map_or(String::new(), |folder| format!("#subdirectory={folder}"));
        Some(git.or(self.url.clone()).or(self.path.clone())? + &within)
    }
}

impl OneOrMore {
    /// Those that count in an install with no extras.
    fn usual(&self) -> impl Iterator<Item = &PackageSource> {
        let all = match self {
            Self::More(sources) => sources,
            Self::One(source) => std::slice::from_ref(source),
        };
        all.iter().filter(|source| source.extra.is_none())
    }
}

pub fn read(path: &Path, draft: &mut Draft) -> Result<()> {
    let (file, place): (PyProject, _) = (toml_file::read(path)?, SourceLine(path, 0));
    file.add_settings(place, draft);
    let no_project = Project::default();
    let (project, uv) = (file.project.as_ref().unwrap_or(&no_project), &file.tool.uv);
    if let Some(range) = &project.requires_python {
        requirements::allow_python(place, range, draft);
    }
    for line in &project.dependencies {
        file.add_dependency(place, line, draft);
    }
    uv.constraint_dependencies
        .iter()
        .for_each(|line| requirements::add_constraint(place, line, draft));
    if !project.optional_dependencies.is_empty() {
        let extras = boincpack_support::text::listed(project.optional_dependencies.keys());
        draft.note(place, format!("the extras {extras} are left out; add the packages of those that you need to [env] pypi"));
    }
    if let Some(manifest) = &file.tool.pixi {
        manifest.add_to(place, draft);
        return Ok(());
    }
    if file.tool.poetry.as_ref().and_then(|poetry| poetry.get("package-mode")?.as_bool())
        == Some(false)
    {
        if project.dependencies.is_empty() {
            draft.refuse(place, "Poetry's own tables are not read; export a requirements file");
        }
        return Ok(());
    }
    // Only a build can tell what these need.
    let hides_needs =
        file.tool.poetry.is_some() || project.dynamic.iter().any(|key| key == "dependencies");
    if uv.package.unwrap_or(file.build_system.is_some() || hides_needs) {
        draft.note(place, "the project is a package, so it is built and installed too");
        requirements::add_requirement(place, ".", None, draft);
    } else if project.dependencies.is_empty() {
        draft.note(place, "this adds no package");
    }
    Ok(())
}

impl PyProject {
    /// A lock is made with these too.
    pub fn add_settings(&self, place: SourceLine, draft: &mut Draft) {
        let uv = &self.tool.uv;
        let (last, first): (Vec<_>, Vec<_>) = uv.index.iter().partition(|index| index.default);
        for index in first.into_iter().chain(last) {
            let names_it =
                |source: &PackageSource| source.index.is_some() && source.index == index.name;
            let users = uv.sources.iter().filter(|(_, sources)| sources.usual().any(names_it));
            match (index.format.as_deref(), index.explicit) {
                (Some("flat"), _) => requirements::add_links(place, &index.url, draft),
                (_, true) => users
                    .for_each(|(package, _)| add_package_page(place, &index.url, package, draft)),
                (_, false) => requirements::add_index(place, &index.url, draft),
            }
        }
        uv.extra_index_url
            .iter()
            .chain(&uv.index_url)
            .for_each(|url| requirements::add_index(place, url, draft));
        uv.find_links.iter().for_each(|links| requirements::add_links(place, links, draft));
        uv.override_dependencies
            .iter()
            .for_each(|line| requirements::add_override(place, line, draft));
        draft.takes_prereleases |= uv.prerelease.as_deref() == Some("allow");
        if uv.no_index {
            draft.note(place, requirements::NO_INDEX);
        }
    }

    fn add_dependency(&self, place: SourceLine, line: &str, draft: &mut Draft) {
        let name_end = line
            .find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c))
            .unwrap_or(line.len());
        let is_it = |name: &str| {
            name.replace(['_', '.'], "-")
                .eq_ignore_ascii_case(&line[..name_end].replace(['_', '.'], "-"))
        };
        let sources = self
            .tool
            .uv
            .sources
            .iter()
            .filter(|(name, _)| is_it(name))
            .flat_map(|(_, sources)| sources.usual());
        let (wanted, own_marker) =
            line.split_once(';').map_or((line, None), |(wanted, marker)| (wanted, Some(marker)));
        let with_extras = &wanted[..wanted.find(']').map_or(name_end, |at| at + 1)];
        let mut is_placed = false;
        for source in sources {
            if source.workspace {
                draft.refuse(place, format!("{with_extras} is a member of the workspace; run `uv lock`, and start from uv.lock"));
            }
            let Some(location) = source.place() else { continue };
            let markers = Vec::from_iter(
                own_marker
                    .into_iter()
                    .chain(source.marker.as_deref())
                    .map(|marker| format!("({})", marker.trim())),
            );
            let marker = if markers.is_empty() {
                String::new()
            } else {
                format!(" ; {}", markers.join(" and "))
            };
            requirements::add_requirement(
                place,
                &format!("{with_extras} @ {location}{marker}"),
                None,
                draft,
            );
            is_placed |= source.marker.is_none();
        }
        if !is_placed {
            requirements::add_requirement(place, line, None, draft);
        }
    }
}

/// Takes one package alone from an index, whose page for it is a page of links.
pub fn add_package_page(place: SourceLine, index: &str, package: &str, draft: &mut Draft) {
    let index = index.trim_end_matches('/');
    if let Some(page) = draft
        .address(place, &format!("{index}/{}/", package.to_lowercase().replace(['_', '.'], "-")))
    {
        add_once(&mut draft.find_links, page);
    }
    draft.call_for_build(place, index.rsplit('/').next().unwrap_or_default());
}
