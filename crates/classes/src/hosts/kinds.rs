//! Sorting all hosts into the kinds that a release treats alike.

use std::collections::{BTreeMap, BTreeSet};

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
    /// Their system, in words like the next seven.
    pub system: String,
    /// The memory that their card reports.
    pub gpu_memory: String,
    /// Their card's maker.
    pub vendor: String,
    /// Their NVIDIA driver.
    pub driver: String,
    /// Their C library.
    pub libc: String,
    /// Their card's compute capability.
    pub card: String,
    /// Their card's version of OpenCL.
    pub opencl: String,
    /// Whether it has 64-bit floats.
    pub double_precision: String,
    /// One of them, which has the least of everything.
    pub example: Host,
    /// Every class that the scheduler may send them.
    pub plan_classes: Vec<String>,
    /// What they download for all of those, in bytes.
    pub download_size: u64,
    /// Why they get nothing, if that is so.
    pub why_nothing: Option<&'static str>,
}

/// The heading, and a row for each kind. A release without OpenCL has no columns for that.
pub fn table(release: &Manifest, kinds: &[HostKind]) -> Vec<Vec<String>> {
    const HEADING: [&str; 10] = [
        "system",
        "GPU memory",
        "vendor",
        "driver",
        "C library",
        "card",
        "OpenCL",
        "doubles",
        "plan class",
        "download",
    ];
    let needs = || release.cells.iter().filter_map(|cell| cell.needs.accelerator.opencl());
    let is_shown = |heading: &str| match heading {
        "vendor" | "OpenCL" => needs().next().is_some(),
        "doubles" => needs().any(|needs| needs.double_precision),
        _ => true,
    };
    let rows = kinds.iter().map(|kind| {
        let (gets, download) = match kind.why_nothing {
            Some(why) => (format!("nothing: {why}"), "-".to_owned()),
            None => (kind.plan_classes.join(" + "), bytes(kind.download_size)),
        };
        let HostKind {
            system,
            gpu_memory,
            vendor,
            driver,
            libc,
            card,
            opencl,
            double_precision,
            ..
        } = kind;
        [system, gpu_memory, vendor, driver, libc, card, opencl, double_precision, &gets, &download]
            .map(String::clone)
    });
    let shown = |row: [String; 10]| {
        row.into_iter()
            .zip(HEADING)
            .filter(|(_, heading)| is_shown(heading))
            .map(|(text, _)| text)
            .collect()
    };
    [HEADING.map(str::to_owned)].into_iter().chain(rows).map(shown).collect()
}

/// The place of that trait among the others.
const VENDOR: usize = 2;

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
    traits: [Vec<Step>; 8],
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
    let classes = release.classes();
    if let Some(most) = classes.iter().find_map(|class| class.most_cpus) {
        notes.push(format!(
            "A task without a card takes all the CPUs that BOINC may use, up to {most}."
        ));
    }
    if classes.iter().any(|class| class.accelerator.opencl().is_some()) {
        notes.push("A host with cards of several vendors gets work for each.".to_owned());
    }
    let tags = BTreeSet::from_iter(classes.iter().flat_map(|class| class.tags.keys()));
    if !tags.is_empty() {
        notes.push(format!(
            "The recipe's tags may keep more hosts out, which this table does not show: {}.",
            listed(tags)
        ));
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
        let [system, gpu_memory, vendor, driver, libc, card, opencl, double_precision] =
            std::array::from_fn(|at| chosen[at].1.clone());
        HostKind {
            boinc_platform: self.cells[0].boinc_platform.clone(),
            system,
            gpu_memory,
            vendor,
            driver,
            libc,
            card,
            opencl,
            double_precision,
            example: traits::host_with(&Vec::from_iter(chosen.iter().map(|(step, _)| *step))),
            plan_classes: cells().map(|cell| cell.plan_class.clone()).collect(),
            download_size: files.values().map(|file| file.size).sum(),
            why_nothing: gets.as_ref().err().map(|shortfall| match shortfall {
                Shortfall::Windows => "the launcher needs Windows 10",
                Shortfall::NoCard if self.traits[VENDOR].len() == 1 => "it needs an NVIDIA card",
                Shortfall::NoCard => "it needs a card that is served, with its driver",
                Shortfall::OpenCl => "it needs a newer OpenCL",
                Shortfall::DoublePrecision => "it needs double precision",
                Shortfall::Memory => "too little GPU memory",
                Shortfall::Driver => "the driver is too old",
                Shortfall::Libc => "it needs a newer glibc",
                Shortfall::Card => "no class for this card",
            }),
        }
    }
}
