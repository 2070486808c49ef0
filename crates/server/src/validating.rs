//! The two scripts of BOINC's `script_validator`. Each gets the paths of results' outputs.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use boincpack_agreement::Judge;
use boincpack_boinc::validation::OutputRules;

use crate::database::Parameter::Text;
use crate::project::Project;

/// The rules of one workunit.
pub struct Rules(pub OutputRules);

impl Rules {
    /// `template` is the workunit's own output template.
    pub fn read(project: &Project, template: &str) -> Result<Self> {
        let xml = fs_err::read(project.root.join(template))?;
        let rules = OutputRules::of_template(&String::from_utf8_lossy(&xml));
        Ok(Self(
            rules.map_err(anyhow::Error::msg).with_context(|| format!("cannot use {template}"))?,
        ))
    }

    /// `paths` are those of so many `results`.
    fn of_uploads(project: &Project, paths: &[PathBuf], results: usize) -> Result<Self> {
        const TEMPLATE: &str =
            "SELECT w.result_template_file FROM result r JOIN workunit w ON w.id = r.workunitid
            WHERE r.name = CONVERT(? USING ascii)";
        // Without it, as when a mount is gone, every output would seem to be missing.
        fs_err::metadata(&project.uploads.folder)?;
        // It is named RESULT_rRANDOM_NUMBER.
        let name = paths[0].file_name().unwrap_or_default().to_string_lossy();
        let result = name.rsplit_once("_r").unwrap_or_default().0;
        let rows = project.query(TEMPLATE, &[Text(result)])?;
        let template =
            rows.first().with_context(|| format!("{name} is no result's output"))?.text(0);
        let rules = Self::read(project, &template)?;
        ensure!(
            paths.len() == results * rules.0.names.len(),
            "the validator has given {} paths for {result}, which do not fit {template}",
            paths.len()
        );
        Ok(rules)
    }

    fn with_judge<T>(&self, ask: impl FnOnce(Judge) -> Result<T>) -> Result<T> {
        ask(Judge {
            rules: &self.0,
            scratch: &std::env::current_dir()?,
            command: &|script| Command::new(script),
        })
    }

    /// Why the result with these outputs is invalid, if it is.
    pub fn check(&self, paths: &[PathBuf]) -> Result<Option<String>> {
        self.with_judge(|judge| {
            for (name, path) in self.0.names.iter().zip(paths) {
                if let Some(invalid) = judge.check(name, if_there(path)?)? {
                    return Ok(Some(invalid.cause));
                }
            }
            Ok(None)
        })
    }

    /// How two results disagree, if they do.
    pub fn compare(&self, a: &[PathBuf], b: &[PathBuf]) -> Result<Option<String>> {
        self.with_judge(|judge| {
            for (name, (a, b)) in self.0.names.iter().zip(a.iter().zip(b)) {
                if let Some(disagreement) = judge.compare(name, [if_there(a)?, if_there(b)?])?.pop()
                {
                    return Ok(Some(disagreement.cause));
                }
            }
            Ok(None)
        })
    }
}

fn if_there(path: &Path) -> Result<Option<&Path>> {
    Ok(fs_err::exists(path)?.then_some(path))
}

pub fn check(project: &Project, arguments: &[String]) -> Result<Option<String>> {
    let paths = Vec::from_iter(arguments.iter().map(PathBuf::from));
    let Some(first) = arguments.first() else { return Ok(None) };
    let objection = Rules::of_uploads(project, &paths, 1)?.check(&paths)?;
    Ok(objection.map(|cause| format!("the result of {first} is invalid: {cause}")))
}

pub fn compare(project: &Project, arguments: &[String]) -> Result<Option<String>> {
    let paths = Vec::from_iter(arguments.iter().map(PathBuf::from));
    let Some(first) = arguments.first() else { return Ok(None) };
    let (a, b) = paths.split_at(paths.len() / 2);
    let objection = Rules::of_uploads(project, &paths, 2)?.compare(a, b)?;
    Ok(objection.map(|cause| format!("the result of {first} disagrees with another: {cause}")))
}
