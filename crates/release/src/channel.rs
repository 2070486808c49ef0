//! Beta and stable, each of which is a BOINC app of its own.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Who a release is for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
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

impl FromStr for Channel {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "beta" => Ok(Self::Beta),
            "stable" => Ok(Self::Stable),
            _ => Err("the channels are beta and stable"),
        }
    }
}

impl fmt::Display for Channel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Beta { "beta" } else { "stable" })
    }
}
