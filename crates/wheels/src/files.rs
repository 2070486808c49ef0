//! A platform's wheels, as a host that installed them itself would get them.

use std::path::PathBuf;

use anyhow::{Context, Result};
use boincpack_cache::{Builder, download};
use boincpack_packages::Sources;
use boincpack_recipe::{Lock, Platform, Recipe};
use boincpack_tree::Item;
use serde::Serialize;

use crate::WheelResolver;
use crate::fetch::{packages, restored};

/// A platform's wheels.
#[derive(Default)]
pub struct WheelFiles {
    /// Each one's file name, and its place in the cache.
    pub files: Vec<(String, PathBuf)>,
    /// Their bytes together.
    pub sizes: WheelSizes,
}

/// The bytes of all of a platform's wheels together.
#[derive(Clone, Copy, Default, Serialize)]
pub struct WheelSizes {
    /// As their indexes serve them.
    pub download: u64,
    /// Unpacked, without bytecode.
    pub installed: u64,
}

impl WheelFiles {
    /// Fetches those that the cache lacks.
    pub fn of(builder: Builder, recipe: &Recipe, platform: &Platform, lock: &Lock) -> Result<Self> {
        let section = lock.platform.get(&platform.name).context("the lock lacks this platform")?;
        let mut wheels = Self::default();
        if section.pypi.is_empty() {
            return Ok(wheels);
        }
        let sources = Sources::new(builder, recipe, platform)?;
        let python = sources.base(&section.conda)?.python;
        let resolver = WheelResolver::of(&sources, python.as_ref(), section, lock)?;
        let packages = packages(&resolver, &section.pypi)?;
        wheels.sizes.installed =
            packages.iter().flat_map(|package| package.files.values()).map(Item::size).sum();
        for pin in &section.pypi {
            let pin = restored(&resolver, pin)?;
            if download::cached(builder.cache, pin.sha256)?.is_none() {
                download::fetch_all(builder, &resolver.locate(&[&pin])?)?;
            }
            let path = resolver.cached(&pin)?;
            wheels.sizes.download += fs_err::metadata(&path)?.len();
            wheels.files.push((pin.file, path));
        }
        Ok(wheels)
    }
}
