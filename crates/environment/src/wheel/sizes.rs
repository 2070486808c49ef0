//! What a platform's wheels would cost a host that installed them itself.

use anyhow::{Context, Result, ensure};
use boincpack_cache::{Builder, download};
use boincpack_recipe::{Lock, Platform, Recipe};
use boincpack_tree::Item;
use serde::Serialize;

use crate::sources::Sources;

/// The bytes of all of a platform's wheels together.
#[derive(Clone, Copy, Serialize)]
pub struct WheelSizes {
    /// As their indexes serve them.
    pub download: u64,
    /// Unpacked, without bytecode.
    pub installed: u64,
}

impl WheelSizes {
    /// Asks the indexes, as a lock holds no wheel's size.
    pub fn of(builder: Builder, recipe: &Recipe, platform: &Platform, lock: &Lock) -> Result<Self> {
        let section = lock.platform.get(&platform.name).context("the lock lacks this platform")?;
        ensure!(
            !section.pypi.is_empty(),
            "{} has no wheels on {}",
            recipe.path().display(),
            platform.name
        );
        let sources = Sources::new(builder, recipe, platform)?;
        let python = sources.base(&section.conda)?.python;
        let resolver = sources.wheels_of(python.as_ref(), section, lock)?;
        let size_of = |wheel: download::Download| {
            if wheel.size > 0 {
                return Ok(wheel.size);
            }
            let sha256 = download::fetch_all(builder, &[wheel])?[0];
            let file = download::cached(builder.cache, sha256)?.context("a download has gone")?;
            Ok(fs_err::metadata(file)?.len())
        };
        let (indexed, others): (Vec<_>, Vec<_>) =
            section.pypi.iter().partition(|pin| pin.origin.is_none());
        let mut download =
            resolver.locate(&indexed)?.into_iter().map(size_of).sum::<Result<u64>>()?;
        for pin in others {
            download +=
                fs_err::metadata(resolver.cached(&super::fetch::restored(&resolver, pin)?)?)?.len();
        }
        let packages = super::packages(&resolver, &section.pypi)?;
        let installed =
            packages.iter().flat_map(|package| package.files.values()).map(Item::size).sum();
        Ok(Self { download, installed })
    }
}
