//! Plan classes as sets of hosts: joining them, and taking one from another.

use boincpack_model::{CudaNeeds, PlanClass};
use boincpack_target::{CardRange, ComputeCapability, MajorMinor, cuda};

/// `class`, open to every driver of the classes `below` it that reports a new enough CUDA.
///
/// A host that does not know its driver's number passes every bound on that, so only CUDA's
/// version can divide all hosts. A class that insists on a later driver than its CUDA needs keeps it.
pub fn with_drivers_of<'a>(
    class: &PlanClass,
    below: impl Iterator<Item = &'a PlanClass>,
) -> PlanClass {
    let mut class = class.clone();
    if let Some(gpu) = class.accelerator.nvidia_mut()
        && cuda::implies_driver(
            MajorMinor::of_cuda_version(gpu.min_cuda_version),
            MajorMinor::of_hundreds(gpu.min_driver_version),
        )
    {
        let drivers =
            below.filter_map(|other| other.accelerator.nvidia()).map(|gpu| gpu.min_driver_version);
        gpu.min_driver_version = drivers.fold(gpu.min_driver_version, u32::min);
    }
    class
}

/// One class for all the `groups` of a platform, which differ only in their cards and leave no gap.
pub fn joined(groups: impl Iterator<Item = PlanClass>) -> PlanClass {
    let join = |mut all: PlanClass, group: PlanClass| {
        if let (Some(CudaNeeds { cards, .. }), Some(more)) =
            (all.accelerator.nvidia_mut(), group.accelerator.nvidia())
        {
            cards.lowest = cards.lowest.min(more.cards.lowest);
            cards.highest = cards.highest.zip(more.cards.highest).map(|(a, b)| a.max(b));
        }
        all
    };
    groups.reduce(join).unwrap_or_default()
}

/// `class`, with bounds that contradict each other.
pub fn for_no_host(class: &PlanClass) -> PlanClass {
    let mut class = class.clone();
    match class.accelerator.cuda_mut() {
        Some(gpu) => gpu.max_cuda_version = Some(gpu.min_cuda_version.saturating_sub(1)),
        None => {
            let least = class.min_libc_version.get_or_insert(1);
            class.max_libc_version = Some(least.saturating_sub(1));
        }
    }
    class
}

/// Classes that share no host, and together admit those of `class` that `rival` does not.
/// `rival` has no upper bound but on its cards.
pub fn without(class: PlanClass, rival: &PlanClass) -> Vec<PlanClass> {
    let mut kept = Vec::new();
    let mut rest = class.clone();
    for bound in Bound::all_of(rival) {
        let (outside, inside) = bound.cut(rest);
        kept.push(outside);
        rest = inside;
    }
    if rest.admits_no_host() {
        return vec![class];
    }
    kept.retain(|class| !class.admits_no_host());
    kept
}

/// One of the things that a class asks of a host.
#[derive(Clone, Copy)]
enum Bound {
    Cuda(u32),
    Driver(u32),
    OldestCard(ComputeCapability),
    NewestCard(ComputeCapability),
    Libc(u32),
}

impl Bound {
    /// The one that keeps most hosts out comes first, as its class keeps the cell's name.
    fn all_of(class: &PlanClass) -> Vec<Self> {
        let mut bounds = Vec::new();
        if let Some(gpu) = class.accelerator.nvidia() {
            bounds.extend([
                Self::Cuda(gpu.min_cuda_version),
                Self::Driver(gpu.min_driver_version),
                Self::OldestCard(gpu.cards.lowest),
            ]);
            bounds.extend(gpu.cards.highest.map(Self::NewestCard));
        }
        bounds.extend(class.min_libc_version.map(Self::Libc));
        // Every host meets these.
        bounds.retain(|bound| match bound {
            Self::Cuda(least) | Self::Driver(least) | Self::Libc(least) => *least > 0,
            Self::OldestCard(card) => *card > ComputeCapability::OLDEST,
            Self::NewestCard(_) => true,
        });
        bounds
    }

    /// The hosts of `class` that fail this bound, and those that meet it.
    fn cut(self, class: PlanClass) -> (PlanClass, PlanClass) {
        let mut outside = class.clone();
        let mut inside = class;
        let below = |most: Option<u32>, least: u32| Some(most.unwrap_or(u32::MAX).min(least - 1));
        match (self, outside.accelerator.nvidia_mut().zip(inside.accelerator.nvidia_mut())) {
            (Self::Libc(least), _) => {
                outside.max_libc_version = below(outside.max_libc_version, least);
                inside.min_libc_version = inside.min_libc_version.max(Some(least));
            }
            (Self::Cuda(least), Some((outside, inside))) => {
                outside.max_cuda_version = below(outside.max_cuda_version, least);
                inside.min_cuda_version = inside.min_cuda_version.max(least);
            }
            (Self::Driver(least), Some((outside, inside))) => {
                outside.max_driver_version = below(outside.max_driver_version, least);
                inside.min_driver_version = inside.min_driver_version.max(least);
            }
            (Self::OldestCard(card), Some((outside, inside))) => {
                let older =
                    CardRange::of_architectures(0, Some(card.architecture().saturating_sub(1)));
                outside.cards = outside.cards.overlap(older);
                inside.cards.lowest = inside.cards.lowest.max(card);
            }
            (Self::NewestCard(card), Some((outside, inside))) => {
                let newer = CardRange::of_architectures(card.architecture() + 1, None);
                outside.cards = outside.cards.overlap(newer);
                inside.cards =
                    inside.cards.overlap(CardRange::of_architectures(0, Some(card.architecture())));
            }
            (_, None) => {}
        }
        (outside, inside)
    }
}
