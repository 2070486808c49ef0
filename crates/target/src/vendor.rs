//! The makers of the cards that can get work.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

/// A card's maker. BOINC counts each one's cards as a resource of its own.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr,
)]
pub enum Vendor {
    /// AMD, which BOINC also calls ATI.
    Amd,
    /// Intel.
    Intel,
    /// NVIDIA.
    Nvidia,
}

impl Vendor {
    /// All of them.
    pub const ALL: [Self; 3] = [Self::Amd, Self::Intel, Self::Nvidia];

    /// Its name in a sentence.
    pub fn title(self) -> &'static str {
        ["AMD", "Intel", "NVIDIA"][self as usize]
    }

    /// Its name in a plan class's `gpu_type`. The scheduler looks for it in the class's name too.
    pub fn gpu_type(self) -> &'static str {
        ["amd", "intel_gpu", "nvidia"][self as usize]
    }

    /// Its name to a client.
    pub fn resource(self) -> &'static str {
        ["ATI", "intel_gpu", "NVIDIA"][self as usize]
    }

    /// Whom BOINC's API takes for the maker of an OpenCL device that names this vendor.
    pub fn of_device(vendor: &str) -> Option<Self> {
        let is_amd = vendor.contains("AMD") || vendor.contains("Advanced Micro Devices, Inc.");
        let is_named = |own: &Self| vendor.to_ascii_lowercase().contains(&own.to_string());
        is_amd.then_some(Self::Amd).or([Self::Nvidia, Self::Intel].into_iter().find(is_named))
    }
}

/// Its name in recipes, flags and cells.
impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.title().to_ascii_lowercase())
    }
}

impl FromStr for Vendor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = Self::ALL.into_iter().find(|own| own.title().eq_ignore_ascii_case(text.trim()));
        named.ok_or_else(|| format!("`{text}` is no vendor of cards; write amd, intel or nvidia"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_has_the_vendor_that_boinc_reads_in_its_text() {
        let texts = [
            "Advanced Micro Devices, Inc.",
            "AMD",
            "Intel(R) Corporation",
            "NVIDIA Corporation",
            "ARM",
        ];
        let [amd, intel, nvidia] = Vendor::ALL.map(Some);
        assert_eq!(texts.map(Vendor::of_device), [amd, amd, intel, nvidia, None]);
    }
}
