//! The locks of Python's own tools: `uv.lock` and `pylock.toml`.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use boincpack_cache::{Builder, Cache};
use boincpack_environment::export_project_lock;
use boincpack_recipe::toml_file::{self, read_toml_text};
use boincpack_support::progress::Reporter;
use serde::Deserialize;

use crate::draft::{Draft, SourceLine};
use crate::pyproject::{PyProject, add_package_page};
use crate::requirements;

/// What we read of either kind.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct PythonLock {
    requires_python: Option<String>,
    #[serde(default)]
    default_groups: Vec<String>,
    #[serde(default, alias = "package")]
    packages: Vec<LockedPackage>,
}

#[derive(Deserialize)]
struct LockedPackage {
    name: String,
    version: Option<String>,
    marker: Option<String>,
    index: Option<String>,
    /// uv's: an index's URL, or a folder of wheels.
    #[serde(default)]
    source: BTreeMap<String, String>,
    vcs: Option<LockedPlace>,
    directory: Option<LockedPlace>,
    archive: Option<LockedPlace>,
    sdist: Option<LockedPlace>,
    #[serde(default)]
    wheels: Vec<LockedPlace>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct LockedPlace {
    url: Option<String>,
    path: Option<String>,
    commit_id: Option<String>,
    subdirectory: Option<String>,
    #[serde(default)]
    hashes: BTreeMap<String, String>,
}

impl LockedPlace {
    fn address(&self) -> &str {
        self.url.as_deref().or(self.path.as_deref()).unwrap_or_default()
    }

    /// What follows the `@` of a requirement.
    fn as_requirement(&self) -> String {
        let place = match &self.commit_id {
            Some(commit) => format!("git+{}@{commit}", self.address()),
            None => self.address().to_owned(),
        };
        let within = self.subdirectory.iter().map(|folder| format!("subdirectory={folder}"));
        let options = Vec::from_iter(
            within.chain(self.hashes.get("sha256").map(|hash| format!("sha256={hash}"))),
        );
        if options.is_empty() { place } else { format!("{place}#{}", options.join("&")) }
    }
}

impl PythonLock {
    /// Tells the draft which Python suits the packages that it now has, and which of them need building.
    fn add_needs(&self, place: SourceLine, draft: &mut Draft) {
        self.requires_python
            .iter()
            .for_each(|range| requirements::allow_python(place, range, draft));
        for package in &self.packages {
            let pin =
                format!("{}=={}", package.name, package.version.as_deref().unwrap_or_default());
            if !draft
                .packages_for(None)
                .pypi
                .iter()
                .any(|line| line.split([' ', ';']).next() == Some(&pin))
            {
                continue;
            }
            package
                .wheels
                .iter()
                .for_each(|wheel| draft.python.note_wheel(&package.name, wheel.address()));
            if let Some(folder) =
                package.source.get("registry").filter(|place| !place.contains("://"))
            {
                requirements::add_links(place, folder, draft);
            }
            if package.sdist.is_some() && package.wheels.is_empty() {
                requirements::add_built(place, &package.name, None, draft);
            }
        }
    }
}

/// uv itself works out which of the lock's packages each host needs.
pub fn read_uv_lock(path: &Path, draft: &mut Draft, reporter: &dyn Reporter) -> Result<()> {
    let (place, beside) = (SourceLine(path, 0), path.with_file_name("pyproject.toml"));
    let lock: PythonLock = toml_file::read(path)?;
    ensure!(
        beside.is_file(),
        "{} is read with its project's pyproject.toml; put that beside it",
        path.display()
    );
    toml_file::read::<PyProject>(&beside)?.add_settings(SourceLine(&beside, 0), draft);
    // A copy, so that neither an encoding nor a project in a folder above comes into it.
    let cache = Cache::open_default()?;
    let (builder, copy) = (Builder { cache: &cache, reporter }, cache.scratch()?);
    for (name, original) in [("uv.lock", path), ("pyproject.toml", &beside)] {
        fs_err::write(copy.path().join(name), read_toml_text(original)?)?;
    }
    let exported = export_project_lock(builder, copy.path());
    let exported = exported
        .with_context(|| format!("uv cannot read {}; run `uv lock` there", path.display()))?;
    for line in exported.lines().filter(|line| !line.starts_with('#')) {
        requirements::add_requirement(place, line.trim_start_matches("-e "), None, draft);
    }
    lock.add_needs(place, draft);
    // The lock's own versions are to stand, whatever an override allows.
    let pins = draft.packages_for(None).pypi.clone();
    for line in &mut draft.overrides {
        let name =
            line.parse::<pep508_rs::Requirement>().map(|wanted| format!("{}==", wanted.name));
        let locked = Vec::from_iter(
            pins.iter().filter(|pin| name.as_ref().is_ok_and(|name| pin.starts_with(name))),
        );
        if let [only] = locked[..] {
            line.clone_from(only);
        }
    }
    draft.note(place, "the recipe has its versions, without its extras and dependency groups. If it takes any from an index that pyproject.toml does not name, list that under [env] indexes");
    Ok(())
}

pub fn read_pylock(path: &Path, draft: &mut Draft) -> Result<()> {
    let (lock, place): (PythonLock, _) = (toml_file::read(path)?, SourceLine(path, 0));
    for package in &lock.packages {
        let marker = match package
            .marker
            .as_ref()
            .map(|marker| for_default_install(marker, &lock.default_groups))
        {
            Some(Ok(marker)) if marker.is_false() => continue,
            Some(Ok(marker)) => {
                marker.try_to_string().map_or(String::new(), |marker| format!(" ; {marker}"))
            }
            Some(Err(_)) => {
                draft.refuse(
                    place,
                    format!(
                        "the marker of {} cannot be read; export a requirements file instead",
                        package.name
                    ),
                );
                continue;
            }
            None => String::new(),
        };
        let (name, direct) = (
            &package.name,
            package.vcs.as_ref().or(package.directory.as_ref()).or(package.archive.as_ref()),
        );
        let line = match (direct, &package.version) {
            (Some(direct), _) => format!("{name} @ {}", direct.as_requirement()),
            (None, Some(version)) => format!("{name}=={version}"),
            (None, None) => name.clone(),
        };
        // A build such as +cu128 is on no default index.
        if let Some(index) =
            package.index.as_ref().filter(|_| direct.is_none() && line.contains('+'))
        {
            add_package_page(place, index, name, draft);
        }
        requirements::add_requirement(place, &(line + &marker), None, draft);
    }
    lock.add_needs(place, draft);
    draft.note(place, "the recipe has its versions; if some are on an index of your own, list that under [env] indexes");
    Ok(())
}

/// A marker for an install with no extras and these groups, which only such a lock's markers test.
fn for_default_install(marker: &str, groups: &[String]) -> Result<pep508_rs::MarkerTree> {
    boincpack_support::text::check_expression_size(marker).map_err(anyhow::Error::msg)?;
    let mut marker = marker.replace('"', "'");
    for (test, chosen) in [("' in dependency_groups", groups), ("' in extras", &[])] {
        while let Some((before, after)) = marker.split_once(test) {
            let (before, name) = before.rsplit_once('\'').context("a quote is not closed")?;
            // Markers have no word for true or false.
            let joint = if chosen.iter().any(|one| one == name) { "or" } else { "and" };
            marker = format!("{before}(os_name == 'nt' {joint} os_name != 'nt'){after}");
        }
    }
    Ok(marker.parse()?)
}
