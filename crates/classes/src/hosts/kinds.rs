//! Sorting all hosts into the kinds that a release treats alike.

use std::collections::BTreeMap;

use boincpack_model::{Cell, Manifest};
use boincpack_support::text::listed;
use boincpack_support::units::bytes;
use serde::Serialize;

use super::traits::{self, Step};
use crate::Host;
use crate::host::Shortfall;

/// Hosts that all get the same.
#[derive(Debug, Serialize)]
pub struct HostKind {
    /// BOINC's name for their system.
    pub boinc_platform: String,
    /// Their system, in words like the next four.
    pub system: String,
    /// The memory that their card reports.
    pub gpu_memory: String,
    /// Their NVIDIA driver.
    pub driver: String,
    /// Their C library.
    pub libc: String,
    /// Their card's compute capability.
    pub card: String,
    /// One of them, which has the least of everything.
    pub example: Host,
    /// Every class that the scheduler may send them.
    pub plan_classes: Vec<String>,
    /// What they download for all of those, in bytes.
    pub download_size: u64,
    /// Why they get nothing, if that is so.
    pub why_nothing: Option<&'static str>,
}

impl HostKind {
    /// What [`Self::columns`] holds.
    pub const HEADING: [&str; 7] =
        ["system", "GPU memory", "driver", "C library", "card", "plan class", "download"];

    /// Its row in a table.
    pub fn columns(&self) -> [String; 7] {
        let (gets, download) = match self.why_nothing {
            Some(why) => (format!("nothing: {why}"), "-".to_owned()),
            None => (self.plan_classes.join(" + "), bytes(self.download_size)),
        };
        let Self { system, gpu_memory, driver, libc, card, .. } = self;
        [system, gpu_memory, driver, libc, card, &gets, &download].map(String::clone)
    }
}

/// The hosts that share their first few traits.
#[derive(PartialEq)]
enum Branch {
    /// They get the cells at these places, or else nothing for this reason.
    Gets(Result<Vec<usize>, Shortfall>),
    /// The next trait divides them. Each branch has the place of its first step.
    Divides(Vec<(usize, Branch)>),
}

/// The hosts of one system.
struct System<'a> {
    cells: Vec<&'a Cell>,
    traits: [Vec<Step>; 5],
}

/// Every host of the release's systems is of exactly one of these kinds.
pub fn kinds(release: &Manifest) -> Vec<HostKind> {
    let mut by_system: BTreeMap<_, Vec<&Cell>> = BTreeMap::new();
    for cell in &release.cells {
        by_system.entry((cell.os.to_string(), &cell.boinc_platform)).or_default().push(cell);
    }
    let of_system = |cells: Vec<&Cell>| {
        let classes = Vec::from_iter(cells.iter().map(|cell| &cell.needs));
        let system = System { traits: traits::steps(cells[0].os, &classes), cells };
        system.kinds_in(&system.branch(&[]), &[])
    };
    by_system.into_values().flat_map(of_system).collect()
}

/// What holds for every kind of host.
pub fn notes(release: &Manifest) -> Vec<String> {
    let mut notes = Vec::new();
    if let Some(cell) = release.cells.iter().find(|cell| !cell.tiers.is_empty()) {
        let tiers = cell
            .tiers
            .iter()
            .map(|tier| format!("{} from {} MiB", tier.name, tier.ram.reported_mib));
        let tiers = listed(tiers);
        notes
            .push(format!("Within its class, a card gets the largest tier that it fits: {tiers}."));
    }
    let cpus = release.cells.iter().map(|cell| cell.needs.cpus.ceil()).fold(1.0, f64::max);
    if cpus > 1.0 {
        notes.push(format!("A host that lets BOINC use fewer than {cpus} CPUs gets nothing."));
    }
    notes
}

impl System<'_> {
    /// Neighbouring steps that lead to the same become one branch.
    fn branch(&self, chosen: &[Step]) -> Branch {
        let Some(steps) = self.traits.get(chosen.len()) else {
            return Branch::Gets(self.gets(&traits::host_with(chosen)));
        };
        let branches = steps.iter().map(|step| self.branch(&[chosen, &[*step]].concat()));
        let mut branches = Vec::from_iter(branches.enumerate());
        branches.dedup_by(|(_, next), (_, previous)| next == previous);
        Branch::Divides(branches)
    }

    /// The reason for nothing is that of the class that comes nearest to admitting `host`.
    fn gets(&self, host: &Host) -> Result<Vec<usize>, Shortfall> {
        let shortfalls = Vec::from_iter(self.cells.iter().map(|cell| host.shortfall(&cell.needs)));
        let places = Vec::from_iter((0..shortfalls.len()).filter(|at| shortfalls[*at].is_none()));
        match shortfalls.into_iter().flatten().max() {
            Some(nearest) if places.is_empty() => Err(nearest),
            _ => Ok(places),
        }
    }

    /// `chosen` has the first step of each trait so far, and the words for its range.
    fn kinds_in(&self, branch: &Branch, chosen: &[(Step, String)]) -> Vec<HostKind> {
        let branches = match branch {
            Branch::Gets(gets) => return vec![self.kind(gets, chosen)],
            Branch::Divides(branches) => branches,
        };
        let steps = &self.traits[chosen.len()];
        let ends = branches.iter().skip(1).map(|(start, _)| *start).chain([steps.len()]);
        let kinds = branches.iter().zip(ends).flat_map(|((start, branch), end)| {
            let own = (steps[*start], traits::describe(steps, *start, end));
            self.kinds_in(branch, &[chosen, &[own]].concat())
        });
        kinds.collect()
    }

    fn kind(&self, gets: &Result<Vec<usize>, Shortfall>, chosen: &[(Step, String)]) -> HostKind {
        let cells = || gets.iter().flatten().map(|place| self.cells[*place]);
        let files = BTreeMap::from_iter(cells().flat_map(|cell| &cell.files));
        let [system, gpu_memory, driver, libc, card] =
            std::array::from_fn(|at| chosen[at].1.clone());
        HostKind {
            boinc_platform: self.cells[0].boinc_platform.clone(),
            system,
            gpu_memory,
            driver,
            libc,
            card,
            example: traits::host_with(&Vec::from_iter(chosen.iter().map(|(step, _)| *step))),
            plan_classes: cells().map(|cell| cell.plan_class.clone()).collect(),
            download_size: files.values().map(|file| file.size).sum(),
            why_nothing: gets.as_ref().err().map(|shortfall| match shortfall {
                Shortfall::Windows => "the launcher needs Windows 10",
                Shortfall::NoCard => "it needs an NVIDIA card",
                Shortfall::Memory => "too little GPU memory",
                Shortfall::Driver => "the driver is too old",
                Shortfall::Libc => "it needs a newer glibc",
                Shortfall::Card => "no class for this card",
            }),
        }
    }
}
