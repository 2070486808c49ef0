//! Following imports from each task's script through the app's own modules.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::Result;
use boincpack_cache::Builder;
use boincpack_model::{Finding, FindingKind, ImportPath};
use boincpack_pack::{HostPath, Job, Root};
use boincpack_recipe::RECIPE_FILE;
use boincpack_target::Os;

use super::modules::{Module, Modules};
use super::parse::{self, Import, ParsedScript};

/// Python scripts, and the files among which their imports are looked for.
pub struct Scripts<'a> {
    /// Where their Python looks for modules.
    pub path: &'a ImportPath,
    /// The kind of machine that they run on.
    pub os: Os,
    /// The tasks that start them.
    pub job: &'a Job,
    /// Every file that a host installs.
    pub shipped: BTreeSet<HostPath>,
    /// The scripts to read.
    pub sources: BTreeMap<HostPath, Vec<u8>>,
    /// More modules that must exist.
    pub listed: &'a [String],
}

/// Where a script's imports are looked for before Python's own folders.
#[derive(Clone, Copy)]
enum First<'a> {
    Folder(&'a HostPath),
    /// It is not known how the script is started.
    AnyOwnFolder,
}

struct ImportWalk<'a> {
    modules: Modules,
    parsed: BTreeMap<&'a HostPath, ParsedScript>,
    /// Python's own, after the script's folder.
    folders: Vec<HostPath>,
    /// The folders around the scripts, by the names that they hold. An app may have thousands.
    own_folders: HashMap<String, BTreeSet<HostPath>>,
    /// Where such a script adds is known only when it runs, so any of the app's folders may be.
    has_script_that_edits_path: bool,
    visited: BTreeSet<HostPath>,
    /// Whether a task is known to run what is being read.
    is_run_by_a_task: bool,
    findings: Vec<Finding>,
}

impl Scripts<'_> {
    /// `pinned` is the lock's builder-side Python, where there is one.
    pub fn check(self, builder: Builder, pinned: Option<&Path>) -> Result<Vec<Finding>> {
        let Self { path, os, job, shipped: mut paths, sources, listed } = self;
        paths.extend(job.inputs.iter().map(|input| Root::Slot.of_tree_path(input)));
        let modules = Modules::new(paths, path.minor, os);
        let parsed = parse::read_scripts(builder, path.minor, pinned, &sources)?;
        let ancestors = |path: &HostPath| std::iter::successors(path.parent(), HostPath::parent);
        let mut walk = ImportWalk {
            own_folders: modules.holders(&sources.keys().flat_map(ancestors).collect()),
            has_script_that_edits_path: parsed.values().any(|script| script.edits_path),
            modules,
            parsed,
            folders: path.folders.iter().filter_map(|folder| HostPath::parse(folder)).collect(),
            visited: BTreeSet::new(),
            is_run_by_a_task: true,
            findings: Vec::new(),
        };
        for task in &job.tasks {
            walk.start(&task.run);
        }
        for module in listed {
            walk.import(
                None,
                &Import { module: module.clone(), ..Import::default() },
                First::AnyOwnFolder,
            );
        }
        // The rest may be for another system, or be imported in a `try`.
        walk.is_run_by_a_task = walk.visited.is_empty();
        for path in sources.keys() {
            walk.visit(path, First::AnyOwnFolder, true);
        }
        Ok(walk.findings)
    }
}

impl ImportWalk<'_> {
    fn start(&mut self, run: &[String]) {
        let is_python =
            HostPath::parse(&run[0]).is_some_and(|program| program.name().starts_with("python"));
        let mut words = run.iter().skip(usize::from(is_python));
        match words.find(|word| ["-m", "-c"].contains(&word.as_str()) || word.ends_with(".py")) {
            Some(flag) if flag == "-m" && is_python => {
                let module = words.next().cloned().unwrap_or_default();
                let import = Import { module, names: vec!["__main__".into()], ..Import::default() };
                self.import(None, &import, First::Folder(&Root::Slot.join("")));
            }
            Some(script) if script.starts_with('$') => {
                if let Some(script) = HostPath::parse(script) {
                    self.visit(&script, First::Folder(&script.folder()), true);
                }
            }
            Some(script) => {
                self.visit(&Root::Slot.join(script), First::Folder(&Root::Slot.join("")), true)
            }
            None => {}
        }
    }

    fn visit(&mut self, file: &HostPath, first: First, is_main: bool) {
        let Some(script) = self.parsed.get(file).filter(|_| self.visited.insert(file.to_owned()))
        else {
            return;
        };
        if let Some((line, message)) = &script.error {
            let cause =
                format!("it does not compile with Python 3.{}: {message}", self.modules.minor);
            let finding =
                FindingKind::Syntax.error(file, cause, "mend it, or use a Python that takes it");
            self.findings.push(Finding { line: *line, ..finding });
        }
        for import in script.imports.clone() {
            if is_main || !import.only_as_main {
                self.import(Some(file), &import, first);
            }
        }
    }

    /// `file` is the script that imports, or `None` for the recipe.
    fn import(&mut self, file: Option<&HostPath>, import: &Import, first: First) {
        let mut folders = match import.level {
            0 => Vec::new(),
            // Each dot goes up one folder from the file.
            dots => {
                Vec::from_iter(std::iter::successors(file.cloned(), HostPath::parent).nth(dots))
            }
        };
        let mut may_be_made_by_parent = false;
        for (depth, part) in import.module.split_terminator('.').enumerate() {
            let is_top = depth == 0 && import.level == 0;
            let found =
                if is_top { self.find_top(part, first) } else { self.modules.find(part, &folders) };
            let Some(module) = found else {
                // A plain module, such as `os`, makes up its submodules as it runs.
                let is_made_up = depth > 0 && folders.is_empty();
                let is_built_in = is_top && self.modules.is_built_in(part);
                if !is_made_up && !is_built_in {
                    self.report(file, import, is_top.then_some(part), !may_be_made_by_parent);
                }
                return;
            };
            if let Some(path) = &module.file {
                self.visit(path, first, false);
            }
            // A package's code may do so too, though few do.
            may_be_made_by_parent = module.file.is_some_and(|path| path.root == Root::Env);
            folders = module.folders;
        }
        for name in &import.names {
            if let Some(path) = self.modules.find(name, &folders).and_then(|module| module.file) {
                self.visit(&path, first, name == "__main__");
            }
        }
    }

    fn find_top(&self, name: &str, first: First) -> Option<Module> {
        let own = |is_searched: bool| {
            self.own_folders.get(name).filter(|_| is_searched).into_iter().flatten()
        };
        let folder = if let First::Folder(folder) = first { Some(folder) } else { None };
        let before = folder.into_iter().chain(own(folder.is_none()));
        self.modules
            .find(name, before.chain(&self.folders).chain(own(self.has_script_that_edits_path)))
    }

    fn report(
        &mut self,
        file: Option<&HostPath>,
        import: &Import,
        top: Option<&str>,
        is_surely_missing: bool,
    ) {
        let module = format!("{}{}", ".".repeat(import.level), import.module);
        let finding = FindingKind::MissingImport.error(
            file.map_or(RECIPE_FILE.to_owned(), HostPath::to_string),
            format!("it needs the module `{module}`, which the environment lacks"),
            top.map_or(
                "check its spelling, its package's version and `exclude`".to_owned(),
                |top| self.modules.advice(top),
            ),
        );
        self.findings.push(Finding {
            line: import.line,
            ..finding.fatal_if(self.is_run_by_a_task && is_surely_missing)
        });
    }
}
