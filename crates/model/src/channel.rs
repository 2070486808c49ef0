//! Beta and stable, each of which is a BOINC app of its own.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

/// Who a release is for.
#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, Display, EnumString, VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Channel {
    /// Volunteers who take test apps.
    Beta,
    /// Every volunteer.
    Stable,
}

impl Channel {
    /// BOINC's name for this channel of the app `name`.
    pub fn app(self, name: &str) -> String {
        format!("{name}{}", if self == Self::Beta { "beta" } else { "" })
    }

    /// The channel that this is not.
    pub fn other(self) -> Self {
        if self == Self::Beta { Self::Stable } else { Self::Beta }
    }
}
