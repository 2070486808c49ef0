//! What a project's database keeps of a host's cards.

use anyhow::Result;
use boincpack_target::Vendor;

use crate::Project;

/// What is not known is `None`.
pub(crate) struct RecordedCard {
    pub model: Option<String>,
    pub ram_mib: Option<u64>,
    /// BOINC's number for an NVIDIA driver: 550.54 is 55054.
    pub driver: Option<u32>,
}

impl RecordedCard {
    /// `column` is JSON, or on an older server as in `[CUDA|GeForce GTX 1080|1|4095MB|47005|300]`.
    pub fn of(column: &str, vendor: Vendor) -> Option<Self> {
        let start = match vendor {
            Vendor::Amd => "[CAL|",
            Vendor::Intel => "[INTEL|",
            Vendor::Nvidia => "[CUDA|",
        };
        if let Some((_, rest)) = column.split_once(start) {
            let fields = Vec::from_iter(rest.split(']').next()?.split('|'));
            // That figure for the memory stops at 4 GB.
            let driver = fields.get(3).and_then(|driver| driver.parse().ok());
            return Some(Self { model: Some(fields[0].to_owned()), ram_mib: None, driver });
        }
        let json: serde_json::Value = serde_json::from_str(column).ok()?;
        let card = json["gpus"].as_array()?.iter().find(|gpu| gpu["type"] == vendor.to_string())?;
        Some(Self {
            model: card["model"].as_str().map(str::to_owned),
            ram_mib: card["ram_mb"].as_u64(),
            driver: card["driver_version"].as_str().and_then(|driver| driver.parse().ok()),
        })
    }
}

impl Project<'_> {
    /// The column of `host` that tells of its cards.
    pub(crate) fn column_of_cards(&self) -> Result<&'static str> {
        let has_misc = !self.query("SHOW COLUMNS FROM host LIKE 'misc'", &[])?.is_empty();
        Ok(if has_misc { "misc" } else { "serialnum" })
    }
}
