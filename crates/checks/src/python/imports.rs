//! Following imports from each task's script through the app's own modules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use boincpack_environment::Builder;
use boincpack_environment::recipe::FILE_NAME as RECIPE;
use boincpack_pack::{Job, Os};

use super::ImportPath;
use super::modules::Modules;
use super::parse::{self, Import, Parsed};
use crate::shipped::{folder_of, name_of};
use crate::{Finding, Kind};

/// Paths start with `$ENV/`, `$APP/` or `$SLOT/`.
pub struct Scripts<'a> {
    pub path: &'a ImportPath,
    pub os: Os,
    pub job: &'a Job,
    /// Every file in the cell.
    pub shipped: BTreeSet<String>,
    /// The scripts to read.
    pub sources: BTreeMap<String, Vec<u8>>,
    /// More modules that must exist.
    pub listed: &'a [String],
}

struct Walk<'a> {
    modules: Modules,
    parsed: BTreeMap<&'a str, Parsed>,
    /// Python's own, after the script's folder.
    folders: Vec<String>,
    visited: BTreeSet<String>,
    /// Whether a task is known to run what is being read.
    is_certain: bool,
    findings: Vec<Finding>,
}

impl Scripts<'_> {
    /// `pinned` is the lock's builder-side Python, where there is one.
    pub fn check(self, builder: Builder, pinned: Option<&Path>) -> Result<Vec<Finding>> {
        let Self { path, os, job, shipped: mut paths, sources, listed } = self;
        paths.extend(job.inputs.iter().map(|input| format!("$SLOT/{input}")));
        let mut walk = Walk {
            modules: Modules { paths, minor: path.minor, os },
            parsed: parse::all(builder, (path.minor, pinned), &sources)?,
            folders: path.folders.clone(),
            visited: BTreeSet::new(),
            is_certain: true,
            findings: Vec::new(),
        };
        let own_folders: BTreeSet<&str> =
            walk.parsed.keys().flat_map(|path| ancestors(path)).collect();
        let own_folders: Vec<String> = own_folders.into_iter().map(str::to_owned).collect();
        // Where such a script adds is known only when it runs, so any of the app's folders may be.
        if walk.parsed.values().any(|script| script.edits_path) {
            walk.folders.extend(own_folders.iter().cloned());
        }
        for task in &job.tasks {
            walk.start(&task.run);
        }
        for module in listed {
            walk.import(
                RECIPE,
                &Import { module: module.clone(), ..Import::default() },
                &own_folders,
            );
        }
        // The rest may be for another system, or be imported in a `try`.
        walk.is_certain = walk.visited.is_empty();
        for path in sources.keys() {
            walk.visit(path, &own_folders, true);
        }
        Ok(walk.findings)
    }
}

fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(end, _)| &path[..end])
}

impl Walk<'_> {
    fn start(&mut self, run: &[String]) {
        let is_python = name_of(&run[0]).starts_with("python");
        let mut words = run.iter().skip(usize::from(is_python));
        match words.find(|word| ["-m", "-c"].contains(&word.as_str()) || word.ends_with(".py")) {
            Some(flag) if flag == "-m" && is_python => {
                let module = words.next().cloned().unwrap_or_default();
                let import = Import { module, names: vec!["__main__".into()], ..Import::default() };
                self.import(RECIPE, &import, &["$SLOT".to_owned()]);
            }
            Some(script) if script.starts_with('$') => {
                self.visit(script, &[folder_of(script).to_owned()], true);
            }
            Some(script) => self.visit(&format!("$SLOT/{script}"), &["$SLOT".to_owned()], true),
            None => {}
        }
    }

    /// `first` holds the folders that come before Python's own.
    fn visit(&mut self, file: &str, first: &[String], is_main: bool) {
        let Some(script) = self.parsed.get(file).filter(|_| self.visited.insert(file.to_owned()))
        else {
            return;
        };
        if let Some((line, message)) = &script.error {
            let cause =
                format!("it does not compile with Python 3.{}: {message}", self.modules.minor);
            let finding = Kind::Syntax.error(file, cause, "mend it, or use a Python that takes it");
            self.findings.push(Finding { line: *line, ..finding });
        }
        for import in script.imports.clone() {
            if is_main || !import.only_as_main {
                self.import(file, &import, first);
            }
        }
    }

    fn import(&mut self, file: &str, import: &Import, first: &[String]) {
        let mut folders = match import.level {
            0 => [first, &self.folders].concat(),
            level => vec![(0..level).fold(file, |path, _| folder_of(path)).to_owned()],
        };
        let mut is_parent_open = false;
        for (depth, part) in import.module.split_terminator('.').enumerate() {
            let is_top = depth + import.level == 0;
            let Some(module) = self.modules.find(part, &folders) else {
                // A plain module, such as `os`, makes up its submodules as it runs.
                if !(folders.is_empty() || is_top && self.modules.is_built_in(part)) {
                    self.report(file, import, is_top.then_some(part), !is_parent_open);
                }
                return;
            };
            if let Some(path) = &module.file {
                self.visit(path, first, false);
            }
            // A package's code may do so too, though few do.
            is_parent_open = module.file.is_some_and(|path| path.starts_with("$ENV/"));
            folders = module.folders;
        }
        for name in &import.names {
            if let Some(path) = self.modules.find(name, &folders).and_then(|module| module.file) {
                self.visit(&path, first, name == "__main__");
            }
        }
    }

    fn report(&mut self, file: &str, import: &Import, top: Option<&str>, is_sure: bool) {
        let module = format!("{}{}", ".".repeat(import.level), import.module);
        let finding = Kind::MissingImport.error(
            file,
            format!("it needs the module `{module}`, which the environment lacks"),
            top.map_or(
                "check its spelling, its package's version and `exclude`".to_owned(),
                |top| self.modules.advice(top),
            ),
        );
        self.findings
            .push(Finding { line: import.line, ..finding.fatal_if(self.is_certain && is_sure) });
    }
}
