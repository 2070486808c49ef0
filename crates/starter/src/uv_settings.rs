//! uv's settings, from `[tool.uv]` or a `uv.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use globset::GlobBuilder;
use serde::Deserialize;

use crate::draft::{Draft, SourceLine};
use crate::indexes::{Layout, Tie, add_index, add_links, replace_default};
use crate::requirements;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct UvSettings {
    pub package: Option<bool>,
    index: Vec<UvIndex>,
    index_url: Option<String>,
    extra_index_url: Vec<String>,
    find_links: Vec<String>,
    no_index: bool,
    prerelease: Option<String>,
    pub sources: BTreeMap<String, OneOrMore<PackageSource>>,
    pub constraint_dependencies: Vec<String>,
    override_dependencies: Vec<String>,
    workspace: Option<Workspace>,
    /// The same settings, for `uv pip`.
    pip: Option<Box<UvSettings>>,
}

#[derive(Deserialize)]
struct UvIndex {
    name: Option<String>,
    url: String,
    /// Whether it serves only the packages that name it.
    #[serde(default)]
    explicit: bool,
    /// Whether it takes the place of the public index.
    #[serde(default)]
    default: bool,
    format: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Workspace {
    members: Vec<String>,
    exclude: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum OneOrMore<T> {
    More(Vec<T>),
    One(T),
}

impl<T> OneOrMore<T> {
    pub fn all(&self) -> &[T] {
        match self {
            Self::More(items) => items,
            Self::One(item) => std::slice::from_ref(item),
        }
    }
}

/// Where a package comes from, as uv, pixi and Poetry write it.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct PackageSource {
    git: Option<String>,
    #[serde(alias = "tag", alias = "branch")]
    rev: Option<String>,
    url: Option<String>,
    #[serde(alias = "file")]
    path: Option<String>,
    subdirectory: Option<String>,
    #[serde(alias = "source")]
    pub index: Option<String>,
    pub workspace: bool,
    pub marker: Option<String>,
    /// It counts only for this extra or dependency group.
    #[serde(alias = "group")]
    pub extra: Option<String>,
}

impl PackageSource {
    /// What follows the `@` of a requirement.
    pub fn place(&self) -> Option<String> {
        let git = self.git.as_ref().map(|url| repository(url, self.rev.as_deref()));
        let within = self
            .subdirectory
            .as_ref()
            .map_or(String::new(), |folder| format!("#subdirectory={folder}"));
        Some(git.or(self.url.clone()).or(self.path.clone())? + &within)
    }
}

/// A repository as a requirement names it. git's own `user@host:path` is no URL.
pub fn repository(address: &str, revision: Option<&str>) -> String {
    let address = address.trim_start_matches("git+");
    let revision = revision.map_or(String::new(), |revision| format!("@{revision}"));
    match address
        .split_once(':')
        .filter(|(server, _)| server.contains('@') && !address.contains("://"))
    {
        Some((server, path)) => format!("git+ssh://{server}/{path}{revision}"),
        None => format!("git+{address}{revision}"),
    }
}

impl UvIndex {
    fn layout(&self) -> Layout {
        if self.format.as_deref() == Some("flat") {
            Layout::Flat
        } else {
            Layout::PageForEachPackage
        }
    }
}

impl UvSettings {
    /// Whether these are a workspace's settings, and the folder at this path from it is a member.
    pub fn has_member(&self, folder: &Path) -> bool {
        let is_among = |patterns: &[String]| {
            let globs = patterns.iter().map(|text| {
                GlobBuilder::new(text.trim_start_matches("./").trim_end_matches('/'))
                    .literal_separator(true)
                    .build()
            });
            globs.flatten().any(|glob| glob.compile_matcher().is_match(folder))
        };
        self.workspace.as_ref().is_some_and(|all| is_among(&all.members) && !is_among(&all.exclude))
    }

    /// A member has its workspace's indexes after its own, and the ties that it does not set itself.
    pub fn inherit(&mut self, workspace: Self, folder: &Path) {
        for mut index in workspace.index {
            if !index.url.contains("://") {
                index.url = folder.join(&index.url).display().to_string();
            }
            if index.name.is_none() || self.index.iter().all(|own| own.name != index.name) {
                self.index.push(index);
            }
        }
        for (name, sources) in workspace.sources {
            let mut sources = sources.all().to_vec();
            for path in sources.iter_mut().filter_map(|source| source.path.as_mut()) {
                *path = folder.join(&*path).display().to_string();
            }
            self.sources.entry(name).or_insert(OneOrMore::More(sources));
        }
        self.extra_index_url.extend(workspace.extra_index_url);
        self.index_url = self.index_url.take().or(workspace.index_url);
    }

    pub fn add_indexes(&self, place: SourceLine, draft: &mut Draft) {
        let mut named = BTreeMap::new();
        for index in &self.index {
            match (index.layout(), index.explicit, index.default) {
                (_, true, _) => {}
                (Layout::Flat, ..) => add_links(place, &index.url, draft),
                (_, _, true) => replace_default(place, &index.url, draft),
                _ => add_index(place, &index.url, draft),
            }
            draft.indexes.lacks_default |= index.default;
            if let Some(name) = &index.name
                && named.insert(name, index).is_some()
            {
                draft.refuse(place, format!("two indexes are named `{name}`; rename one"));
            }
        }
        for (package, sources) in &self.sources {
            for source in sources.all().iter().filter(|source| source.extra.is_none()) {
                let Some(name) = &source.index else { continue };
                let marker = source.marker.as_deref().unwrap_or_default();
                match (named.get(name), requirements::parse_marker(place, marker, draft)) {
                    (Some(index), Some(marker)) => {
                        Tie { layout: index.layout(), marker, ..Tie::new(package, &index.url) }.add_to(place, draft)
                    }
                    (None, _) => draft.refuse(place, format!("{package} is to come from the index `{name}`; add that under [[tool.uv.index]]")),
                    (_, None) => {}
                }
            }
        }
        self.extra_index_url.iter().for_each(|url| add_index(place, url, draft));
        self.index_url.iter().for_each(|url| replace_default(place, url, draft));
        self.find_links.iter().for_each(|links| add_links(place, links, draft));
        draft.indexes.lacks_default |= self.no_index;
        self.pip.iter().for_each(|pip| pip.add_indexes(place, draft));
    }

    /// What else a lock is made with.
    pub fn add_rules(&self, place: SourceLine, draft: &mut Draft) {
        self.override_dependencies
            .iter()
            .for_each(|line| requirements::add_override(place, line, draft));
        draft.takes_prereleases |= self.prerelease.as_deref() == Some("allow");
    }
}
