//! Plan classes: which hosts get which cell.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Result, bail, ensure};
use boincpack_boinc::check_plan_class;
use boincpack_boinc::server::{GpuNeeds, PlanClass};
use boincpack_environment::platform::{MajorMinor, Platform};
use boincpack_environment::recipe::{ClassNames, Recipe};

use crate::Channel;

/// Holds the app and channel, so that one app's needs never change another's, and no version, so
/// that clients drop the files of the last one.
fn name(recipe: &Recipe, platform: &Platform, channel: Channel) -> String {
    let app = channel.app(&recipe.app.name.0);
    match (recipe.class_names(platform), channel) {
        (None, _) => format!("{app}_{}", platform.name.replace('-', "_")),
        (Some(ClassNames::Stable(stable) | ClassNames::Both { stable, .. }), Channel::Stable) => {
            stable.clone()
        }
        (Some(ClassNames::Stable(stable)), Channel::Beta) => format!("{stable}_beta"),
        (Some(ClassNames::Both { beta, .. }), Channel::Beta) => beta.clone(),
    }
}

/// A platform's class for each tier, the smallest first, or its only class.
pub type Tiers = Vec<(Option<String>, PlanClass)>;

/// By the platform's name.
pub fn of(
    recipe: &Recipe,
    platforms: &[&Platform],
    channel: Channel,
) -> Result<BTreeMap<String, Tiers>> {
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
        let own = class(recipe, platform, name.clone());
        ensure!(
            own.gpu.as_ref().is_none_or(|gpu| gpu.admits(gpu.min_capability)),
            "no card of {} is within the compute capabilities under [resources]; drop that platform",
            platform.name
        );
        let class = match classes.remove(&name) {
            Some(other) => shared(own, other)?,
            None => own,
        };
        classes.insert(name, class);
    }
    let tiered = |platform: &&Platform| {
        let tiers = in_tiers(recipe, &classes[&name(recipe, platform, channel)]);
        for (_, class) in &tiers {
            check_plan_class(&class.name, class.gpu.is_some()).map_err(anyhow::Error::msg)?;
        }
        Ok((platform.name.clone(), tiers))
    };
    platforms.iter().map(tiered).collect()
}

/// A class can set no upper limit on memory, so a card gets its largest tier by rank.
fn in_tiers(recipe: &Recipe, class: &PlanClass) -> Tiers {
    /// More than the noise in the scheduler's choice.
    const RANK_STEP: f64 = 1.3;
    let tiers = recipe.resources.tiers();
    let Some(gpu) = class.gpu.as_ref().filter(|_| !tiers.is_empty()) else {
        return vec![(None, class.clone())];
    };
    let tier = |(place, (tier, size)): (usize, &(&str, u64))| {
        let rank = class.rank / RANK_STEP.powi((tiers.len() - 1 - place) as i32);
        let class = PlanClass {
            name: format!("{}_{tier}", class.name),
            gpu: Some(GpuNeeds { ram_mib: Some(mebibytes(*size)), ..gpu.clone() }),
            rank: (rank * 1e6).round() / 1e6,
            ..class.clone()
        };
        (Some(tier.to_string()), class)
    };
    tiers.iter().enumerate().map(tier).collect()
}

fn mebibytes(size: u64) -> u64 {
    size.div_ceil(1 << 20)
}

fn class(recipe: &Recipe, platform: &Platform, name: String) -> PlanClass {
    let resources = &recipe.resources;
    let hundreds = |MajorMinor(major, minor)| 100 * major + minor.min(99);
    let cuda = platform
        .virtual_version("__cuda")
        .map_or(0, |MajorMinor(major, minor)| 1000 * major + 10 * minor);
    PlanClass {
        name,
        cpus: resources.cpus.0,
        gpu: platform.gpu.as_ref().map(|gpu| GpuNeeds {
            min_capability: resources
                .min_compute_capability
                .into_iter()
                .fold(gpu.min_compute_capability, Ord::max),
            max_capability: gpu
                .max_compute_capability
                .into_iter()
                .chain(resources.max_compute_capability)
                .min(),
            min_cuda_version: cuda,
            min_driver_version: hundreds(gpu.min_driver),
            ram_mib: resources.gpu_ram.map(|size| mebibytes(size.0)),
        }),
        min_libc_version: platform.virtual_version("__glibc").map(hundreds),
        rank: platform.rank.0,
    }
}

/// One class for both systems asks for the newer driver, and for no glibc, which Windows lacks.
fn shared(mut first: PlanClass, mut second: PlanClass) -> Result<PlanClass> {
    let driver = [&first, &second]
        .iter()
        .filter_map(|class| Some(class.gpu.as_ref()?.min_driver_version))
        .max();
    for class in [&mut first, &mut second] {
        class.min_libc_version = None;
        if let (Some(gpu), Some(driver)) = (&mut class.gpu, driver) {
            gpu.min_driver_version = driver;
        }
    }
    ensure!(
        first == second,
        "platforms for different GPUs share the plan class `{}`; give each its own",
        first.name
    );
    Ok(first)
}
