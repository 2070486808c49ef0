//! pixi's manifest and lock, of which we take the default environment.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use boincpack_recipe::toml_file;
use boincpack_support::decoding::{before_hash_signs, read_commented_text};
use boincpack_target::Os;
use rattler_lock::{LockFile, LockedPackage, PypiPackageData};
use serde::Deserialize;
use url::Url;

use crate::conda_locks::{self, LockedConda, system_of};
use crate::draft::{Draft, SourceLine, add_once};
use crate::pyproject::{PackageSource, PyProject, add_package_page};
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
    pypi_options: PypiOptions,
    system_requirements: BTreeMap<String, toml::Value>,
    activation: Activation,
    target: BTreeMap<String, Feature>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum TextOr<Table> {
    Text(String),
    Table(Table),
}

#[derive(Deserialize)]
struct ChannelTable {
    channel: String,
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
    },
}

impl Manifest {
    /// The tables of the default environment, each with the system that it is for.
    fn tables(&self) -> Vec<(Option<Os>, &Feature)> {
        let named = match self.environments.get("default") {
            Some(EnvironmentEntry::Features(features) | EnvironmentEntry::Table { features }) => {
                &features[..]
            }
            None => &[],
        };
        let features = [&self.workspace, &self.own]
            .into_iter()
            .chain(named.iter().filter_map(|name| self.feature.get(name)));
        let mut tables = Vec::new();
        for feature in features {
            tables.push((None, feature));
            for (target, table) in &feature.target {
                let system = match target.as_str() {
                    "linux" | "unix" => Some(Os::Linux),
                    "win" => Some(Os::Windows),
                    subdir => system_of(subdir),
                };
                tables.extend(system.map(|system| (Some(system), table)));
            }
        }
        tables
    }

    /// What a lock does not hold: variables, and where Python's packages come from.
    fn add_settings(&self, place: SourceLine, draft: &mut Draft) {
        for (system, table) in self.tables() {
            let options = &table.pypi_options;
            for index in options.extra_index_urls.iter().chain(&options.index_url) {
                requirements::add_index(place, index, draft);
            }
            options
                .find_links
                .iter()
                .flat_map(BTreeMap::values)
                .for_each(|links| requirements::add_links(place, links, draft));
            for (name, wanted) in &table.pypi_dependencies {
                if let TextOr::Table(PypiTable {
                    source: PackageSource { index: Some(index), .. },
                    ..
                }) = wanted
                {
                    add_package_page(place, index, name, draft);
                }
            }
            for (name, value) in &table.activation.env {
                let value = ["${CONDA_PREFIX}", "$CONDA_PREFIX", "%CONDA_PREFIX%"]
                    .iter()
                    .fold(value.clone(), |value, prefix| value.replace(prefix, "$ENV"));
                if system.is_some() || value.replace("$ENV", "").contains(['$', '%']) {
                    draft.note(place, format!("{name} is left out, as it depends on the machine; set it under [env.variables]"));
                } else if draft.takes_variable(place, name) {
                    draft.variables.insert(name.clone(), value);
                }
            }
            for script in &table.activation.scripts {
                draft.note(
                    place,
                    format!("{script} is not run; put what it sets under [env.variables]"),
                );
            }
        }
        if self.environments.keys().any(|name| name != "default") {
            draft.note(place, "only the default environment is taken");
        }
    }

    pub fn add_to(&self, place: SourceLine, draft: &mut Draft) {
        self.add_settings(place, draft);
        for (system, table) in self.tables() {
            for TextOr::Text(channel) | TextOr::Table(ChannelTable { channel }) in &table.channels {
                if let Some(channel) = draft.address(place, channel) {
                    add_once(&mut draft.channels, conda_locks::channel_name(&channel));
                }
            }
            for TextOr::Text(platform) | TextOr::Table(PlatformTable { platform }) in
                &table.platforms
            {
                draft.hints.systems.extend(system_of(platform));
            }
            if let Some(cuda) = table.system_requirements.get("cuda") {
                draft.call_for(place, cuda.to_string().trim_matches(['"', '\'']));
            }
            for (name, wanted) in &table.dependencies {
                match conda_spec(name, wanted) {
                    Some(spec) => conda_file::add_spec(place, &spec, system, draft),
                    None => draft.refuse(
                        place,
                        format!("{name} is built by pixi; build it into a channel, and name that"),
                    ),
                }
            }
            for (name, wanted) in &table.pypi_dependencies {
                requirements::add_requirement(place, &requirement(name, wanted), system, draft);
            }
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

pub fn read_lock(path: &Path, draft: &mut Draft) -> Result<()> {
    let (text, place) = (read_commented_text(path, before_hash_signs)?, SourceLine(path, 0));
    let lock = LockFile::from_str_with_base_directory(&text, None)
        .map_err(|error| anyhow!("{place}: {error}; run `pixi lock` again"))?;
    let environment = lock
        .default_environment()
        .with_context(|| format!("{place} has no default environment; run `pixi lock` again"))?;
    for channel in environment.channels() {
        if let Some(channel) = draft.address(place, &channel.url) {
            add_once(&mut draft.channels, conda_locks::channel_name(&channel));
        }
    }
    for (platform, packages) in environment.packages_by_platform() {
        let subdir = platform.subdir();
        let Some(system) = system_of(subdir.as_str())
            .filter(|system| !draft.packages.contains_key(&Some(*system)))
        else {
            draft.note(place, format!("{} is left out", platform.name().as_str()));
            continue;
        };
        let mut conda = Vec::new();
        for package in packages {
            match package {
                LockedPackage::Conda(package) => {
                    conda.extend(LockedConda::at(place, package.location().as_str(), draft))
                }
                LockedPackage::Pypi(package) => {
                    add_locked_python_package(place, system, package, draft)
                }
            }
        }
        conda_locks::add_all(place, system, conda, draft);
    }
    conda_locks::ensure_any_system(place, draft);
    let (own, shared) = (path.with_file_name("pixi.toml"), path.with_file_name("pyproject.toml"));
    if own.is_file() {
        toml_file::read::<Manifest>(&own)?.add_settings(SourceLine(&own, 0), draft);
    } else if shared.is_file()
        && let Some(manifest) = toml_file::read::<PyProject>(&shared)?.tool.pixi
    {
        manifest.add_settings(SourceLine(&shared, 0), draft);
    }
    Ok(())
}

fn add_locked_python_package(
    place: SourceLine,
    system: Os,
    package: &PypiPackageData,
    draft: &mut Draft,
) {
    let (name, location) = (package.name().as_ref(), package.location());
    let written = location.given().unwrap_or(location.as_str());
    let direct = match (Url::parse(written), package.version()) {
        // As in git+URL?branch=main&subdirectory=lib#COMMIT.
        (Ok(url), _) if url.scheme().starts_with("git+") => {
            let within = url
                .query_pairs()
                .find(|(key, _)| key == "subdirectory")
                .map(|(_, folder)| format!("#subdirectory={folder}"));
            let commit = url.fragment().map(|commit| format!("@{commit}"));
            let repository = written.split(['?', '#']).next().unwrap_or_default();
            format!("{repository}{}{}", commit.unwrap_or_default(), within.unwrap_or_default())
        }
        (Ok(url), Some(version)) if url.scheme().starts_with("http") => {
            return conda_locks::add_indexed(
                place,
                system,
                (name, &version.to_string()),
                written,
                draft,
            );
        }
        _ => written.trim_start_matches("direct+").to_owned(),
    };
    requirements::add_requirement(place, &format!("{name} @ {direct}"), Some(system), draft);
}
