//! `pixi.lock`, of which we take the default environment.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use boincpack_recipe::toml_file;
use boincpack_support::decoding::{before_hash_signs, is_taken, read_commented_text};
use boincpack_target::Os;
use rattler_lock::{FindLinksUrlOrPath, LockFile, LockedPackage, PypiIndexes, PypiPackageData};
use url::Url;

use crate::conda_locks::{self, LockedConda, system_of};
use crate::draft::{Draft, SourceLine};
use crate::indexes::{Tie, add_index, add_links, replace_default};
use crate::pixi::Manifest;
use crate::pyproject::{self, PyProject};
use crate::requirements;

pub fn read(path: &Path, draft: &mut Draft) -> Result<()> {
    let text = read_commented_text(path, before_hash_signs)?;
    let place = SourceLine(path, 0);
    let lock = LockFile::from_str_with_base_directory(&text, None)
        .map_err(|error| anyhow!("{place}: {error}; run `pixi lock` again"))?;
    let environment = lock
        .default_environment()
        .with_context(|| format!("{place} has no default environment; run `pixi lock` again"))?;
    for channel in environment.channels() {
        if let Some(channel) = draft.address(place, &channel.url) {
            draft.channels.insert(conda_locks::channel_name(&channel));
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
    let own = path.with_file_name("pixi.toml");
    let shared = path.with_file_name("pyproject.toml");
    if is_taken(&own) {
        toml_file::read::<Manifest>(&own)?.add_settings(SourceLine(&own, 0), draft);
    } else if shared.is_file()
        && let Some(manifest) = toml_file::read::<PyProject>(&shared)?.tool.pixi
    {
        manifest.add_settings(SourceLine(&shared, 0), draft);
        pyproject::add_indexes_in(shared.parent().unwrap_or(path), draft);
    } else if let Some(PypiIndexes { indexes, find_links }) = environment.pypi_indexes() {
        // The first is the default one, or takes its place.
        indexes.iter().skip(1).for_each(|index| add_index(place, index.as_str(), draft));
        indexes.first().iter().for_each(|index| replace_default(place, index.as_str(), draft));
        for links in find_links {
            match links {
                FindLinksUrlOrPath::Path(folder) => {
                    add_links(place, &folder.to_string_lossy(), draft)
                }
                FindLinksUrlOrPath::Url(page) => add_links(place, page.as_str(), draft),
            }
        }
    }
    Ok(())
}

fn add_locked_python_package(
    place: SourceLine,
    system: Os,
    package: &PypiPackageData,
    draft: &mut Draft,
) {
    let name = package.name().as_ref();
    let location = package.location();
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
            // Where the lock names no index, its reader fills in the first, which may be wrong.
            if let Some(index) = package.as_wheel().and_then(|wheel| wheel.index_url.as_ref())
                && written.starts_with(&format!("{}/", index.as_str().trim_end_matches('/')))
            {
                Tie { system: Some(system), ..Tie::of_lock(name, index.as_str()) }
                    .add_to(place, draft);
            }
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
