//! Dividing a class's cards into groups.

use boincpack_target::{CardRange, ComputeCapability, MajorMinor};

/// Where groups start, and the CUDA version from which that pays, the most useful first. Each
/// toolkit's last start is that of the cards that it can serve only with PTX.
const STARTS: [(u32, u32); 12] = [
    (90, 0),
    (80, 0),
    (75, 0),
    (60, 0),
    (120, 12_080),
    (130, 12_080),
    (100, 11_080),
    (86, 0),
    (89, 11_080),
    (70, 0),
    (61, 0),
    (50, 0),
];

pub const FINEST: usize = STARTS.len();

/// The `count` most useful starts.
pub fn usual_starts(toolkit: Option<MajorMinor>, count: usize) -> Vec<ComputeCapability> {
    let toolkit = toolkit.map_or(0, MajorMinor::as_cuda_version);
    let useful = STARTS[..count].iter().filter(|(_, cuda)| *cuda <= toolkit);
    useful.map(|(start, _)| ComputeCapability::of_architecture(*start)).collect()
}

/// Ranges that do not overlap, and together hold exactly `cards`.
pub fn divide(cards: CardRange, mut starts: Vec<ComputeCapability>) -> Vec<CardRange> {
    starts.retain(|start| cards.contains(*start));
    starts.push(cards.lowest);
    starts.sort();
    starts.dedup();
    let just_before =
        |card: &ComputeCapability| ComputeCapability::of_architecture(card.architecture() - 1);
    let ends = starts[1..].iter().map(|next| Some(just_before(next))).chain([cards.highest]);
    starts.iter().zip(ends).map(|(start, highest)| CardRange { lowest: *start, highest }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_leave_no_gap_and_reach_no_further_than_the_class() {
        let range = CardRange::of_architectures;
        let starts = [90, 75, 35, 50, 30].map(ComputeCapability::of_architecture).to_vec();
        let expected = [range(35, Some(49)), range(50, Some(74)), range(75, Some(86))];
        assert_eq!(divide(range(35, Some(86)), starts), expected);
    }
}
