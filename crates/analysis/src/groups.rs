//! What splitting GPU code for groups of cards would spare.

use boincpack_binaries::split;
use boincpack_target::CardRange;

use crate::GpuLibrary;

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
    let least = *sizes.iter().min()?;
    let most = *sizes.iter().max()?;
    (most > 0).then_some([least, most])
}
