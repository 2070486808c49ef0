//! Wheels: choosing them with uv, and installing them without running Python.

mod indexes;
mod layout;
mod tags;
mod uv;

pub use indexes::Indexes;
pub use tags::WheelPlatform;
pub use uv::Resolver;

use anyhow::{Context, Result};

use crate::lock::WheelPin;
use crate::package::Package;
use crate::store;

/// Fetches locked wheels and puts their files where they belong.
pub fn packages(resolver: &Resolver, pins: &[WheelPin]) -> Result<Vec<Package>> {
    let wanted: Vec<_> = pins.iter().map(|pin| (pin.file.as_str(), pin.sha256)).collect();
    let archives = store::packages(resolver.builder, &wanted, |missing| {
        resolver.locate(&missing.iter().map(|place| &pins[*place]).collect::<Vec<_>>())
    })?;
    (pins.iter().zip(archives))
        .map(|(pin, files)| {
            let package = layout::lay_out(pin, files, resolver.python);
            package.with_context(|| format!("cannot install {}", pin.file))
        })
        .collect()
}

/// Zip settings that depend on neither the clock nor the builder's OS.
pub fn stored_member() -> zip::write::SimpleFileOptions {
    zip::write::SimpleFileOptions::default()
        .compression_method(zip::CompressionMethod::Stored)
        .last_modified_time(zip::DateTime::default())
        .system(zip::System::Unix)
}
