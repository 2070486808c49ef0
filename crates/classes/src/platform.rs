//! One platform's classes, and what its files add to them.

use std::collections::BTreeMap;

use boincpack_model::{Accelerator, CudaNeeds, NamedClass, OpenClNeeds, PlanClass};
use boincpack_recipe::Platform;
use boincpack_target::{CardRange, MajorMinor, ProcessorLevel, cuda};

use crate::groups;

/// The classes of one platform's cells, which differ only in their cards.
#[derive(Clone)]
pub struct PlatformClasses<'a> {
    /// The platform.
    pub platform: &'a Platform,
    /// The class of all its cards, or with OpenCL of its first vendor's.
    pub whole: NamedClass,
    /// The groups that GPU code is split for, the lowest first. Empty if it is not split.
    pub groups: Vec<CardRange>,
    /// A sentence for each floor that a file has raised.
    pub raised_floors: Vec<String>,
    /// The version of CUDA that its packages are for.
    pub(crate) toolkit: Option<MajorMinor>,
    /// With OpenCL, each vendor has a cell, and all have the same files.
    pub(crate) vendors: Vec<VendorClass>,
}

/// What one vendor's class has of its own.
#[derive(Clone)]
pub(crate) struct VendorClass {
    pub needs: OpenClNeeds,
    pub tags: BTreeMap<String, Vec<String>>,
}

impl PlatformClasses<'_> {
    /// Each cell's group, such as `sm75` or `amd`, and its class, in the order of `groups`.
    pub fn cells(&self) -> Vec<(Option<String>, NamedClass)> {
        let for_group = |cards: &CardRange| {
            let group = format!("sm{}", cards.lowest.architecture());
            // With both ends in its name, no class ever comes to admit cards that an older version lacks.
            let end = cards.highest.map_or("up".to_owned(), |card| card.architecture().to_string());
            let mut named = self.whole_named(&format!("{group}_{end}"));
            if let Some(cuda) = named.class.accelerator.cuda_mut() {
                cuda.cards = *cards;
            }
            (Some(group), named)
        };
        let for_vendor = |VendorClass { needs, tags }: &VendorClass| {
            let mut named = self.whole_named(needs.vendor.gpu_type());
            named.class.accelerator = Accelerator::OpenCl(needs.clone());
            named.class.tags = tags.clone();
            (Some(needs.vendor.to_string()), named)
        };
        let cells = Vec::from_iter(
            self.groups.iter().map(for_group).chain(self.vendors.iter().map(for_vendor)),
        );
        if cells.is_empty() { vec![(None, self.whole.clone())] } else { cells }
    }

    fn whole_named(&self, ending: &str) -> NamedClass {
        let mut named = self.whole.clone();
        for name in [&mut named.class.name, &mut named.other_name] {
            *name += &format!("_{ending}");
        }
        named
    }

    /// The groups that it would have if it were split as finely as is usual.
    pub fn usual_groups(&self) -> Vec<CardRange> {
        let starts = groups::usual_starts(self.toolkit, groups::FINEST);
        let cuda = self.whole.class.accelerator.cuda();
        cuda.map_or(Vec::new(), |cuda| groups::divide(cuda.cards, starts))
    }

    /// Why its class asks for a newer driver than the platform does, if that is so.
    pub fn why_newer_driver(&self) -> Option<String> {
        let name = &self.platform.name;
        let (toolkit, own) = self.toolkit.zip(self.platform.cuda())?;
        let needs = self.whole.class.accelerator.cuda()?;
        let why = match toolkit > own {
            true => format!("The packages of {name} need CUDA {toolkit}, not {own}"),
            false => format!("{name} shares its class with a platform that needs a newer CUDA"),
        };
        let driver = needs.min_driver_version / 100;
        (needs.min_cuda_version > own.as_cuda_version())
            .then(|| format!("{why}, so its class asks for driver {driver} or later."))
    }

    /// Keeps only the drivers that read the PTX of these run-time compilers, and says so.
    /// A lock has seen to that for the packages in it, but not for an adopted environment.
    pub fn narrow_to(&mut self, compilers: impl Iterator<Item = MajorMinor>) -> Option<String> {
        let needs = self.whole.class.accelerator.cuda_mut()?;
        let admitted = MajorMinor::of_cuda_version(needs.min_cuda_version);
        // Another major version is another platform, and the checks say so.
        let newest =
            compilers.filter(|version| *version > admitted && version.0 == admitted.0).max()?;
        let driver = cuda::first_driver(newest);
        needs.min_cuda_version = newest.as_cuda_version();
        needs.min_driver_version = needs.min_driver_version.max(driver.in_hundreds());
        Some(format!(
            "The run-time compiler of {} is of CUDA {newest}, not {admitted}, so its class asks for driver {} or later.",
            self.platform.name, driver.0
        ))
    }

    /// Takes these groups in the place of its own, and says what that has changed.
    pub fn regroup(&mut self, groups: Vec<CardRange>) -> Option<String> {
        let name = &self.platform.name;
        let planned = std::mem::replace(&mut self.groups, groups).len();
        match self.groups.len() {
            count if count == planned => None,
            0 => Some(format!(
                "The GPU code of {name} is not split, as that would spare next to nothing."
            )),
            count => Some(format!(
                "The {planned} groups of {name} become {count}, as some would get the same files."
            )),
        }
    }

    /// Asks for a newer glibc than the platform's if a file does. `why` names that file.
    pub fn require_glibc(&mut self, needed: MajorMinor, why: &str) {
        let least = self.whole.class.min_libc_version.as_mut();
        if let Some(least) = least.filter(|least| **least < needed.in_hundreds()) {
            let assumed = MajorMinor::of_hundreds(std::mem::replace(least, needed.in_hundreds()));
            self.note_raised(format!("glibc {needed}, not {assumed}"), why);
        }
    }

    /// The same for a newer processor.
    pub fn require_processor(&mut self, needed: ProcessorLevel, why: &str) {
        if let Some(feature) = needed.feature().filter(|_| self.whole.class.processor < needed) {
            self.whole.class.processor = needed;
            self.note_raised(format!("a processor with {feature}"), why);
        }
    }

    fn note_raised(&mut self, floor: String, why: &str) {
        let name = &self.platform.name;
        self.raised_floors.push(format!("Hosts of {name} need {floor}, as {why}."));
    }
}

/// The class to serve while either version may be the one in service.
///
/// An upper bound on the driver or C library only leaves hosts to another class, which may have no
/// version yet, so of those the looser holds.
pub fn stricter(old: &PlanClass, new: &PlanClass) -> PlanClass {
    let looser = |old: Option<u32>, new: Option<u32>| Some(old?.max(new?));
    let nvidia =
        old.accelerator.nvidia().zip(new.accelerator.nvidia()).map(|(old, new)| CudaNeeds {
            cards: old.cards.overlap(new.cards),
            min_cuda_version: old.min_cuda_version.max(new.min_cuda_version),
            max_cuda_version: looser(old.max_cuda_version, new.max_cuda_version),
            min_driver_version: old.min_driver_version.max(new.min_driver_version),
            max_driver_version: looser(old.max_driver_version, new.max_driver_version),
            ram_mib: old.ram_mib.max(new.ram_mib),
            reported_ram_mib: old.least_ram_mib().max(new.least_ram_mib()),
        });
    let accelerator = match (&old.accelerator, &new.accelerator, nvidia) {
        (Accelerator::Cuda(_), Accelerator::Cuda(_), Some(nvidia)) => Accelerator::Cuda(nvidia),
        (Accelerator::OpenCl(old), Accelerator::OpenCl(new), nvidia) => {
            Accelerator::OpenCl(OpenClNeeds {
                vendor: new.vendor,
                min_opencl_version: old.min_opencl_version.max(new.min_opencl_version),
                double_precision: old.double_precision || new.double_precision,
                ram: old.ram.into_iter().chain(new.ram).max_by_key(|ram| ram.reported_mib),
                nvidia,
            })
        }
        (_, new, _) => new.clone(),
    };
    // Tasks of either version must fit the cores that they get.
    let cpus = old.cpus.max(new.cpus);
    let most_cpus = old.most_cpus.min(new.most_cpus).filter(|most| f64::from(*most) > cpus);
    PlanClass {
        cpus,
        most_cpus,
        accelerator,
        processor: old.processor.max(new.processor),
        min_libc_version: old.min_libc_version.max(new.min_libc_version),
        max_libc_version: looser(old.max_libc_version, new.max_libc_version),
        ..new.clone()
    }
}
