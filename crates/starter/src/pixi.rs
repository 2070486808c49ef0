//! pixi's manifest, of which we take the default environment.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use boincpack_recipe::toml_file;
use boincpack_target::Os;
use serde::Deserialize;

use crate::conda_locks::{self, system_of};
use crate::draft::{Draft, SourceLine};
use crate::indexes::{Tie, add_index, add_links, replace_default};
use crate::uv_settings::PackageSource;
use crate::{conda_file, requirements};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Manifest {
    #[serde(alias = "project")]
    workspace: Feature,
    #[serde(flatten)]
    own: Feature,
    feature: BTreeMap<String, Feature>,
    environments: BTreeMap<String, EnvironmentEntry>,
}

/// Any table that may hold packages and settings.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Feature {
    channels: Vec<TextOr<ChannelTable>>,
    platforms: Vec<TextOr<PlatformTable>>,
    dependencies: BTreeMap<String, TextOr<CondaTable>>,
    pypi_dependencies: BTreeMap<String, TextOr<PypiTable>>,
    constraints: toml::Table,
    pypi_options: PypiOptions,
    system_requirements: BTreeMap<String, toml::Value>,
    activation: Activation,
    target: BTreeMap<String, Feature>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum TextOr<Table> {
    Text(String),
    Table(Table),
}

#[derive(Deserialize)]
struct ChannelTable {
    channel: String,
    #[serde(default)]
    priority: i32,
}

#[derive(Deserialize)]
struct PlatformTable {
    #[serde(alias = "name")]
    platform: String,
}

#[derive(Deserialize)]
struct CondaTable {
    version: Option<String>,
    build: Option<String>,
    channel: Option<String>,
    url: Option<String>,
    #[serde(alias = "git")]
    path: Option<String>,
}

#[derive(Deserialize)]
struct PypiTable {
    version: Option<String>,
    #[serde(default)]
    extras: Vec<String>,
    #[serde(flatten)]
    source: PackageSource,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct PypiOptions {
    index_url: Option<String>,
    extra_index_urls: Vec<String>,
    find_links: Vec<BTreeMap<String, String>>,
    dependency_overrides: BTreeMap<String, TextOr<PypiTable>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Activation {
    env: BTreeMap<String, String>,
    scripts: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum EnvironmentEntry {
    Features(Vec<String>),
    Table {
        #[serde(default)]
        features: Vec<String>,
        #[serde(default, rename = "no-default-feature")]
        no_default_feature: bool,
    },
}

impl Feature {
    /// The most general first, as `linux` sorts before `linux-64`.
    fn targets(&self) -> impl Iterator<Item = (Os, &Self)> {
        let unix = self.target.get("unix").map(|table| (Os::Linux, table));
        unix.into_iter().chain(self.target.iter().filter_map(
            |(target, table)| match target.as_str() {
                "linux" => Some((Os::Linux, table)),
                "win" => Some((Os::Windows, table)),
                subdir => Some((system_of(subdir)?, table)),
            },
        ))
    }

    /// Each package of one kind with the system that it is for. A target's line replaces the general one.
    fn by_system<'a, T>(
        &'a self,
        listed: fn(&'a Self) -> &'a BTreeMap<String, T>,
    ) -> Vec<(Option<Os>, &'a String, &'a T)> {
        let [linux, windows] = Os::ALL.map(|system| {
            let own =
                self.targets().filter(|(of, _)| *of == system).flat_map(|(_, table)| listed(table));
            (system, BTreeMap::from_iter(own))
        });
        let mut packages = Vec::new();
        for (name, wanted) in listed(self) {
            match (linux.1.contains_key(name), windows.1.contains_key(name)) {
                (false, false) => packages.push((None, name, wanted)),
                (true, false) => packages.push((Some(Os::Windows), name, wanted)),
                (false, true) => packages.push((Some(Os::Linux), name, wanted)),
                (true, true) => {}
            }
        }
        for (system, own) in [linux, windows] {
            packages.extend(own.into_iter().map(|(name, wanted)| (Some(system), name, wanted)));
        }
        packages
    }
}

impl Manifest {
    /// The tables of the default environment, but for those of targets.
    fn features(&self) -> Vec<&Feature> {
        let (named, has_own) = match self.environments.get("default") {
            Some(EnvironmentEntry::Features(features)) => (&features[..], true),
            Some(EnvironmentEntry::Table { features, no_default_feature }) => {
                (&features[..], !no_default_feature)
            }
            None => (&[][..], true),
        };
        let named = named.iter().filter_map(|name| self.feature.get(name));
        [&self.workspace].into_iter().chain(has_own.then_some(&self.own)).chain(named).collect()
    }

    /// All its tables, each with the system that it is for.
    fn tables(&self) -> Vec<(Option<Os>, &Feature)> {
        let mut tables = Vec::new();
        for feature in self.features() {
            tables.push((None, feature));
            tables.extend(feature.targets().map(|(system, table)| (Some(system), table)));
        }
        tables
    }

    /// What a lock does not hold: variables, and where Python's packages come from.
    pub fn add_settings(&self, place: SourceLine, draft: &mut Draft) {
        for (system, table) in self.tables() {
            let options = &table.pypi_options;
            options.extra_index_urls.iter().for_each(|index| add_index(place, index, draft));
            options.index_url.iter().for_each(|index| replace_default(place, index, draft));
            for links in options.find_links.iter().flat_map(BTreeMap::values) {
                add_links(place, links, draft);
            }
            for (name, wanted) in &options.dependency_overrides {
                requirements::add_override(place, &requirement(name, wanted), draft);
            }
            for (name, value) in &table.activation.env {
                let value = ["${CONDA_PREFIX}", "$CONDA_PREFIX", "%CONDA_PREFIX%"]
                    .iter()
                    .fold(value.clone(), |value, prefix| value.replace(prefix, "$ENV"));
                if system.is_some() || value.replace("$ENV", "").contains(['$', '%']) {
                    draft.note(place, format!("{name} is left out, as it depends on the machine; set it under [env.variables]"));
                } else {
                    // A later feature's value takes the place of an earlier one's.
                    draft.variables.remove(name);
                    draft.set_variable(place, name, value);
                }
            }
            for script in &table.activation.scripts {
                draft.note(
                    place,
                    format!("{script} is not run; put what it sets under [env.variables]"),
                );
            }
        }
        for feature in self.features() {
            for (system, name, wanted) in feature.by_system(|table| &table.pypi_dependencies) {
                if let TextOr::Table(PypiTable { source, .. }) = wanted
                    && let Some(index) = &source.index
                {
                    Tie { system, ..Tie::new(name, index) }.add_to(place, draft);
                }
            }
        }
        if self.environments.keys().any(|name| name != "default") {
            draft.note(place, "only the default environment is taken");
        }
    }

    pub fn add_to(&self, place: SourceLine, draft: &mut Draft) {
        self.add_settings(place, draft);
        let channels = self.features().into_iter().flat_map(|feature| &feature.channels);
        let mut channels = Vec::from_iter(channels.map(|channel| match channel {
            TextOr::Text(channel) => (0, channel),
            TextOr::Table(ChannelTable { channel, priority }) => (*priority, channel),
        }));
        channels.sort_by_key(|(priority, _)| Reverse(*priority));
        for (_, channel) in channels {
            if let Some(channel) = draft.address(place, channel) {
                draft.channels.insert(conda_locks::channel_name(&channel));
            }
        }
        for feature in self.features() {
            for TextOr::Text(platform) | TextOr::Table(PlatformTable { platform }) in
                &feature.platforms
            {
                draft.hints.systems.extend(system_of(platform));
            }
            if let Some(cuda) = feature.system_requirements.get("cuda") {
                draft.call_for(place, cuda.to_string().trim_matches(['"', '\'']));
            }
            for (system, name, wanted) in feature.by_system(|table| &table.dependencies) {
                match conda_spec(name, wanted) {
                    Some(spec) => conda_file::add_spec(place, &spec, system, draft),
                    None => draft.refuse(
                        place,
                        format!("{name} is built by pixi; build it into a channel, and name that"),
                    ),
                }
            }
            for (system, name, wanted) in feature.by_system(|table| &table.pypi_dependencies) {
                requirements::add_requirement(place, &requirement(name, wanted), system, draft);
            }
        }
        if self.tables().iter().any(|(_, table)| !table.constraints.is_empty()) {
            draft.note(
                place,
                "[constraints] is left out; run `pixi lock`, and start from pixi.lock",
            );
        }
    }
}

/// `None` for a package that is built from source.
fn conda_spec(name: &str, wanted: &TextOr<CondaTable>) -> Option<String> {
    let spec = match wanted {
        TextOr::Text(version) => format!("{name} {version}"),
        TextOr::Table(CondaTable { path: Some(_), .. }) => return None,
        TextOr::Table(CondaTable { url: Some(url), .. }) => url.clone(),
        TextOr::Table(CondaTable { version, build, channel, .. }) => {
            let channel = channel.as_ref().map_or(String::new(), |channel| format!("{channel}::"));
            let version = version.as_deref().unwrap_or("*").replace(' ', "");
            format!("{channel}{name} {version} {}", build.as_deref().unwrap_or_default())
        }
    };
    Some(spec.trim_end().trim_end_matches(" *").to_owned())
}

fn requirement(name: &str, wanted: &TextOr<PypiTable>) -> String {
    let versions = |text: &str| if text == "*" { String::new() } else { text.to_owned() };
    match wanted {
        TextOr::Text(version) => format!("{name}{}", versions(version)),
        TextOr::Table(PypiTable { version, extras, source }) => {
            let extras =
                if extras.is_empty() { String::new() } else { format!("[{}]", extras.join(",")) };
            let rest = source
                .place()
                .map_or(versions(version.as_deref().unwrap_or("*")), |place| format!(" @ {place}"));
            format!("{name}{extras}{rest}")
        }
    }
}

pub fn read_manifest(path: &Path, draft: &mut Draft) -> Result<()> {
    toml_file::read::<Manifest>(path)?.add_to(SourceLine(path, 0), draft);
    Ok(())
}
