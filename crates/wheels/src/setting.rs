//! The platform, Python and indexes for which wheels are chosen and built.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;

use anyhow::{Context, Result};
use boincpack_cache::Builder;
use boincpack_cache::download::Download;
use boincpack_packages::conda::CondaChannels;
use boincpack_packages::{Python, Sources, host_markers};
use boincpack_recipe::{CondaPin, Env, Lock, Platform, Section, WheelPlatform, build_tag};
use boincpack_tools::{InstalledTool, Tool};
use pep508_rs::MarkerEnvironment;

use crate::confinement::secret_variables;
use crate::indexes::Indexes;
use crate::uv;

/// Chooses, finds and builds the wheels of one platform.
#[derive(Clone)]
pub struct WheelResolver<'a> {
    /// The machine that it runs on.
    pub builder: Builder<'a>,
    pub(crate) platform: &'a Platform,
    /// The platform's, unless we are asking what another would get.
    pub(crate) wheel_tag: WheelPlatform,
    pub(crate) python: &'a Python,
    /// The full version if it is known, as requirements may exclude a patch release.
    pub(crate) python_version: String,
    pub(crate) env: &'a Env,
    pub(crate) recipe_folder: &'a Path,
    pub(crate) channels: &'a CondaChannels,
    pub(crate) lock: &'a Lock,
    /// The lock's name for a Python like the target's that runs on the builder, if it has one.
    pub(crate) builder_python: Option<&'a str>,
    /// uv and the Python that it runs with, once they are needed.
    pub(crate) tools: Rc<OnceCell<(InstalledTool, Option<InstalledTool>)>>,
}

impl<'a> WheelResolver<'a> {
    /// For the environment of these `conda` packages, which must hold `python`.
    pub fn new(
        sources: &'a Sources,
        python: Option<&'a Python>,
        conda: &[CondaPin],
        lock: &'a Lock,
        builder_python: Option<&'a str>,
    ) -> Result<Self> {
        let python = python
            .context("`pypi` needs Python in the environment; add `python` to [env] conda")?;
        let exact =
            conda.iter().map(CondaPin::name_and_version).find(|(name, _)| *name == "python");
        Ok(Self {
            builder: sources.builder,
            platform: sources.platform,
            wheel_tag: sources.platform.wheel_tag,
            python,
            python_version: exact
                .map_or(format!("3.{}", python.minor), |(_, version)| version.to_owned()),
            env: &sources.env,
            recipe_folder: &sources.recipe.folder,
            channels: &sources.channels,
            lock,
            builder_python,
            tools: Rc::default(),
        })
    }

    /// For a section that is locked already.
    pub fn of(
        sources: &'a Sources,
        python: Option<&'a Python>,
        section: &'a Section,
        lock: &'a Lock,
    ) -> Result<Self> {
        Self::new(sources, python, &section.conda, lock, section.builder.as_deref())
    }

    fn installed_tools(&self) -> Result<(&InstalledTool, &InstalledTool)> {
        let (uv, python) = match self.tools.get() {
            Some(installed) => installed,
            None => {
                let uv = boincpack_tools::install(self.builder, Tool::Uv)?;
                let install = |name| {
                    boincpack_tools::install_locked(self.builder, self.channels, self.lock, name)
                };
                let python = self.builder_python.map(install).transpose()?;
                self.tools.get_or_init(|| (uv, python))
            }
        };
        Ok((uv, python.as_ref().unwrap_or(uv)))
    }

    /// The Python that runs a package's build.
    pub(crate) fn interpreter(&self) -> Result<&InstalledTool> {
        Ok(self.installed_tools()?.1)
    }

    /// The Python that runs our own scripts.
    pub(crate) fn own_python(&self) -> Result<PathBuf> {
        Ok(self.installed_tools()?.0.program("python"))
    }

    pub(crate) fn indexes(&self) -> Result<Indexes> {
        Indexes::new(self.env, self.recipe_folder)
    }

    /// uv with these indexes, about to run `subcommand`. `scratch` is a folder for this run.
    /// If it `runs_packages`, it is kept from the builder's secrets.
    pub(crate) fn uv(
        &self,
        subcommand: &[&str],
        indexes: &Indexes,
        scratch: &Path,
        runs_packages: bool,
    ) -> Result<Command> {
        let (tool, python) = self.installed_tools()?;
        let sandbox = runs_packages.then(|| self.sandbox(indexes, scratch)).transpose()?.flatten();
        let mut command = uv::command(self.builder, tool, python, subcommand, sandbox);
        for name in secret_variables().filter(|_| runs_packages) {
            command.env_remove(name);
        }
        indexes.name_to(self.builder, &mut command, scratch)?;
        Ok(command)
    }

    pub(crate) fn best_wheel<'w>(&self, wheels: &'w [Download]) -> Option<&'w Download> {
        let fit = |wheel: &Download| self.wheel_tag.fit(&wheel.name, self.python.for_wheels());
        let fitting = wheels.iter().filter(|wheel| fit(wheel).is_some());
        fitting.max_by_key(|wheel| (fit(wheel), build_tag(&wheel.name), wheel.name.clone()))
    }

    pub(crate) fn markers(&self) -> Result<MarkerEnvironment> {
        host_markers(self.platform.os, &self.python_version)
    }
}
