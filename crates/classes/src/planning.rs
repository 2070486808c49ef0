//! The class that each of a recipe's platforms starts with, and its name.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail, ensure};
use boincpack_boinc::server::both_channels_fit;
use boincpack_boinc::{check_plan_class, without_misread_words};
use boincpack_model::{Accelerator, Channel, CudaNeeds, NamedClass, OpenClNeeds, PlanClass};
use boincpack_recipe::{ClassNames, Lock, Platform, Recipe};
use boincpack_target::{CardRange, ComputeCapability, MajorMinor, Os, Vendor, cuda};

use crate::division::{self, Claim};
use crate::platform::VendorClass;
use crate::{PlatformClasses, groups};

/// Holds the app and channel, so that one app's needs never change another's, and no version, so
/// that clients drop the files of the last one.
fn name(recipe: &Recipe, platform: &Platform, channel: Channel) -> String {
    let app = channel.app(&recipe.app.name.0);
    match (recipe.class_names(platform), channel) {
        (None, _) => {
            let whole = format!("{app}_{}", platform.name.replace('-', "_"));
            let toolkit =
                platform.gpu.as_ref().map(|_| "cuda").or(platform.opencl.map(|_| "opencl"));
            // A platform of the user's may lack the word.
            let whole = if toolkit == Some("opencl") && !whole.contains("opencl") {
                whole + "_opencl"
            } else {
                whole
            };
            without_misread_words(&whole, toolkit.as_slice())
        }
        (Some(ClassNames::Stable(stable) | ClassNames::Both { stable, .. }), Channel::Stable) => {
            stable.clone()
        }
        (Some(ClassNames::Stable(stable)), Channel::Beta) => format!("{stable}_beta"),
        (Some(ClassNames::Both { beta, .. }), Channel::Beta) => beta.clone(),
    }
}

/// A channel's share of the 100 versions that a project can load, which leaves room for other apps.
const MOST_SPLIT_VERSIONS: usize = 40;

/// The classes of all of a recipe's platforms, before the hosts are divided among them.
pub struct Classes<'a> {
    /// Each platform's.
    pub platforms: Vec<PlatformClasses<'a>>,
    /// Whether GPU groups are wider than usual, to fit BOINC's limit.
    pub is_widened: bool,
}

impl<'a> Classes<'a> {
    /// As far as the recipe and its lock tell.
    pub fn of(
        recipe: &Recipe,
        platforms: &[&'a Platform],
        lock: &Lock,
        channel: Channel,
    ) -> Result<Self> {
        let own = in_platforms(recipe, platforms, lock, channel)?;
        let other = in_platforms(recipe, platforms, lock, channel.other())?;
        let with_starts = |starts: usize| {
            let platforms = platforms.iter().map(|platform| {
                let toolkit = toolkit(platform, lock);
                let class = with_tier_in_name(recipe, own[&platform.name].clone());
                let other_name = with_tier_in_name(recipe, other[&platform.name].clone()).name;
                let groups = groups_of(recipe, &class, groups::usual_starts(toolkit, starts));
                PlatformClasses {
                    platform,
                    toolkit,
                    whole: NamedClass { class, other_name },
                    groups,
                    vendors: vendor_classes(recipe, platform),
                    raised_floors: Vec::new(),
                }
            });
            Self { platforms: platforms.collect(), is_widened: false }
        };
        let fits = |classes: &Self| {
            classes.count() <= MOST_SPLIT_VERSIONS
                && both_channels_fit(classes.count() + count_twins(&classes.platforms))
        };
        let mut classes =
            (1..=groups::FINEST).rev().map(with_starts).find(fits).unwrap_or(with_starts(1));
        classes.is_widened = classes.count() < with_starts(groups::FINEST).count();
        for (_, NamedClass { class, other_name }) in
            classes.platforms.iter().flat_map(PlatformClasses::cells)
        {
            for name in [&class.name, &other_name] {
                check_plan_class(name, &class.accelerator.words()).map_err(anyhow::Error::msg)?;
            }
        }
        Ok(classes)
    }

    /// How many cells they make, without twins.
    pub fn count(&self) -> usize {
        self.platforms.iter().map(|classes| classes.cells().len()).sum()
    }
}

/// How many more versions it takes to divide the hosts among these platforms.
pub fn count_twins(platforms: &[PlatformClasses]) -> usize {
    let claims = platforms.iter().flat_map(|own| {
        let Platform { name, boinc_platform, .. } = own.platform;
        own.cells().into_iter().map(move |(_, named)| Claim {
            platform: name,
            boinc_platform,
            processor: own.platform.processor_level(),
            class: named.class,
        })
    });
    division::shares(&Vec::from_iter(claims)).iter().map(|classes| classes.len() - 1).sum()
}

fn in_platforms(
    recipe: &Recipe,
    platforms: &[&Platform],
    lock: &Lock,
    channel: Channel,
) -> Result<BTreeMap<String, PlanClass>> {
    let mut classes: BTreeMap<String, PlanClass> = BTreeMap::new();
    let mut taken = HashMap::new();
    for platform in platforms {
        let name = name(recipe, platform, channel);
        if let Some(ClassNames::Both { stable, beta }) = recipe.class_names(platform) {
            ensure!(
                stable != beta,
                "both channels have the plan class `{name}`; give each its own"
            );
        }
        if let Some(other) = taken.insert((&platform.boinc_platform, name.clone()), &platform.name)
        {
            bail!(
                "{other} and {} both have the plan class `{name}`; give each its own",
                platform.name
            );
        }
        let own = class(recipe, platform, toolkit(platform, lock), name.clone());
        ensure!(
            own.accelerator.nvidia().is_none_or(|gpu| !gpu.cards.is_empty()),
            "no card of {} is within the compute capabilities under [resources]; drop that platform",
            platform.name
        );
        let class = match classes.remove(&name) {
            Some(other) => shared(own, other)?,
            None => own,
        };
        classes.insert(name, class);
    }
    let own = |platform: &&Platform| {
        (platform.name.clone(), classes[&name(recipe, platform, channel)].clone())
    };
    Ok(platforms.iter().map(own).collect())
}

fn groups_of(
    recipe: &Recipe,
    class: &PlanClass,
    usual_starts: Vec<ComputeCapability>,
) -> Vec<CardRange> {
    let starts = recipe.pack.gpu_groups.clone().map_or(usual_starts, Vec::from_iter);
    let split = class.accelerator.cuda().filter(|_| recipe.pack.split_gpu_code);
    split.map_or(Vec::new(), |cuda| groups::divide(cuda.cards, starts))
}

/// A class can set no upper limit on memory, so that of the smallest tier serves all the tiers.
fn with_tier_in_name(recipe: &Recipe, class: PlanClass) -> PlanClass {
    match recipe.resources.tiers().first().filter(|_| class.accelerator.is_gpu()) {
        Some(smallest) => PlanClass { name: format!("{}_{}", class.name, smallest.name), ..class },
        None => class,
    }
}

/// The version of CUDA that a platform's packages are for, if it needs a GPU.
fn toolkit(platform: &Platform, lock: &Lock) -> Option<MajorMinor> {
    let own = platform.cuda()?;
    let raised = lock.platform.get(&platform.name).and_then(|section| section.cuda);
    Some(raised.filter(|raised| raised.0 == own.0).map_or(own, |raised| raised.max(own)))
}

fn class(
    recipe: &Recipe,
    platform: &Platform,
    toolkit: Option<MajorMinor>,
    name: String,
) -> PlanClass {
    let resources = &recipe.resources;
    let ram = recipe.resources.least_gpu_ram();
    let needs = platform.gpu.as_ref().zip(toolkit).map(|(gpu, toolkit)| {
        let cuda = if resources.older_drivers { cuda::oldest_compatible(toolkit) } else { toolkit };
        let driver = match Some(cuda).cmp(&platform.cuda()) {
            Ordering::Less => cuda::first_driver(cuda),
            Ordering::Equal => gpu.min_driver,
            Ordering::Greater => cuda::first_driver(cuda).max(gpu.min_driver),
        };
        Accelerator::Cuda(CudaNeeds {
            cards: gpu.cards().overlap(resources.cards()),
            min_cuda_version: cuda.as_cuda_version(),
            min_driver_version: driver.in_hundreds(),
            max_cuda_version: None,
            max_driver_version: None,
            ram_mib: ram.map(|ram| ram.mib),
            reported_ram_mib: ram.map(|ram| ram.reported_mib),
        })
    });
    let first_vendor = vendor_classes(recipe, platform).into_iter().next();
    let accelerator =
        needs.or(first_vendor.map(|own| Accelerator::OpenCl(own.needs))).unwrap_or_default();
    PlanClass {
        name,
        cpus: resources.cpus.least.0,
        most_cpus: resources.cpus.most.filter(|_| !accelerator.is_gpu()),
        tags: recipe.class_tags.of(platform, accelerator.vendor()),
        accelerator,
        min_libc_version: platform.virtual_version("__glibc").map(MajorMinor::in_hundreds),
        processor: platform.processor_level(),
        needs_windows_10: matches!(platform.os, Os::Windows),
        rank: platform.rank.0,
        ..PlanClass::default()
    }
}

/// Empty unless `platform` is for OpenCL.
fn vendor_classes(recipe: &Recipe, platform: &Platform) -> Vec<VendorClass> {
    let resources = &recipe.resources;
    let Some(version) = resources.opencl_on(platform) else {
        return Vec::new();
    };
    let of_vendor = |vendor| VendorClass {
        needs: OpenClNeeds {
            vendor,
            min_opencl_version: version.in_hundreds(),
            double_precision: resources.double_precision,
            ram: resources.least_gpu_ram(),
            nvidia: (vendor == Vendor::Nvidia).then(|| CudaNeeds {
                cards: resources.cards(),
                min_cuda_version: 0,
                max_cuda_version: None,
                min_driver_version: 0,
                max_driver_version: None,
                ram_mib: None,
                reported_ram_mib: None,
            }),
        },
        tags: recipe.class_tags.of(platform, Some(vendor)),
    };
    resources.vendors().into_iter().map(of_vendor).collect()
}

/// One class for both systems asks for the newer driver, and for no glibc, which Windows lacks.
fn shared(mut first: PlanClass, mut second: PlanClass) -> Result<PlanClass> {
    if let (Some(one), Some(other)) = (first.accelerator.cuda_mut(), second.accelerator.cuda_mut())
        && one.min_cuda_version / 1000 == other.min_cuda_version / 1000
    {
        one.min_driver_version = one.min_driver_version.max(other.min_driver_version);
        one.min_cuda_version = one.min_cuda_version.max(other.min_cuda_version);
        other.min_driver_version = one.min_driver_version;
        other.min_cuda_version = one.min_cuda_version;
    }
    for class in [&mut first, &mut second] {
        class.min_libc_version = None;
        class.needs_windows_10 = true;
        class.is_for_both_systems = true;
    }
    ensure!(
        first == second,
        "platforms with different GPUs or tags share the plan class `{}`; give each its own",
        first.name
    );
    Ok(first)
}

#[cfg(test)]
mod tests {
    use boincpack_recipe::{Platforms, toml_file};

    use super::*;

    fn classes(tables: &str) -> Result<Vec<PlanClass>> {
        let text = format!(
            "[app]\nname = 'A'\nversion = '1.00'\nplatforms = ['linux-cuda113', 'windows-cuda113']\n\
             [env]\n[[task]]\nname = 't'\nrun = ['t']\n{tables}"
        );
        let recipe: Recipe = toml_file::parse("r".as_ref(), &text)?;
        let known = Platforms::load(&[])?;
        let platforms = recipe.platforms(&known, &[])?;
        let classes = Classes::of(&recipe, &platforms, &Lock::default(), Channel::Stable)?;
        Ok(classes.platforms[0].cells().into_iter().map(|(_, named)| named.class).collect())
    }

    #[test]
    fn each_group_has_one_class_for_all_tiers_under_the_name_of_the_smallest() {
        let tables = "[resources]\ngpu_tiers = { small = '2 GiB', large = '8 GiB' }\n\
                      [pack]\nsplit_gpu_code = true\ngpu_groups = ['7.5']";
        let classes = classes(tables).unwrap();
        let names = classes.iter().map(|class| class.name.trim_start_matches("A_linux_cuda113_"));
        assert!(names.eq(["small_sm35_74", "small_sm75_up"]));
        assert_eq!(classes[0].accelerator.least_ram_mib(), Some(1843));
    }

    #[test]
    fn a_class_that_windows_shares_asks_for_no_glibc_and_one_with_no_card_is_refused() {
        assert!(classes("").unwrap()[0].min_libc_version.is_some());
        assert_eq!(
            classes("[plan_classes]\ncuda113 = 'cuda1131'").unwrap()[0].min_libc_version,
            None
        );
        assert!(classes("[resources]\nmax_compute_capability = '3.0'").is_err());
    }
}
