//! Dividing a class's cards into groups, and keeping only the groups that its GPU code calls for.

use boincpack_analysis::GpuLibrary;
use boincpack_binaries::split;
use boincpack_recipe::MajorMinor;
use boincpack_target::{CardRange, ComputeCapability};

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

/// `groups`, with neighbours that would get the same files as one. There are none if no group
/// would be spared a hundredth of the `installed_size`.
pub fn worthwhile(
    groups: &[CardRange],
    libraries: &[GpuLibrary],
    installed_size: u64,
) -> Vec<CardRange> {
    const LEAST_SHARE: u64 = 100;
    if spared(groups, libraries).is_none_or(|[_, most]| most < installed_size / LEAST_SHARE) {
        return Vec::new();
    }
    let equal = groups.chunk_by(|first, second| {
        libraries.iter().all(|library| split::need_the_same(*first, *second, &library.containers))
    });
    let joined = |run: &[CardRange]| CardRange { highest: run[run.len() - 1].highest, ..run[0] };
    equal.map(joined).collect()
}

/// The least and the most bytes that these groups go without, if any does.
pub fn spared(groups: &[CardRange], libraries: &[GpuLibrary]) -> Option<[u64; 2]> {
    let unneeded = |cards: &CardRange| {
        libraries.iter().map(|library| split::unneeded(*cards, &library.containers)).sum()
    };
    let sizes: Vec<u64> = groups.iter().map(unneeded).collect();
    let (least, most) = (*sizes.iter().min()?, *sizes.iter().max()?);
    (most > 0).then_some([least, most])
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
