//! The levels of x86-64, each of which adds instructions to the one before.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A level of x86-64. It is stored as the feature by which BOINC knows such a processor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum ProcessorLevel {
    /// Every x86-64 processor.
    #[default]
    #[serde(rename = "sse2")]
    V1,
    /// Those since about 2009.
    #[serde(rename = "sse4_2")]
    V2,
    /// Most since about 2015.
    #[serde(rename = "avx2")]
    V3,
    /// Those with AVX-512.
    #[serde(rename = "avx512f")]
    V4,
}

impl ProcessorLevel {
    /// Every level, the lowest first.
    pub const ALL: [Self; 4] = [Self::V1, Self::V2, Self::V3, Self::V4];

    /// Whether every processor has it.
    pub fn is_lowest(&self) -> bool {
        *self == Self::V1
    }

    /// Its value of conda's `__archspec`.
    pub fn conda_name(self) -> &'static str {
        ["x86_64", "x86_64_v2", "x86_64_v3", "x86_64_v4"][self as usize]
    }

    /// The feature that a plan class must ask for.
    pub fn feature(self) -> Option<&'static str> {
        [None, Some("sse4_2"), Some("avx2"), Some("avx512f")][self as usize]
    }

    /// The lowest level with all the features in a list such as `SSE41 POPCNT` or `+avx,+fma`.
    pub fn of_features(list: &str) -> Self {
        let list = list.to_lowercase();
        let has_any = |signs: &[&str]| signs.iter().any(|sign| list.contains(sign));
        match () {
            _ if has_any(&["x86_v4", "avx512"]) => Self::V4,
            _ if has_any(&["x86_v3", "avx", "fma", "f16c", "bmi"]) => Self::V3,
            _ if has_any(&["x86_v2", "sse4", "ssse3", "popcnt"]) => Self::V2,
            _ => Self::V1,
        }
    }
}

/// As compilers name it.
impl fmt::Display for ProcessorLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.conda_name().replace('_', "-"))
    }
}
