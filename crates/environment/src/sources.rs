//! Where one platform's packages come from, as both locking and assembling need to know.

use anyhow::{Context, Result};
use boincpack_cache::Builder;
use boincpack_pack::Digest;
use boincpack_recipe::{CondaPin, Env, Lock, Platform, Recipe, Section};

use crate::conda::{self, CondaChannels};
use crate::package::Package;
use crate::{Python, adopt, wheel};

/// The recipe's packages and channels, as they apply to one platform.
pub(crate) struct Sources<'a> {
    pub builder: Builder<'a>,
    pub recipe: &'a Recipe,
    pub platform: &'a Platform,
    pub env: Env,
    pub channels: CondaChannels,
}

/// What an environment holds before wheels are added.
pub(crate) struct Base {
    pub packages: Vec<Package>,
    pub python: Option<Python>,
    /// What the lock holds for an adopted environment.
    pub fingerprint: Option<Digest>,
}

impl<'a> Sources<'a> {
    pub fn new(builder: Builder<'a>, recipe: &'a Recipe, platform: &'a Platform) -> Result<Self> {
        let env = recipe.env.for_platform(platform)?;
        let channels = CondaChannels::new(&env.channels, &recipe.folder);
        Ok(Self { builder, recipe, platform, env, channels })
    }

    pub fn base(&self, pins: &[CondaPin]) -> Result<Base> {
        let os = self.platform.os;
        let Some(source) = self.recipe.adopted(self.platform)? else {
            let packages = conda::packages(self.builder, &self.channels, pins, os)?;
            return Ok(Base { python: Python::find(os, &packages), packages, fingerprint: None });
        };
        let adopt::Adopted { packages, sha256 } = adopt::adopt(self.builder, &source, os)
            .with_context(|| format!("cannot adopt {}", source.display()))?;
        let python = Python::find(os, &packages);
        let installed =
            python.as_ref().map(|python| python.distributions(&packages)).transpose()?;
        let fingerprint = Some(sha256.unwrap_or(Digest::of_json(&(&python, installed))));
        Ok(Base { packages, python, fingerprint })
    }

    /// The environment's Python, for which no other package is fetched.
    pub fn python(&self, pins: &[CondaPin]) -> Result<Option<Python>> {
        Ok(self.base(&only_python(pins))?.python)
    }

    /// The resolver for a section that is locked already.
    pub fn wheels_of<'b>(
        &'b self,
        python: Option<&'b Python>,
        section: &'b Section,
        lock: &'b Lock,
    ) -> Result<wheel::WheelResolver<'b>> {
        self.wheels(python, &section.conda, lock, section.builder.as_deref())
    }

    pub fn wheels<'b>(
        &'b self,
        python: Option<&'b Python>,
        pins: &[CondaPin],
        lock: &'b Lock,
        builder_python: Option<&'b str>,
    ) -> Result<wheel::WheelResolver<'b>> {
        let python = python
            .context("`pypi` needs Python in the environment; add `python` to [env] conda")?;
        let exact = pins.iter().map(CondaPin::name_and_version).find(|(name, _)| *name == "python");
        Ok(wheel::WheelResolver {
            builder: self.builder,
            platform: self.platform,
            wheel_tag: self.platform.wheel_tag,
            python,
            python_version: exact
                .map_or(format!("3.{}", python.minor), |(_, version)| version.to_owned()),
            env: &self.env,
            recipe_folder: &self.recipe.folder,
            channels: &self.channels,
            lock,
            builder_python,
            tools: Default::default(),
        })
    }
}

pub(crate) fn only_python(pins: &[CondaPin]) -> Vec<CondaPin> {
    pins.iter().filter(|pin| pin.name_and_version().0 == "python").cloned().collect()
}
