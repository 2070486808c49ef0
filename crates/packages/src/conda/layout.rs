//! Where a conda package's files go, and which of them name their install folder.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use boincpack_model::{Owner, Source};
use boincpack_recipe::CondaPin;
use boincpack_target::Os;
use boincpack_tree::{Files, Item, tree_path};
use rattler_conda_types::package::{FileMode, HasPrefix, PackageFile};
use rayon::prelude::*;
use serde::Deserialize;

use crate::entry_points::EntryPoint;
use crate::package::{Package, read_member, text_relocations};
use crate::python::{Python, checked_site_packages};

/// A line of `info/paths.json`, or of the same list in an installed environment.
#[derive(Deserialize)]
pub struct PathRecord {
    #[serde(rename = "_path")]
    pub path: String,
    pub prefix_placeholder: Option<String>,
    pub file_mode: Option<FileMode>,
}

impl PathRecord {
    /// Records where the file names its install folder. `installed_at` is the prefix that an
    /// earlier install wrote over the placeholder, if there was one.
    pub fn mark(&self, files: &mut Files, os: Os, installed_at: Option<&str>) -> Result<()> {
        let file = files.get_mut(self.path.replace('\\', "/").as_str());
        let (Some(placeholder), Some(Item::File(file))) = (&self.prefix_placeholder, file) else {
            return Ok(());
        };
        // conda writes Windows prefixes with forward slashes, though a build may have used either.
        let forward = placeholder.replace('\\', "/");
        for text in [placeholder, &forward].into_iter().map(String::as_str).chain(installed_at) {
            if file.relocations.is_none() {
                file.relocations = match (self.file_mode, os) {
                    // Windows programs find their files by relative paths, and conda leaves them.
                    (Some(FileMode::Binary), Os::Windows) => None,
                    (Some(FileMode::Binary), Os::Linux) => {
                        let padding = placeholder.len().saturating_sub(text.len());
                        file.content.binary_relocations(text, padding)?
                    }
                    _ => text_relocations(&self.path, file, text)?,
                };
            }
        }
        Ok(())
    }
}

pub fn lay_out(pins: &[CondaPin], archives: Vec<Files>, os: Os) -> Result<Vec<Package>> {
    let open = |(pin, files): (&CondaPin, Files)| {
        let (name, version) = pin.name_and_version();
        let mut package = Package::new(Owner::new(Source::Conda, name, version), files);
        if name == "python" {
            let index = json_member(&package, "info/index.json");
            let index = index.with_context(|| format!("cannot install {}", pin.file))?;
            package.site_packages =
                checked_site_packages(index["python_site_packages_path"].as_str())?;
        }
        Ok(package)
    };
    let packages: Vec<Package> = pins.iter().zip(archives).map(open).collect::<Result<_>>()?;
    let python = Python::find(os, &packages);
    (pins.par_iter().zip(packages))
        .map(|(pin, package)| {
            let laid_out = lay_out_one(package, os, python.as_ref());
            laid_out.with_context(|| format!("cannot install {}", pin.file))
        })
        .collect()
}

fn json_member(package: &Package, path: &str) -> Result<serde_json::Value> {
    let text = read_member(&package.files, path)?.unwrap_or("null".to_owned());
    serde_json::from_str(&text).with_context(|| format!("its {path} is damaged"))
}

fn lay_out_one(mut package: Package, os: Os, python: Option<&Python>) -> Result<Package> {
    for record in path_records(&package.files)? {
        record.mark(&mut package.files, os, None)?;
    }
    let index = json_member(&package, "info/index.json")?;
    let link = json_member(&package, "info/link.json")?;
    package.owner.license = index["license"].as_str().map(str::to_owned);
    keep_licences(&mut package)?;
    package.files.retain(|path, item| {
        let top = path.as_str().split('/').next();
        top != Some("info") && *item != Item::Folder
    });
    if index["noarch"] != "python" {
        return Ok(package);
    }

    let python = python.context("it needs Python; add `python` to [env] conda")?;
    for (path, item) in std::mem::take(&mut package.files) {
        let path = match path.as_str().split_once('/') {
            Some(("site-packages", rest)) => {
                tree_path(format!("{}/{rest}", python.site_packages()))?
            }
            Some(("python-scripts", rest)) => tree_path(format!("{}/{rest}", python.scripts()))?,
            _ => path,
        };
        package.files.insert(path, item);
    }
    for line in link["noarch"]["entry_points"].as_array().into_iter().flatten() {
        package.entry_points.push(EntryPoint::parse(line.as_str().unwrap_or_default())?);
    }
    Ok(package)
}

/// conda installs no licence text, and most licences ask to travel with their software.
fn keep_licences(package: &mut Package) -> Result<()> {
    let mut texts = BTreeMap::new();
    for (path, item) in &package.files {
        let in_info = path.as_str().strip_prefix("info/").unwrap_or_default();
        let name = in_info.strip_prefix("licenses/");
        let name = name.or(in_info.starts_with("LICENSE").then_some(in_info));
        if let (Some(name), Item::File(_), Ok(())) = (name, item, path.check_for_windows()) {
            let place = format!("share/licenses/{}/{name}", package.owner.name);
            texts.insert(place.to_lowercase(), (tree_path(place)?, item.clone()));
        }
    }
    for (place, text) in texts.into_values() {
        package.files.entry(place).or_insert(text);
    }
    Ok(())
}

fn path_records(files: &Files) -> Result<Vec<PathRecord>> {
    #[derive(Deserialize)]
    struct Paths {
        paths: Vec<PathRecord>,
    }
    if let Some(text) = read_member(files, "info/paths.json")? {
        let list: Paths = serde_json::from_str(&text).context("its info/paths.json is damaged")?;
        return Ok(list.paths);
    }
    let older_list =
        HasPrefix::from_str(&read_member(files, "info/has_prefix")?.unwrap_or_default())?;
    let records = older_list.files.into_iter().map(|file| PathRecord {
        path: file.relative_path.to_string_lossy().into_owned(),
        prefix_placeholder: Some(file.prefix.into_owned()),
        file_mode: Some(file.file_mode),
    });
    Ok(records.collect())
}
