//! Where one platform's packages come from, as both locking and assembling need to know.

use anyhow::{Context, Result};
use boincpack_cache::Builder;
use boincpack_pack::Digest;
use boincpack_recipe::{CondaPin, Env, Platform, Recipe};

use crate::conda::{self, CondaChannels};
use crate::package::Package;
use crate::{Python, adopt};

/// The recipe's packages and channels, as they apply to one platform.
pub struct Sources<'a> {
    /// The machine that fetches them.
    pub builder: Builder<'a>,
    /// The recipe.
    pub recipe: &'a Recipe,
    /// The platform.
    pub platform: &'a Platform,
    /// The recipe's `[env]`, with the platform's own tables merged in.
    pub env: Env,
    /// Its channels.
    pub channels: CondaChannels,
}

/// What an environment holds before wheels are added.
pub struct Base {
    /// conda's, or those of an adopted environment.
    pub packages: Vec<Package>,
    /// The Python among them.
    pub python: Option<Python>,
    /// What the lock holds for an adopted environment.
    pub fingerprint: Option<Digest>,
}

impl<'a> Sources<'a> {
    /// Fetches nothing yet.
    pub fn new(builder: Builder<'a>, recipe: &'a Recipe, platform: &'a Platform) -> Result<Self> {
        let env = recipe.env.for_platform(platform)?;
        let channels = CondaChannels::new(&env.channels, &recipe.folder);
        Ok(Self { builder, recipe, platform, env, channels })
    }

    /// Fetches these packages, or else adopts the environment that the recipe names.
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
}

/// The pin of Python itself, if there is one.
pub fn only_python(pins: &[CondaPin]) -> Vec<CondaPin> {
    pins.iter().filter(|pin| pin.name_and_version().0 == "python").cloned().collect()
}
