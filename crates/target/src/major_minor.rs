//! The versions of CUDA, drivers and glibc, of which only two numbers count.

use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

/// The first two numbers of a version such as `465.19.01`.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr,
)]
pub struct MajorMinor(pub u32, pub u32);

impl MajorMinor {
    /// As plan classes write a driver's or glibc's version: 465.19 is 46519.
    pub fn in_hundreds(self) -> u32 {
        100 * self.0 + self.1.min(99)
    }

    /// The driver's or glibc's version that a plan class writes so.
    pub fn of_hundreds(number: u32) -> Self {
        Self(number / 100, number % 100)
    }

    /// As plan classes write CUDA's version: 11.3 is 11030.
    pub fn as_cuda_version(self) -> u32 {
        1000 * self.0 + 10 * self.1
    }

    /// The version of CUDA that a plan class writes so.
    pub fn of_cuda_version(number: u32) -> Self {
        Self(number / 1000, number % 1000 / 10)
    }
}

impl FromStr for MajorMinor {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut numbers = text.trim().split('.').map(|part| part.parse::<u16>().ok());
        match (numbers.next().flatten(), numbers.next().unwrap_or(Some(0))) {
            (Some(major), Some(minor)) => Ok(Self(major.into(), minor.into())),
            _ => Err(format!("`{text}` is not a version; write it like \"465.19\"")),
        }
    }
}

impl fmt::Display for MajorMinor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}
