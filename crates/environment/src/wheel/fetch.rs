//! Fetching the wheels that a lock names.

use anyhow::{Context, Result};
use boincpack_cache::fetch_and_unpack;
use boincpack_recipe::WheelPin;

use super::layout;
use crate::package::Package;
use crate::wheel::WheelResolver;

/// Fetches locked wheels and puts their files where they belong.
pub fn packages(resolver: &WheelResolver, pins: &[WheelPin]) -> Result<Vec<Package>> {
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
