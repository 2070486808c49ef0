//! Whether the app's Python finds what it imports, judged from the files alone.

mod imports;
mod modules;
mod parse;
mod requirements;

use std::collections::BTreeMap;

use anyhow::Result;
use boincpack_environment::recipe::FILE_NAME as RECIPE;
use boincpack_environment::{Builder, Python};
use boincpack_pack::Os;
use serde::{Deserialize, Serialize};

use crate::shipped::{folder_of, name_of};
use crate::{Finding, Kind, Subject};
pub use imports::Scripts;

/// Which Python a cell has, and where it looks for modules.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImportPath {
    /// The 9 of 3.9.
    pub minor: u32,
    pub folders: Vec<String>,
}

impl ImportPath {
    pub fn of(subject: &Subject) -> Result<Option<Self>> {
        let Some(python) = &subject.environment.python else {
            return Ok(None);
        };
        let stdlib = format!("$ENV/{}", python.stdlib);
        let extensions = match python.os {
            Os::Linux => format!("{stdlib}/lib-dynload"),
            Os::Windows => "$ENV/DLLs".to_owned(),
        };
        let mut folders = subject.folders_in("PYTHONPATH");
        folders.extend([stdlib, extensions, format!("$ENV/{}", python.site_packages())]);
        folders
            .extend(added_folders(subject, python)?.into_iter().filter_map(|added| added.inside));
        Ok(Some(Self { minor: python.minor, folders }))
    }
}

/// A line of a `.pth` or `.egg-link` file.
struct AddedFolder<'a> {
    file: &'a str,
    line: String,
    /// Where it leads, unless that is outside the install.
    inside: Option<String>,
}

fn added_folders<'a>(subject: &'a Subject, python: &Python) -> Result<Vec<AddedFolder<'a>>> {
    let site_packages = format!("$ENV/{}", python.site_packages());
    let mut added = Vec::new();
    for file in subject.shipped.files().filter(|file| folder_of(file.path) == site_packages) {
        if !file.path.ends_with(".pth") && !file.path.ends_with(".egg-link") {
            continue;
        }
        for line in file.text()?.lines().map(str::trim_end) {
            if line.is_empty() || ["#", "import ", "import\t"].iter().any(|s| line.starts_with(s)) {
                continue;
            }
            let path = line.replace('\\', "/");
            let is_absolute = path.starts_with(['/', '$']) || path.get(1..2) == Some(":");
            let path = if is_absolute { path } else { format!("{site_packages}/{path}") };
            let inside = subject.shipped.real_path(&path);
            added.push(AddedFolder { file: file.path, line: line.to_owned(), inside });
        }
    }
    Ok(added)
}

fn outside_paths(subject: &Subject, python: &Python) -> Result<Vec<Finding>> {
    const FIX: &str = "install that package without -e, or ship its code under [app] files";
    let outside =
        added_folders(subject, python)?.into_iter().filter(|added| added.inside.is_none());
    let lines = outside.map(|AddedFolder { file, line, .. }| {
        Kind::OutsidePath.error(file, format!("it leads to {line}, which hosts do not have"), FIX)
    });
    let finders = subject
        .shipped
        .paths()
        .filter(|path| name_of(path).starts_with("__editable__") && path.ends_with("_finder.py"));
    let cause = "it is an editable install, whose code stays on the builder";
    Ok(lines.chain(finders.map(|path| Kind::OutsidePath.error(path, cause, FIX))).collect())
}

pub(crate) fn check(builder: Builder, subject: &Subject) -> Result<Vec<Finding>> {
    let listed = &subject.recipe.check.imports;
    let (Some(python), Some(path)) = (&subject.environment.python, ImportPath::of(subject)?) else {
        let cause =
            |module| format!("[check] imports lists `{module}`, and the environment lacks Python");
        let refuse = |module| Kind::MissingImport.error(RECIPE, cause(module), "add it to [env]");
        return Ok(listed.iter().map(refuse).collect());
    };
    let mut sources = BTreeMap::new();
    for file in subject.shipped.files().filter(|file| file.path.starts_with("$APP/")) {
        if file.path.ends_with(".py") {
            sources.insert(file.path.to_owned(), file.input.content.to_vec()?);
        }
    }
    for (name, sample) in subject.recipe.samples().filter(|(name, _)| name.ends_with(".py")) {
        sources.insert(format!("$SLOT/{name}"), std::fs::read(sample)?);
    }
    let shipped = subject.shipped.paths().map(str::to_owned).collect();
    let scripts =
        Scripts { path: &path, os: python.os, job: subject.job, shipped, sources, listed };
    let mut findings = scripts.check(builder, subject.environment.builder_python.as_deref())?;
    findings.extend(outside_paths(subject, python)?);
    findings.extend(requirements::check(subject, python)?);
    Ok(findings)
}
