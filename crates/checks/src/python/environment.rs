//! Checking an assembled platform's Python and the app's scripts together.

use std::collections::BTreeMap;

use anyhow::Result;
use boincpack_analysis::{AddedFolder, Subject, added_folders};
use boincpack_cache::Builder;
use boincpack_model::{Finding, FindingKind, ImportPath};
use boincpack_pack::Root;
use boincpack_packages::Python;
use boincpack_recipe::RECIPE_FILE;

use super::requirements;
use crate::python::Scripts;

fn outside_paths(subject: &Subject, python: &Python) -> Result<Vec<Finding>> {
    const FIX: &str = "install that package without -e, or ship its code under [app] files";
    let outside =
        added_folders(subject, python)?.into_iter().filter(|added| added.destination.is_none());
    let lines = outside.map(|AddedFolder { file, line, .. }| {
        FindingKind::OutsidePath.error(
            file,
            format!("it leads to {line}, which hosts do not have"),
            FIX,
        )
    });
    let finders = subject.host.paths().filter(|path| {
        path.name().starts_with("__editable__") && path.inside.ends_with("_finder.py")
    });
    let cause = "it is an editable install, whose code stays on the builder";
    Ok(lines.chain(finders.map(|path| FindingKind::OutsidePath.error(path, cause, FIX))).collect())
}

pub fn check(
    builder: Builder,
    subject: &Subject,
    path: Option<&ImportPath>,
) -> Result<Vec<Finding>> {
    let listed = &subject.recipe.check.imports;
    let (Some(python), Some(path)) = (&subject.environment.python, path) else {
        let cause =
            |module| format!("[check] imports lists `{module}`, and the environment lacks Python");
        let refuse = |module| {
            FindingKind::MissingImport.error(RECIPE_FILE, cause(module), "add it to [env]")
        };
        return Ok(listed.iter().map(refuse).collect());
    };
    let mut sources = BTreeMap::new();
    for file in subject.host.files().filter(|file| file.path.root == Root::App) {
        if file.path.inside.ends_with(".py") {
            sources.insert(file.path.to_owned(), file.data.content.to_vec()?);
        }
    }
    for (name, sample) in subject.recipe.samples().filter(|(name, _)| name.ends_with(".py")) {
        sources.insert(Root::Slot.join(name), std::fs::read(sample)?);
    }
    let shipped = subject.host.paths().cloned().collect();
    let scripts =
        Scripts { path, os: subject.platform.os, job: subject.job, shipped, sources, listed };
    let mut findings = scripts.check(builder, subject.environment.builder_python.as_deref())?;
    findings.extend(outside_paths(subject, python)?);
    findings.extend(requirements::check(subject, python)?);
    Ok(findings)
}
