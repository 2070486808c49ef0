//! Poetry's table in a `pyproject.toml`.

use std::collections::BTreeMap;

use boincpack_model::normalise_name;
use boincpack_wheels::DEFAULT_INDEX;
use serde::Deserialize;

use crate::draft::{Draft, SourceLine};
use crate::indexes::{Tie, add_index, add_later_index};
use crate::pixi::TextOr;
use crate::poetry_versions;
use crate::requirements::{self, with_markers};
use crate::uv_settings::{OneOrMore, PackageSource};

type Dependencies = BTreeMap<String, OneOrMore<TextOr<Dependency>>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Settings {
    name: Option<String>,
    package_mode: Option<bool>,
    packages: Vec<toml::Value>,
    dependencies: Dependencies,
    group: BTreeMap<String, Group>,
    pub extras: toml::Table,
    source: Vec<Source>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Group {
    dependencies: Dependencies,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Source {
    name: String,
    url: Option<String>,
    priority: Option<String>,
    /// Poetry 1's way to write a priority.
    secondary: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Dependency {
    version: Option<String>,
    extras: Vec<String>,
    optional: bool,
    python: Option<String>,
    platform: Option<String>,
    markers: Option<String>,
    allow_prereleases: bool,
    #[serde(flatten)]
    source: PackageSource,
}

impl Dependency {
    /// All its conditions as one marker, which may be empty.
    fn marker(&self, place: SourceLine, draft: &mut Draft) -> String {
        let python = self.python.as_deref().map(poetry_versions::python_marker).transpose();
        let python = python.map_err(|error| draft.refuse(place, error)).unwrap_or_default();
        let platform = self.platform.as_ref().filter(|text| *text != "*").map(|text| {
            let test = |one: &str| match one.trim().strip_prefix("!=") {
                Some(other) => format!("sys_platform != '{}'", other.trim()),
                None => format!("sys_platform == '{}'", one.trim_matches(['=', ' '])),
            };
            let all_of = |choice: &str| Vec::from_iter(choice.split(',').map(test)).join(" and ");
            Vec::from_iter(text.split("||").map(all_of)).join(" or ")
        });
        let line = with_markers(
            "",
            [&python, &platform, &self.markers].into_iter().flatten().map(String::as_str),
        );
        line.trim_start_matches([' ', ';']).to_owned()
    }

    /// What follows its name in a requirement.
    fn versions(&self, name: &str, place: SourceLine, draft: &mut Draft) -> String {
        let written = self.version.as_deref().unwrap_or("*");
        let ranges = poetry_versions::ranges(written).map_err(|error| draft.refuse(place, error));
        let ranges = ranges.unwrap_or_default();
        let newest =
            ranges.iter().max_by_key(|range| range.iter().map(|bound| bound.version()).max());
        let newest = newest.map(|range| range.to_string().replace(' ', "")).unwrap_or_default();
        if ranges.len() > 1 {
            draft.note(
                place,
                format!("{name} has `{written}`, and a recipe takes one range, so it has {newest}"),
            );
        }
        draft.takes_prereleases |= self.allow_prereleases;
        newest
    }
}

impl Source {
    /// Only the public index has no URL.
    fn address(&self) -> &str {
        self.url.as_deref().unwrap_or(DEFAULT_INDEX)
    }
}

fn listed(dependencies: &Dependencies) -> impl Iterator<Item = (&String, Dependency)> {
    dependencies.iter().flat_map(|(name, choices)| {
        choices.all().iter().map(move |choice| match choice {
            TextOr::Text(version) => {
                (name, Dependency { version: Some(version.clone()), ..Dependency::default() })
            }
            TextOr::Table(table) => (name, table.clone()),
        })
    })
}

impl Settings {
    /// Those of the main group, with Python among them.
    fn all(&self) -> impl Iterator<Item = (&String, Dependency)> {
        let more = self.group.get("main").into_iter().flat_map(|group| listed(&group.dependencies));
        listed(&self.dependencies).chain(more)
    }

    fn needed(&self) -> impl Iterator<Item = (&String, Dependency)> {
        self.all().filter(|(name, wanted)| !name.eq_ignore_ascii_case("python") && !wanted.optional)
    }

    pub fn allow_python(&self, place: SourceLine, draft: &mut Draft) {
        for (_, python) in self.all().filter(|(name, _)| name.eq_ignore_ascii_case("python")) {
            match poetry_versions::of_python(python.version.as_deref().unwrap_or("*")) {
                Ok(ranges) => draft.python.allowed.push((ranges, place.to_string())),
                Err(error) => draft.refuse(place, error),
            }
        }
    }

    pub fn add_indexes(&self, place: SourceLine, draft: &mut Draft) {
        let mut named = BTreeMap::from([("pypi".to_owned(), DEFAULT_INDEX)]);
        let mut has_later = false;
        // A primary source turns the public index off, unless that is listed too.
        for source in &self.source {
            if source.url.is_none() && !source.name.eq_ignore_ascii_case("pypi") {
                draft.refuse(place, format!("the source `{}` has no url; add it", source.name));
            }
            let earlier = named.insert(source.name.to_lowercase(), source.address());
            if earlier.is_some_and(|earlier| earlier != DEFAULT_INDEX) {
                draft.refuse(place, format!("two sources are named `{}`; rename one", source.name));
            }
            let usual = if source.secondary { "secondary" } else { "primary" };
            match source.priority.as_deref().unwrap_or(usual).to_lowercase().as_str() {
                "explicit" => draft.indexes.lacks_default |= source.url.is_none(),
                "primary" | "default" => {
                    add_index(place, source.address(), draft);
                    draft.indexes.lacks_default = true;
                }
                "supplemental" | "secondary" => {
                    add_later_index(place, source.address(), draft);
                    has_later = true;
                }
                other => draft.refuse(
                    place,
                    format!("`{other}` is no priority; write primary, supplemental or explicit"),
                ),
            }
        }
        if has_later && !draft.indexes.lacks_default {
            add_index(place, DEFAULT_INDEX, draft);
        }
        // A package of another group may be needed by one of the main group.
        let is_main =
            |name: &String| self.all().any(|(own, _)| normalise_name(own) == normalise_name(name));
        let others = self.group.values().flat_map(|group| listed(&group.dependencies));
        for (package, wanted) in self.all().chain(others.filter(|(name, _)| !is_main(name))) {
            let Some(name) = &wanted.source.index else { continue };
            let marker = wanted.marker(place, draft);
            match (named.get(&name.to_lowercase()), requirements::parse_marker(place, &marker, draft)) {
                (Some(index), Some(marker)) => Tie { marker, ..Tie::new(package, index) }.add_to(place, draft),
                (None, _) => draft.refuse(place, format!("{package} is to come from the source `{name}`; add that under [[tool.poetry.source]]")),
                (_, None) => {}
            }
        }
    }

    /// For a project that lists its dependencies here alone.
    pub fn requirements(&self, place: SourceLine, draft: &mut Draft) -> Vec<String> {
        let line = |(name, wanted): (&String, Dependency)| {
            let extras = if wanted.extras.is_empty() {
                String::new()
            } else {
                format!("[{}]", wanted.extras.join(","))
            };
            let rest = match wanted.source.place() {
                Some(location) => format!(" @ {location}"),
                None => wanted.versions(name, place, draft),
            };
            with_markers(&format!("{name}{extras}{rest}"), [wanted.marker(place, draft).as_str()])
        };
        self.needed().map(line).collect()
    }

    /// Beside `[project] dependencies`, this table only adds places and limits to those.
    pub fn refine(
        &self,
        place: SourceLine,
        sources: &mut BTreeMap<String, Vec<PackageSource>>,
        draft: &mut Draft,
    ) {
        for (name, mut wanted) in self.needed() {
            let marker = wanted.marker(place, draft);
            let versions = wanted.versions(name, place, draft);
            if !versions.is_empty() {
                let limit = with_markers(&format!("{name}{versions}"), [marker.as_str()]);
                requirements::add_constraint(place, &limit, draft);
            }
            wanted.source.marker = Some(marker).filter(|marker| !marker.is_empty());
            sources.entry(normalise_name(name)).or_default().push(wanted.source);
        }
    }

    /// Many projects that only list dependencies lack `package-mode = false`, and cannot be built.
    pub fn is_package(&self, place: SourceLine, project: Option<&str>, draft: &mut Draft) -> bool {
        if self.package_mode == Some(false) {
            return false;
        }
        let module =
            normalise_name(project.or(self.name.as_deref()).unwrap_or_default()).replace('-', "_");
        let places = ["", "src/"]
            .map(|folder| [format!("{folder}{module}"), format!("{folder}{module}.py")]);
        let has_code = !self.packages.is_empty()
            || !module.is_empty()
                && places.iter().flatten().any(|path| place.0.with_file_name(path).exists());
        if !has_code {
            draft.note(
                place,
                format!("the project has no module `{module}`, so only its dependencies are taken"),
            );
        }
        has_code
    }
}
