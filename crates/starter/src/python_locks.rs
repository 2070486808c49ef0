//! The locks of Python's own tools: `uv.lock` and `pylock.toml`.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use boincpack_cache::Builder;
use boincpack_model::normalise_name;
use boincpack_recipe::split_marker;
use boincpack_recipe::toml_file::{self, read_toml_text};
use boincpack_support::decoding::is_taken;
use boincpack_wheels::export_project_lock;
use pep508_rs::MarkerTree;
use serde::Deserialize;

use crate::draft::{Draft, SourceLine};
use crate::indexes::{Layout, Tie};
use crate::provenance::LockedFiles;
use crate::pyproject::{self, PyProject, name_and_extras};
use crate::requirements::{self, with_markers};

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

impl LockedPackage {
    /// uv's lock does not say. A folder of wheels holds its files itself, and a page has a file's name.
    fn layout_of(&self, index: &str) -> Layout {
        let mut files = self.wheels.iter().chain(&self.sdist).filter_map(|file| file.path.as_ref());
        match index.ends_with(".html") || files.any(|path| !path.contains('/')) {
            true => Layout::Flat,
            false => Layout::PageForEachPackage,
        }
    }
}

impl PythonLock {
    /// Tells the draft which Python suits the packages that it now has, and which of them need building.
    fn add_needs(&self, place: SourceLine, draft: &mut Draft) {
        self.requires_python
            .iter()
            .for_each(|range| requirements::allow_python(place, range, draft));
        let pins = draft.packages_for(None).pypi.texts().map(|line| split_marker(line));
        let pins = HashMap::<_, _>::from_iter(
            pins.map(|(pin, marker)| (pin.trim().to_owned(), marker.to_owned())),
        );
        for package in &self.packages {
            let pin =
                format!("{}=={}", package.name, package.version.as_deref().unwrap_or_default());
            let Some(marker) = pins.get(&pin) else { continue };
            package
                .wheels
                .iter()
                .for_each(|wheel| draft.python.note_wheel(&package.name, wheel.address()));
            if let Some(index) = package.source.get("registry").or(package.index.as_ref())
                && let Some(marker) = requirements::parse_marker(place, marker, draft)
            {
                let tie = Tie::of_lock(&package.name, index);
                Tie { marker, layout: package.layout_of(index), ..tie }.add_to(place, draft);
            }
            if package.sdist.is_some() && package.wheels.is_empty() {
                requirements::add_built(place, &package.name, None, draft);
            }
        }
    }
}

/// uv itself works out which of the lock's packages each host needs.
pub fn read_uv_lock(path: &Path, draft: &mut Draft, builder: Builder) -> Result<()> {
    let place = SourceLine(path, 0);
    let beside = path.with_file_name("pyproject.toml");
    let lock: PythonLock = toml_file::read(path)?;
    ensure!(
        is_taken(&beside),
        "{} is read with its project's pyproject.toml; put that beside it",
        path.display()
    );
    PyProject::read(&beside)?.add_settings(SourceLine(&beside, 0), draft);
    // A copy, so that neither an encoding nor a project in a folder above comes into it.
    let copy = builder.cache.scratch()?;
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
    hold_overrides_to_pins(draft);
    draft.note(place, "the recipe has its versions, without its extras and dependency groups");
    Ok(())
}

/// A lock's own versions are to stand, whatever an override allows.
pub fn hold_overrides_to_pins(draft: &mut Draft) {
    let mut pins = HashMap::<String, Vec<(String, String)>>::new();
    let listed = draft.packages.get(&None).into_iter().flat_map(|packages| &packages.pypi.0);
    for (line, place) in listed.chain(&draft.constraints.0) {
        let (name, _) = name_and_extras(line);
        if line[name.len()..].starts_with("==") {
            pins.entry(normalise_name(name)).or_default().push((line.clone(), place.clone()));
        }
    }
    for (line, place) in std::mem::take(&mut draft.overrides).0 {
        match pins.get(&normalise_name(name_and_extras(&line).0)) {
            Some(locked) => draft.overrides.0.extend(locked.iter().cloned()),
            None => draft.overrides.add(place, line),
        }
    }
}

pub fn read_pylock(path: &Path, draft: &mut Draft) -> Result<()> {
    let lock: PythonLock = toml_file::read(path)?;
    let place = SourceLine(path, 0);
    pyproject::add_indexes_in(path.parent().unwrap_or(path), draft);
    for package in &lock.packages {
        let written = package.marker.as_deref().unwrap_or_default();
        let Some((marker, text)) = for_default_install(written, &lock.default_groups, place, draft)
        else {
            continue;
        };
        let name = &package.name;
        let direct =
            package.vcs.as_ref().or(package.directory.as_ref()).or(package.archive.as_ref());
        let wanted = match (direct, &package.version) {
            (Some(direct), _) => format!("{name} @ {}", direct.as_requirement()),
            (None, Some(version)) => format!("{name}=={version}"),
            (None, None) => name.clone(),
        };
        let line = with_markers(&wanted, [text.as_str()]);
        requirements::add_requirement(place, &line, None, draft);
        if direct.is_none() && package.index.is_none() {
            let files = package
                .wheels
                .iter()
                .chain(&package.sdist)
                .map(LockedPlace::as_requirement)
                .collect();
            let name = normalise_name(name);
            let lock = path.to_owned();
            draft.locked_files.push(LockedFiles { name, line, system: None, marker, files, lock });
        }
    }
    lock.add_needs(place, draft);
    draft.note(place, "the recipe has its versions, without its extras and dependency groups");
    Ok(())
}

/// A lock's marker as it stands for an install with no extras and these groups, parsed and as
/// text. `None` if no host needs the package then.
pub fn for_default_install(
    marker: &str,
    groups: &[String],
    place: SourceLine,
    draft: &mut Draft,
) -> Option<(MarkerTree, String)> {
    // Markers have no word for true or false.
    let constant = |is_true: bool| {
        format!("(os_name == 'nt' {} os_name != 'nt')", if is_true { "or" } else { "and" })
    };
    let text = marker.replace('"', "'");
    let mut parts = text.split('\'');
    let mut settled = String::new();
    // The parts are the text before a value, and that value, in turn.
    let mut before = parts.next().unwrap_or_default();
    while let Some(value) = parts.next() {
        let after = parts.next().unwrap_or_default();
        let ends = |test| {
            before
                .trim_end()
                .strip_suffix(test)
                .and_then(|rest: &str| rest.trim_end().strip_suffix("extra"))
        };
        let (start, test, rest) = match (ends("=="), ends("!=")) {
            (Some(start), _) => (start, constant(false), after),
            (_, Some(start)) => (start, constant(true), after),
            _ if let Some(rest) = after.strip_prefix(" in extras") => {
                (before, constant(false), rest)
            }
            _ if let Some(rest) = after.strip_prefix(" in dependency_groups") => {
                (before, constant(groups.iter().any(|group| group == value)), rest)
            }
            _ => (before, format!("'{value}'"), after),
        };
        settled.extend([start, &test]);
        before = rest;
    }
    settled += before;
    let tree =
        requirements::parse_marker(place, &settled, draft).filter(|tree| !tree.is_false())?;
    let text = if settled == text { settled } else { tree.try_to_string().unwrap_or_default() };
    Some((tree, text))
}
