//! Fetching the conda packages that a lock names.

use anyhow::Result;
use boincpack_cache::download::Download;
use boincpack_cache::{Builder, fetch_and_unpack};
use boincpack_recipe::CondaPin;
use boincpack_target::Os;
use boincpack_tree::Files;

use crate::conda::{CondaChannels, lay_out};
use crate::package::Package;

/// Fetches locked packages and puts their files where they belong on `os`.
pub fn packages(
    builder: Builder,
    channels: &CondaChannels,
    pins: &[CondaPin],
    os: Os,
) -> Result<Vec<Package>> {
    lay_out(pins, fetch_archives(builder, channels, pins)?, os)
}

/// The files of each package as its archive has them.
pub fn fetch_archives(
    builder: Builder,
    channels: &CondaChannels,
    pins: &[CondaPin],
) -> Result<Vec<Files>> {
    let wanted: Vec<_> = pins.iter().map(|pin| (pin.file.as_str(), pin.sha256)).collect();
    fetch_and_unpack(builder, &wanted, |missing| {
        let download = |pin: &CondaPin| {
            Ok(Download {
                name: pin.file.clone(),
                url: channels.url_of(pin)?,
                sha256: Some(pin.sha256),
                size: pin.size,
            })
        };
        missing.iter().map(|place| download(&pins[*place])).collect()
    })
}
