//! NVIDIA's cards, as far as their machine code differs.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// An NVIDIA card's architecture, such as 7.5.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr,
)]
pub struct ComputeCapability {
    /// The 7 of 7.5, which is the card's generation.
    pub major: u32,
    /// The 5 of 7.5.
    pub minor: u32,
}

impl ComputeCapability {
    /// As a lower bound it keeps no card out, not even one whose driver does not tell its own.
    pub const OLDEST: Self = Self { major: 1, minor: 0 };

    /// Every kind of card that NVIDIA has made for PCs since CUDA 10's oldest, in order.
    pub fn known() -> impl Iterator<Item = Self> {
        let architectures = [30, 35, 37, 50, 52, 60, 61, 70, 75, 80, 86, 89, 90, 100, 103, 120];
        architectures.into_iter().map(Self::of_architecture)
    }

    /// The card that CUDA's compiler writes so: 86 is 8.6.
    pub fn of_architecture(number: u32) -> Self {
        Self { major: number / 10, minor: number % 10 }
    }

    /// As CUDA's compiler writes it: 8.6 is 86.
    pub fn architecture(self) -> u32 {
        10 * self.major + self.minor
    }

    /// As plan classes write it: 8.6 is 806.
    pub fn number(self) -> u32 {
        100 * self.major + self.minor
    }
}

impl FromStr for ComputeCapability {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |part: &str| part.parse().ok().filter(|_| !part.starts_with('+'));
        let parts = text.trim().split_once('.').filter(|(_, minor)| minor.len() == 1);
        match parts.map(|(major, minor)| (number(major), number(minor))) {
            Some((Some(major @ 1..100), Some(minor))) => Ok(Self { major, minor }),
            _ => Err(format!("`{text}` is not a compute capability; write it like \"7.5\"")),
        }
    }
}

impl fmt::Display for ComputeCapability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// The cards from one compute capability to another, with both ends.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CardRange {
    /// The oldest card in the range.
    #[serde(rename = "min_capability")]
    pub lowest: ComputeCapability,
    /// The newest, or `None` if the range takes in every card yet to come.
    #[serde(rename = "max_capability")]
    pub highest: Option<ComputeCapability>,
}

impl CardRange {
    /// The range between two architectures as CUDA's compiler writes them.
    pub fn of_architectures(lowest: u32, highest: Option<u32>) -> Self {
        Self {
            lowest: ComputeCapability::of_architecture(lowest),
            highest: highest.map(ComputeCapability::of_architecture),
        }
    }

    /// Whether `card` lies in the range.
    pub fn contains(self, card: ComputeCapability) -> bool {
        self.lowest <= card && self.highest.is_none_or(|highest| card <= highest)
    }

    /// Whether it ends before it starts.
    pub fn is_empty(self) -> bool {
        !self.contains(self.lowest)
    }

    /// The cards that both ranges hold.
    pub fn overlap(self, other: Self) -> Self {
        let highest = self.highest.into_iter().chain(other.highest).min();
        Self { lowest: self.lowest.max(other.lowest), highest }
    }

    /// The card in the range that is most like `card`.
    pub fn nearest_to(self, card: ComputeCapability) -> ComputeCapability {
        let not_too_old = card.max(self.lowest);
        self.highest.map_or(not_too_old, |highest| not_too_old.min(highest))
    }

    /// The kinds of card in the range that NVIDIA has made.
    pub fn known_cards(self) -> impl Iterator<Item = ComputeCapability> {
        ComputeCapability::known().filter(move |card| self.contains(*card))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_hold_both_ends_and_overlap_in_what_both_hold() {
        let range = CardRange::of_architectures;
        let card = ComputeCapability::of_architecture;
        let turing_and_ampere = range(35, Some(86)).overlap(range(75, None));
        assert_eq!(Vec::from_iter(turing_and_ampere.known_cards()), [75, 80, 86].map(card));
        assert_eq!(
            [61, 80, 120].map(|n| turing_and_ampere.nearest_to(card(n))),
            [75, 80, 86].map(card)
        );
        assert!(range(35, Some(75)).overlap(range(80, None)).is_empty());
    }
}
