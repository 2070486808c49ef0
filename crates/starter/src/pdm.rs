//! PDM's table in a `pyproject.toml`.

use std::collections::BTreeMap;

use boincpack_support::text::listed;
use boincpack_wheels::DEFAULT_INDEX;
use serde::Deserialize;

use crate::draft::{Draft, SourceLine};
use crate::indexes::{Layout, Tie, add_index, add_links, replace_default};
use crate::requirements;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Whether the project itself is installed.
    pub distribution: Option<bool>,
    source: Vec<Source>,
    resolution: Resolution,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Source {
    name: String,
    url: Option<String>,
    r#type: Option<String>,
    username: Option<String>,
    /// Patterns for the packages that come from it alone.
    include_packages: Vec<String>,
    /// Patterns for the others that never come from it.
    exclude_packages: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Resolution {
    allow_prereleases: bool,
    overrides: BTreeMap<String, String>,
    excludes: Vec<String>,
}

/// A project's `pdm.toml`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OwnFile {
    /// The default index's `url`, and a table for each other index.
    pypi: toml::Table,
}

impl OwnFile {
    pub fn add_indexes(&self, place: SourceLine, draft: &mut Draft) {
        for (key, value) in &self.pypi {
            match (key.as_str(), value.as_str(), value.get("url").and_then(toml::Value::as_str)) {
                ("url", Some(address), _) => replace_default(place, address, draft),
                (_, _, Some(address)) => add_index(place, address, draft),
                _ => {}
            }
        }
    }
}

/// PDM and Hatch name the project's folder within a URL. This leaves a path from that folder.
pub fn without_root(text: &str) -> String {
    let roots = ["file:///${PROJECT_ROOT}", "file://${PROJECT_ROOT}", "{root:uri}"];
    roots.iter().fold(text.to_owned(), |text, root| text.replace(root, "."))
}

impl Source {
    fn layout(&self) -> Layout {
        if self.r#type.as_deref() == Some("find_links") {
            Layout::Flat
        } else {
            Layout::PageForEachPackage
        }
    }

    /// A source of this name takes the public index's place.
    fn is_default(&self) -> bool {
        self.name == "pypi"
    }

    fn address(&self) -> Option<String> {
        self.url
            .as_deref()
            .map(without_root)
            .or(self.is_default().then(|| DEFAULT_INDEX.to_owned()))
    }

    fn serves_any(&self) -> bool {
        !self.exclude_packages.iter().any(|pattern| pattern == "*")
    }
}

impl Settings {
    pub fn add_indexes(&self, place: SourceLine, draft: &mut Draft) {
        for source in &self.source {
            let Some(address) = source.address() else {
                draft.refuse(place, format!("the source `{}` has no url; write it here, or ${{NAME}} for a variable that holds it", source.name));
                continue;
            };
            if source.username.is_some() {
                draft.note(
                    place,
                    format!(
                        "the login for `{}` is left out; put it in your netrc file",
                        source.name
                    ),
                );
            }
            for pattern in &source.include_packages {
                Tie { layout: source.layout(), ..Tie::new(pattern, &address) }.add_to(place, draft);
            }
            match source.layout() {
                _ if !source.serves_any() => draft.indexes.lacks_default |= source.is_default(),
                Layout::Flat => add_links(place, &address, draft),
                _ if source.is_default() => replace_default(place, &address, draft),
                _ => add_index(place, &address, draft),
            }
            if source.serves_any() {
                self.add_exclusions(source, place, draft);
            }
        }
    }

    /// A recipe keeps a package from one index by tying it to the other.
    fn add_exclusions(&self, source: &Source, place: SourceLine, draft: &mut Draft) {
        let has_default = self.source.iter().any(Source::is_default);
        let public = Source { name: "pypi".to_owned(), ..Source::default() };
        let all = || self.source.iter().chain((!has_default).then_some(&public));
        for pattern in &source.exclude_packages {
            if all().any(|other| other.include_packages.contains(pattern)) {
                continue;
            }
            let others =
                Vec::from_iter(all().filter(|other| {
                    other.serves_any() && !other.exclude_packages.contains(pattern)
                }));
            match others[..] {
                [only] if let Some(address) = only.address() => {
                    Tie { layout: only.layout(), ..Tie::new(pattern, &address) }
                        .add_to(place, draft)
                }
                _ => draft.refuse(
                    place,
                    format!(
                        "`{}` excludes {pattern}; say which source has it, under include_packages",
                        source.name
                    ),
                ),
            }
        }
    }

    /// What else a lock is made with.
    pub fn add_rules(&self, place: SourceLine, draft: &mut Draft) {
        let Resolution { allow_prereleases, overrides, excludes } = &self.resolution;
        draft.takes_prereleases |= allow_prereleases;
        for (name, wanted) in overrides {
            let joint = match wanted {
                _ if wanted.contains("://") => " @ ",
                _ if wanted.starts_with(|c: char| c.is_ascii_digit()) => "==",
                _ => "",
            };
            requirements::add_override(
                place,
                &without_root(&format!("{name}{joint}{wanted}")),
                draft,
            );
        }
        if !excludes.is_empty() {
            draft.note(
                place,
                format!(
                    "{} will ship if another package needs it; name its files under [env] exclude",
                    listed(excludes)
                ),
            );
        }
    }
}
