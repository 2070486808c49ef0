//! From a recipe and its lock to the trees that a host installs.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use boincpack_cache::Builder;
use boincpack_model::{Excluded, Owner, Source};
use boincpack_pack::{Root, TreePath};
use boincpack_packages::folder::{self, LinkHandling};
use boincpack_packages::{Base, Merger, Package, Python, Sources, leave_out_foreign_bytecode};
use boincpack_recipe::{Env, Lock, Platform, Recipe};
use boincpack_tree::{Tree, Trees};
use boincpack_wheels::WheelResolver;

use crate::bytecode::BytecodeCompiler;
use crate::data::{self, DataPlaces};
use crate::{
    activation, commands, cpu_count, opencl_device, pip_settings, run_time_compilers, toolkit_links,
};

/// One platform's files, and what was learnt in putting them together.
pub struct Environment {
    /// The packages' files, the recipe's own, and its data.
    pub trees: Trees,
    /// Where a task finds that data.
    pub data: DataPlaces,
    /// The Python among them, if there is one.
    pub python: Option<Python>,
    /// What the packages and the recipe set. Values may hold `$ENV`, `$APP` and `$SLOT`.
    pub variables: BTreeMap<String, String>,
    /// What each rule left out.
    pub excluded: BTreeMap<String, Excluded>,
    /// The paths in the environment that were left out, in lower case.
    pub excluded_paths: HashSet<String>,
    /// The lock's Python of the same minor version, which runs on the builder.
    pub builder_python: Option<PathBuf>,
    /// Links that were left out because no package has what they lead to, with their targets.
    pub dangling_links: Vec<(TreePath, String)>,
    /// Activation scripts, and the variable in each that only a shell could set.
    pub unset_variables: Vec<(String, String)>,
}

/// Fetches the locked packages and merges them, with the app's files beside them.
pub fn assemble(
    builder: Builder,
    recipe: &Recipe,
    platform: &Platform,
    lock: &Lock,
) -> Result<Environment> {
    let sources = Sources::new(builder, recipe, platform)?;
    let section =
        lock.platform.get(&platform.name).context("the lock lacks this platform; lock again")?;
    let (mut trees, data) = data::assemble(builder, recipe, lock, platform.os)?;
    let Base { mut packages, python, .. } = sources.base(&section.conda)?;
    if !section.pypi.is_empty() {
        let resolver = WheelResolver::of(&sources, python.as_ref(), section, lock)?;
        packages.extend(boincpack_wheels::packages(&resolver, &section.pypi)?);
    }
    let mut variables = BTreeMap::new();
    if let Some(python) = &python {
        commands::write_all(builder, python, &mut packages)?;
        match pip_settings::package(python, &packages)? {
            Some(settings) => packages.push(settings),
            None => drop(variables.insert("PIP_USER".to_owned(), "1".to_owned())),
        }
        packages.extend(cpu_count::package(python)?);
        if platform.opencl.is_some() {
            packages.push(opencl_device::package(python)?);
        }
    }
    builder.reporter.step(&format!("Assembling {}", platform.name), 0);
    for package in &mut packages {
        leave_out_foreign_bytecode(&mut package.files);
    }
    let mut merger = Merger::new(&sources.env, platform.os)?;
    merger.exclusions.needed_by_compilers =
        run_time_compilers::needed_files(&packages, &merger.exclusions, platform.os)?;
    let mut tree = merger.merge(packages)?;
    if let Some(python) = &python {
        run_time_compilers::mark_as_conda(&mut tree)?;
        if platform.os.has_links() && toolkit_links::are_wanted(&sources.env) {
            toolkit_links::add(&mut tree, python)?;
        }
    }
    let mut excluded = merger.exclusions.tally;
    let mut app = app_tree(builder, recipe, platform, &mut excluded)?;
    let mut builder_python = None;

    if let (Some(python), Some(tool)) = (&python, &section.bytecode) {
        let tool = boincpack_tools::install_locked(builder, &sources.channels, lock, tool)?;
        let compiler = BytecodeCompiler { builder, python, tool: &tool };
        compiler
            .add_to(&mut tree, &[format!("{}/", python.stdlib), python.site_packages() + "/"])?;
        compiler.add_to(&mut app, &[String::new()])?;
        builder_python = Some(tool.program("python"));
    }

    let activation::Activation { variables: activated, not_honoured } =
        activation::read(&tree, platform.os)?;
    variables.extend(run_time_compilers::variables(&tree));
    variables.extend(activated);
    variables.extend(
        sources.env.variables.iter().map(|(name, value)| (name.to_string(), value.clone())),
    );
    trees.extend([(Root::Env, tree), (Root::App, app)]);
    Ok(Environment {
        trees,
        data,
        python,
        variables,
        excluded,
        excluded_paths: merger.excluded.iter().map(|path| path.to_lowercase()).collect(),
        builder_python,
        dangling_links: merger.dangling_links,
        unset_variables: not_honoured,
    })
}

/// Adds what it leaves out to `excluded`.
fn app_tree(
    builder: Builder,
    recipe: &Recipe,
    platform: &Platform,
    excluded: &mut BTreeMap<String, Excluded>,
) -> Result<Tree> {
    let mut package =
        Package::new(Owner::new(Source::Files, "the app's files", ""), BTreeMap::new());
    for start in recipe.files_for(platform) {
        ensure!(start.exists(), "[app] files lists {}, which does not exist", start.display());
        package.files.extend(folder::read(
            builder.cache,
            &recipe.folder,
            &start,
            LinkHandling::Follow,
        )?);
    }
    leave_out_foreign_bytecode(&mut package.files);
    folder::mark_programs(&mut package.files)?;
    let everything = Env { default_excludes: Some(false), ..Env::default() };
    let mut merger = Merger::new(&everything, platform.os)?;
    merger.exclusions.tally = std::mem::take(excluded);
    let tree = merger.merge(vec![package])?;
    *excluded = merger.exclusions.tally;
    Ok(tree)
}
