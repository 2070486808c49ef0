//! Where one platform's packages come from, as both locking and assembling need to know.

use anyhow::{Context, Result};
use boincpack_cache::Builder;
use boincpack_pack::Digest;
use boincpack_recipe::{CondaPin, Env, Platform, Recipe};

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
    ) -> Result<wheel::WheelResolver<'b>> {
        let python = python
            .context("`pypi` needs Python in the environment; add `python` to [env] conda")?;
        let exact = pins.iter().map(CondaPin::name_and_version).find(|(name, _)| *name == "python");
        Ok(wheel::WheelResolver {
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
