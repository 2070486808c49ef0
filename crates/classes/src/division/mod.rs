//! Dividing the hosts among a release's classes.
//!
//! The scheduler chooses almost at random among the classes that fit a host, and the host then
//! downloads them all. So each class gives up the hosts that a platform of higher rank can serve.
//! What is left may take several classes to describe; each further one goes to a twin of the cell.

mod bounds;
mod names;
#[cfg(test)]
mod properties;

use std::cmp::Ordering;

use boincpack_model::{Cell, NamedClass, PlanClass};
use boincpack_target::ProcessorLevel;

/// A cell's class before the hosts are divided.
pub struct Claim<'a> {
    /// The name of the cell's platform.
    pub platform: &'a str,
    /// BOINC's name for its system. Only claims for one system compete.
    pub boinc_platform: &'a str,
    /// The least processor of its platform, which a file may have raised in `class`.
    pub processor: ProcessorLevel,
    /// All the hosts that its files can run on.
    pub class: PlanClass,
}

impl Claim<'_> {
    /// No bound can keep a host with a card out of a CPU class, nor one with a newer processor
    /// out of a platform for older ones.
    fn competes_with(&self, other: &Self) -> bool {
        self.boinc_platform == other.boinc_platform
            && self.class.accelerator.vendor() == other.class.accelerator.vendor()
            && self.processor == other.processor
    }

    /// CUDA goes before OpenCL. Between equal ranks, the platform that asks more of a host is the newer, and wins.
    fn precedence(&self) -> (bool, f64, Option<u32>, Option<u32>, &str) {
        let cuda = self.class.accelerator.cuda().map(|gpu| gpu.min_cuda_version);
        (cuda.is_some(), self.class.rank, cuda, self.class.min_libc_version, self.platform)
    }

    fn yields_to(&self, other: &Self) -> bool {
        self.competes_with(other) && self.precedence() < other.precedence()
    }
}

/// For each claim, the classes of the hosts that it keeps. There is always one, which may admit none.
pub fn shares(claims: &[Claim]) -> Vec<Vec<PlanClass>> {
    let widened = |claim: &Claim| {
        // A class that two systems share must come out the same on both.
        let sharing = || claims.iter().filter(|other| other.class.name == claim.class.name);
        let below = claims.iter().filter(|other| sharing().any(|own| other.yields_to(own)));
        let below = below.map(|other| &other.class);
        let processor = sharing().map(|own| own.class.processor).max().unwrap_or_default();
        PlanClass { processor, ..bounds::with_drivers_of(&claim.class, below) }
    };
    let share = |claim: &Claim| {
        let mut kept = vec![widened(claim)];
        for groups in nearest_first(claim, claims).chunk_by(|a, b| a.platform == b.platform) {
            let rival = bounds::joined(groups.iter().map(|group| widened(group)));
            kept = kept.into_iter().flat_map(|class| bounds::without(class, &rival)).collect();
        }
        if kept.is_empty() {
            kept.push(bounds::for_no_host(&claim.class));
        }
        kept.into_iter().map(|class| PlanClass { is_divided: true, ..class }).collect()
    };
    claims.iter().map(share).collect()
}

/// The claims that `claim` yields to. The nearest usually takes all that the others would, so
/// this order leaves the fewest classes.
fn nearest_first<'a, 'b>(claim: &Claim, claims: &'a [Claim<'b>]) -> Vec<&'a Claim<'b>> {
    let mut above = Vec::from_iter(claims.iter().filter(|other| claim.yields_to(other)));
    above.sort_by(|a, b| a.precedence().partial_cmp(&b.precedence()).unwrap_or(Ordering::Equal));
    above
}

/// `cells` with the hosts divided among them, however they were divided before. Each keeps the
/// folder that its files are in, until it is labelled.
pub fn divide(cells: &[Cell]) -> Vec<Cell> {
    let originals = cells.iter().filter(|cell| cell.twin.is_none());
    let claims = originals.clone().map(|cell| Claim {
        platform: &cell.platform,
        boinc_platform: &cell.boinc_platform,
        processor: cell.host.as_ref().map_or(cell.needs.processor, |host| host.processor),
        class: cell.runs_on().clone(),
    });
    let mut divided: Vec<Cell> = Vec::new();
    for (cell, classes) in originals.zip(shares(&Vec::from_iter(claims))) {
        let undivided = cell.undivided.clone().unwrap_or(NamedClass {
            class: cell.needs.clone(),
            other_name: cell.other_channels_class.clone(),
        });
        for (twin, class) in names::twins(&classes).into_iter().zip(classes) {
            let NamedClass { class, other_name } =
                names::unique(class, &undivided, twin.as_deref(), cell.os, &divided);
            divided.push(Cell {
                twin,
                plan_class: class.name.clone(),
                other_channels_class: other_name,
                needs: class,
                undivided: Some(undivided.clone()),
                ..cell.clone()
            });
        }
    }
    divided
}
