//! From a recipe and its lock to the two trees that a host installs.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use boincpack_pack::{Digest, Os, TreePath};

use crate::bytecode::{self, Compiler};
use crate::conda::{self, Channels, activation};
use crate::exclusions::Excluded;
use crate::folder::{self, Links};
use crate::lock::{CondaPin, Lock};
use crate::package::{Owner, Package, Source};
use crate::platform::Platform;
use crate::recipe::{Env, Recipe};
use crate::tree::{Merger, Tree};
use crate::{Builder, Python, adopt, entry_points, tools, wheel};

pub struct Environment {
    pub tree: Tree,
    /// The recipe's own files, which are installed apart.
    pub app: Tree,
    pub python: Option<Python>,
    /// What the packages and the recipe set. Values may hold `$ENV`, `$APP` and `$SLOT`.
    pub variables: BTreeMap<String, String>,
    pub excluded: BTreeMap<String, Excluded>,
    /// The lock's Python of the same minor version, which runs on the builder.
    pub builder_python: Option<PathBuf>,
    /// Links that were left out because no package has what they lead to, with their targets.
    pub dangling_links: Vec<(TreePath, String)>,
    /// Activation scripts, and the variable in each that only a shell could set.
    pub unset_variables: Vec<(String, String)>,
}

/// One platform of one recipe.
pub(crate) struct Target<'a> {
    pub builder: Builder<'a>,
    pub recipe: &'a Recipe,
    pub platform: &'a Platform,
    pub env: Env,
    pub channels: Channels,
}

/// What an environment holds before wheels are added.
pub(crate) struct Base {
    pub packages: Vec<Package>,
    pub python: Option<Python>,
    /// What the lock holds for an adopted environment.
    pub fingerprint: Option<Digest>,
}

impl<'a> Target<'a> {
    pub fn new(builder: Builder<'a>, recipe: &'a Recipe, platform: &'a Platform) -> Result<Self> {
        let env = recipe.env.for_platform(platform)?;
        let channels = Channels::new(&env.channels, &recipe.folder);
        Ok(Self { builder, recipe, platform, env, channels })
    }

    pub fn base(&self, pins: &[CondaPin]) -> Result<Base> {
        let os = self.platform.os;
        let find_python =
            |packages: &[Package]| Python::find(os, packages.iter().flat_map(|p| p.files.keys()));
        let Some(source) = self.recipe.adopted(self.platform)? else {
            let packages = conda::packages(self.builder, &self.channels, pins, os)?;
            return Ok(Base { python: find_python(&packages), packages, fingerprint: None });
        };
        let adopt::Adopted { packages, sha256 } = adopt::adopt(self.builder, &source, os)
            .with_context(|| format!("cannot adopt {}", source.display()))?;
        let python = find_python(&packages);
        let installed =
            python.as_ref().map(|python| python.distributions(&packages)).transpose()?;
        let fingerprint = Some(sha256.unwrap_or(Digest::of_json(&(&python, installed))));
        Ok(Base { packages, python, fingerprint })
    }

    pub fn wheels<'b>(
        &'b self,
        python: Option<&'b Python>,
        pins: &[CondaPin],
    ) -> Result<wheel::Resolver<'b>> {
        let python = python
            .context("`pypi` needs Python in the environment; add `python` to [env] conda")?;
        let exact = pins.iter().map(CondaPin::name_and_version).find(|(name, _)| *name == "python");
        Ok(wheel::Resolver {
            builder: self.builder,
            platform: self.platform,
            python,
            python_version: exact
                .map_or(format!("3.{}", python.minor), |(_, version)| version.to_owned()),
            indexes: &self.env.indexes,
            recipe_folder: &self.recipe.folder,
        })
    }
}

pub fn assemble(
    builder: Builder,
    recipe: &Recipe,
    platform: &Platform,
    lock: &Lock,
) -> Result<Environment> {
    let target = Target::new(builder, recipe, platform)?;
    let section =
        lock.platform.get(&platform.name).context("the lock lacks this platform; lock again")?;
    let Base { mut packages, python, .. } = target.base(&section.conda)?;
    if !section.pypi.is_empty() {
        packages.extend(wheel::packages(
            &target.wheels(python.as_ref(), &section.conda)?,
            &section.pypi,
        )?);
    }
    if let Some(python) = &python {
        entry_points::write_all(builder, python, &mut packages)?;
    }
    builder.reporter.step(&format!("Assembling {}", platform.name), 0);
    for package in &mut packages {
        bytecode::leave_out_foreign(&mut package.files);
    }
    let mut merger = Merger::new(&target.env, platform.os)?;
    let mut tree = merger.merge(packages)?;
    let mut excluded = merger.exclusions.tally;
    let mut app = app_tree(builder, recipe, platform.os, &mut excluded)?;
    let mut builder_python = None;

    if let (Some(python), Some(tool)) = (&python, &section.bytecode) {
        let subdir = tools::builder_subdir()?;
        let pins = lock.tool.get(tool).and_then(|by_subdir| by_subdir.get(subdir));
        let pins =
            pins.with_context(|| format!("the lock has no {tool} for {subdir}; lock again"))?;
        let tool = tools::install_pinned(builder, &target.channels, pins)?;
        let compiler = Compiler { builder, python, tool: &tool };
        compiler.add_to(&mut tree, &format!("{}/", python.stdlib))?;
        compiler.add_to(&mut app, "")?;
        builder_python = Some(tool.program("python"));
    }

    let activation::Activation { mut variables, not_honoured } =
        activation::read(&tree, platform.os)?;
    variables
        .extend(target.env.variables.iter().map(|(name, value)| (name.to_string(), value.clone())));
    Ok(Environment {
        tree,
        app,
        python,
        variables,
        excluded,
        builder_python,
        dangling_links: merger.dangling_links,
        unset_variables: not_honoured,
    })
}

/// Adds what it leaves out to `excluded`.
fn app_tree(
    builder: Builder,
    recipe: &Recipe,
    os: Os,
    excluded: &mut BTreeMap<String, Excluded>,
) -> Result<Tree> {
    let mut package =
        Package::new(Owner::new(Source::Files, "the app's files", ""), BTreeMap::new());
    for listed in &recipe.app.files {
        let start = recipe.folder.join(&listed.0);
        ensure!(start.exists(), "[app] files lists {}, which does not exist", start.display());
        package.files.extend(folder::read(builder.cache, &recipe.folder, &start, Links::Follow)?);
    }
    bytecode::leave_out_foreign(&mut package.files);
    folder::mark_programs(&mut package.files)?;
    let everything = Env { default_excludes: Some(false), ..Env::default() };
    let mut merger = Merger::new(&everything, os)?;
    merger.exclusions.tally = std::mem::take(excluded);
    let tree = merger.merge(vec![package])?;
    *excluded = merger.exclusions.tally;
    Ok(tree)
}
