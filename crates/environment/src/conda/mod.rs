//! Conda channels and packages.

pub mod activation;
mod channels;
mod layout;
mod lists;
mod solve;

pub use channels::{Channels, DEFAULT_CHANNEL, expand_variables, without_server};
pub use layout::{PathRecord, add_conda_archive, lay_out};
pub use lists::Lists;
pub use solve::{Problem, parse_spec, solve};

use anyhow::Result;
use boincpack_pack::Os;

use crate::download::Download;
use crate::lock::CondaPin;
use crate::package::Package;
use crate::{Builder, store};

/// Fetches locked packages and puts their files where they belong on `os`.
pub fn packages(
    builder: Builder,
    channels: &Channels,
    pins: &[CondaPin],
    os: Os,
) -> Result<Vec<Package>> {
    lay_out(pins, fetch(builder, channels, pins)?, os)
}

pub fn fetch(
    builder: Builder,
    channels: &Channels,
    pins: &[CondaPin],
) -> Result<Vec<store::Files>> {
    let wanted: Vec<_> = pins.iter().map(|pin| (pin.file.as_str(), pin.sha256)).collect();
    store::packages(builder, &wanted, |missing| {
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
