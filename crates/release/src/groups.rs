//! Dividing a class's cards into groups. Only the recipe and platforms decide, so classes stay put.

use boincpack_binaries::split::Cards;
use boincpack_boinc::ComputeCapability;
use boincpack_boinc::server::GpuNeeds;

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
pub fn usual_starts(needs: &GpuNeeds, count: usize) -> Vec<ComputeCapability> {
    let useful = STARTS[..count].iter().filter(|(_, cuda)| *cuda <= needs.min_cuda_version);
    useful.map(|(start, _)| ComputeCapability::of_architecture(*start)).collect()
}

/// Ranges that do not overlap, and together admit exactly what `needs` does.
pub fn divide(needs: &GpuNeeds, mut starts: Vec<ComputeCapability>) -> Vec<GpuNeeds> {
    starts.retain(|start| needs.admits(*start));
    starts.push(needs.min_capability);
    starts.sort();
    starts.dedup();
    let ends = starts[1..]
        .iter()
        .map(|next| Some(ComputeCapability::of_architecture(next.architecture() - 1)));
    let ranges = starts.iter().zip(ends.chain([needs.max_capability]));
    ranges
        .map(|(start, max_capability)| GpuNeeds {
            min_capability: *start,
            max_capability,
            ..needs.clone()
        })
        .collect()
}

pub fn cards(needs: &GpuNeeds) -> Cards {
    Cards {
        lowest: needs.min_capability.architecture(),
        highest: needs.max_capability.map(ComputeCapability::architecture),
    }
}
