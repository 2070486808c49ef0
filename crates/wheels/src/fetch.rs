//! Fetching the wheels that a lock names, and building again those that the cache has lost.

use anyhow::{Context, Result};
use boincpack_cache::{Area, download, fetch_and_unpack};
use boincpack_packages::Package;
use boincpack_recipe::{WheelOrigin, WheelPin};

use crate::{DirectSource, WheelResolver, layout};

/// Fetches locked wheels and puts their files where they belong.
pub fn packages(resolver: &WheelResolver, pins: &[WheelPin]) -> Result<Vec<Package>> {
    let at_hand = |pin: &WheelPin| match resolver.builder.cache.find(Area::Unpacked, pin.sha256) {
        Some(_) => Ok(pin.clone()),
        None => restored(resolver, pin),
    };
    let pins: Vec<WheelPin> = pins.iter().map(at_hand).collect::<Result<_>>()?;
    let wanted: Vec<_> = pins.iter().map(|pin| (pin.file.as_str(), pin.sha256)).collect();
    let archives = fetch_and_unpack(resolver.builder, &wanted, |missing| {
        resolver.locate(&missing.iter().map(|place| &pins[*place]).collect::<Vec<_>>())
    })?;
    (pins.iter().zip(archives))
        .map(|(pin, files)| {
            let package = layout::lay_out(pin, files, resolver.python);
            package.with_context(|| format!("cannot install {}", pin.file))
        })
        .collect()
}

/// Brings a wheel that no index has back into the cache, from its locked source.
pub fn restored(resolver: &WheelResolver, pin: &WheelPin) -> Result<WheelPin> {
    let Some(origin) = &pin.origin else {
        return Ok(pin.clone());
    };
    if download::cached(resolver.builder.cache, pin.sha256)?.is_some() {
        return Ok(pin.clone());
    }
    let locked = std::slice::from_ref(pin);
    let again = match origin {
        WheelOrigin::Index { .. } => {
            let archive = || Ok(resolver.locate(&[pin])?.remove(0));
            resolver.build_archive(origin.clone(), locked, archive, None)
        }
        _ => {
            let mut sources = DirectSource::all_for(resolver)?.into_iter();
            let source = sources.find(|source| source.is_origin_of(pin));
            source
                .context("the recipe no longer names its source; lock again")?
                .pin(resolver, locked)
        }
    };
    let again = again.with_context(|| format!("cannot make {} again", pin.file))?;
    if again.sha256 != pin.sha256 {
        resolver.builder.reporter.note(&format!(
            "warning: {} was built here from its locked source, and has other bytes than when it was locked, \
             so hosts will download it again. Another compiler does that, as does a build that notes its time",
            again.file
        ));
    }
    Ok(again)
}
