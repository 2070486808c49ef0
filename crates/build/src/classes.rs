//! Plan classes: which hosts get which cell.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail, ensure};
use boincpack_boinc::server::{GpuNeeds, PlanClass};
use boincpack_boinc::{check_plan_class, without_misread_words};
use boincpack_checks::limits::both_channels_fit;
use boincpack_recipe::{ClassNames, Lock, MajorMinor, Platform, Recipe, cuda};
use boincpack_release::Channel;
use boincpack_release::division::{self, Claim};
use boincpack_target::{CardRange, ComputeCapability, Os};

use crate::groups;

/// Holds the app and channel, so that one app's needs never change another's, and no version, so
/// that clients drop the files of the last one.
fn name(recipe: &Recipe, platform: &Platform, channel: Channel) -> String {
    let app = channel.app(&recipe.app.name.0);
    match (recipe.class_names(platform), channel) {
        (None, _) => {
            let whole = format!("{app}_{}", platform.name.replace('-', "_"));
            without_misread_words(&whole, platform.gpu.is_some())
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

/// One of a platform's classes.
#[derive(Clone)]
pub struct Variant {
    /// The class of all its platform's cards.
    pub whole: PlanClass,
    /// The cards that it is for, if GPU code is split.
    pub cards: Option<CardRange>,
}

impl Variant {
    pub fn group(&self) -> Option<String> {
        self.cards.map(|cards| format!("sm{}", cards.lowest.architecture()))
    }

    pub fn class(&self) -> PlanClass {
        let (Some(cards), Some(group), whole) = (self.cards, self.group(), &self.whole) else {
            return self.whole.clone();
        };
        // With both ends in its name, no class ever comes to admit cards that an older version lacks.
        let end = cards.highest.map_or("up".to_owned(), |card| card.architecture().to_string());
        PlanClass {
            name: format!("{}_{group}_{end}", whole.name),
            gpu: whole.gpu.clone().map(|needs| GpuNeeds { cards, ..needs }),
            ..whole.clone()
        }
    }
}

pub struct Classes {
    /// Each platform's, by group, the lowest first.
    pub by_platform: BTreeMap<String, Vec<Variant>>,
    /// Whether GPU groups are wider than usual, to fit BOINC's limit.
    pub is_widened: bool,
}

impl Classes {
    pub fn of(
        recipe: &Recipe,
        platforms: &[&Platform],
        lock: &Lock,
        channel: Channel,
    ) -> Result<Self> {
        let whole = in_platforms(recipe, platforms, lock, channel)?;
        let with_starts = |starts: usize| {
            let variants = |platform: &&Platform| {
                let usual = groups::usual_starts(toolkit(platform, lock), starts);
                (platform.name.clone(), in_groups(recipe, &whole[&platform.name], &usual))
            };
            let by_platform = platforms.iter().map(variants).collect();
            Self { by_platform, is_widened: false }
        };
        let mut finest_first = (1..=groups::FINEST).rev().map(with_starts);
        let mut classes = finest_first
            .find(|classes| {
                classes.fit_their_share(recipe)
                    && both_channels_fit(classes.count() + classes.twins(platforms))
            })
            .unwrap_or(with_starts(1));
        classes.is_widened = classes.count() < with_starts(groups::FINEST).count();
        for class in classes.by_platform.values().flatten().map(Variant::class) {
            check_plan_class(&class.name, class.gpu.is_some()).map_err(anyhow::Error::msg)?;
        }
        Ok(classes)
    }

    fn fit_their_share(&self, recipe: &Recipe) -> bool {
        // Format 1 has a version for each tier. To count those still keeps a recipe's groups,
        // and so the names of its classes.
        let tiers = recipe.resources.gpu_tiers.len().max(1);
        let versions = |variant: &Variant| if variant.whole.gpu.is_some() { tiers } else { 1 };
        self.by_platform.values().flatten().map(versions).sum::<usize>() <= MOST_SPLIT_VERSIONS
    }

    /// How many more versions it takes to divide the hosts among `platforms`.
    pub fn twins(&self, platforms: &[&Platform]) -> usize {
        let claims = platforms.iter().flat_map(|platform| {
            self.by_platform[&platform.name].iter().map(|own| Claim::of(platform, own.class()))
        });
        division::shares(&Vec::from_iter(claims)).iter().map(|classes| classes.len() - 1).sum()
    }

    pub fn count(&self) -> usize {
        self.by_platform.values().map(Vec::len).sum()
    }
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
            own.gpu.as_ref().is_none_or(|gpu| !gpu.cards.is_empty()),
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

fn in_groups(
    recipe: &Recipe,
    class: &PlanClass,
    usual_starts: &[ComputeCapability],
) -> Vec<Variant> {
    let whole = with_tier_in_name(recipe, class.clone());
    let Some(needs) = class.gpu.as_ref().filter(|_| recipe.pack.split_gpu_code) else {
        return vec![Variant { whole, cards: None }];
    };
    let starts = recipe.pack.gpu_groups.clone().map_or(usual_starts.to_vec(), Vec::from_iter);
    let groups = groups::divide(needs.cards, starts).into_iter();
    groups.map(|cards| Variant { whole: whole.clone(), cards: Some(cards) }).collect()
}

/// A class can set no upper limit on memory, so that of the smallest tier serves all the tiers.
fn with_tier_in_name(recipe: &Recipe, class: PlanClass) -> PlanClass {
    match recipe.resources.tiers().first().filter(|_| class.gpu.is_some()) {
        Some(smallest) => PlanClass { name: format!("{}_{}", class.name, smallest.name), ..class },
        None => class,
    }
}

/// The version of CUDA that a platform's packages are for, if it needs a GPU.
pub fn toolkit(platform: &Platform, lock: &Lock) -> Option<MajorMinor> {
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
    let (resources, ram) = (&recipe.resources, recipe.resources.least_gpu_ram());
    let needs = platform.gpu.as_ref().zip(toolkit).map(|(gpu, toolkit)| {
        let cuda = if resources.older_drivers { cuda::oldest_compatible(toolkit) } else { toolkit };
        let driver = match Some(cuda).cmp(&platform.cuda()) {
            Ordering::Less => cuda::first_driver(cuda),
            Ordering::Equal => gpu.min_driver,
            Ordering::Greater => cuda::first_driver(cuda).max(gpu.min_driver),
        };
        GpuNeeds {
            cards: gpu.cards().overlap(resources.cards()),
            min_cuda_version: cuda.as_cuda_version(),
            min_driver_version: driver.in_hundreds(),
            max_cuda_version: None,
            max_driver_version: None,
            ram_mib: ram.map(|ram| ram.mib),
            reported_ram_mib: ram.map(|ram| ram.reported_mib),
        }
    });
    PlanClass {
        name,
        cpus: resources.cpus.0,
        gpu: needs,
        min_libc_version: platform.virtual_version("__glibc").map(MajorMinor::in_hundreds),
        cpu_feature: platform.processor_level().1.map(str::to_owned),
        needs_windows_10: platform.os == Os::Windows,
        rank: platform.rank.0,
        ..PlanClass::default()
    }
}

/// One class for both systems asks for the newer driver, and for no glibc, which Windows lacks.
fn shared(mut first: PlanClass, mut second: PlanClass) -> Result<PlanClass> {
    if let (Some(one), Some(other)) = (&mut first.gpu, &mut second.gpu)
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
        "platforms for different GPUs share the plan class `{}`; give each its own",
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
        let (recipe, known): (Recipe, _) =
            (toml_file::parse("r".as_ref(), &text)?, Platforms::load(&[])?);
        let platforms = recipe.platforms(&known, &[])?;
        let classes = Classes::of(&recipe, &platforms, &Lock::default(), Channel::Stable)?;
        Ok(classes.by_platform["linux-cuda113"].iter().map(Variant::class).collect())
    }

    #[test]
    fn each_group_has_one_class_for_all_tiers_under_the_name_of_the_smallest() {
        let tables = "[resources]\ngpu_tiers = { small = '2 GiB', large = '8 GiB' }\n\
                      [pack]\nsplit_gpu_code = true\ngpu_groups = ['7.5']";
        let classes = classes(tables).unwrap();
        let names = classes.iter().map(|class| class.name.trim_start_matches("A_linux_cuda113_"));
        assert!(names.eq(["small_sm35_74", "small_sm75_up"]));
        assert_eq!(classes[0].gpu.as_ref().unwrap().least_ram_mib(), Some(1843));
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
