//! Plan classes: which hosts get which cell.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::check_plan_class;
use boincpack_boinc::server::{GpuNeeds, PlanClass};
use boincpack_environment::platform::{MajorMinor, Platform};
use boincpack_environment::recipe::{ClassNames, Recipe};

use crate::Channel;

/// Holds the app and channel, so that one app's needs never change another's, and no version, so
/// that clients drop the files of the last one.
pub fn name(recipe: &Recipe, platform: &Platform, app: &str, channel: Channel) -> String {
    match (recipe.class_names(platform), channel) {
        (None, _) => format!("{app}_{}", platform.name.replace('-', "_")),
        (Some(ClassNames::Stable(stable) | ClassNames::Both { stable, .. }), Channel::Stable) => {
            stable.clone()
        }
        (Some(ClassNames::Stable(stable)), Channel::Beta) => format!("{stable}_beta"),
        (Some(ClassNames::Both { beta, .. }), Channel::Beta) => beta.clone(),
    }
}

pub fn for_platforms(
    recipe: &Recipe,
    platforms: &[&Platform],
    app: &str,
    channel: Channel,
) -> Result<Vec<PlanClass>> {
    let mut classes: BTreeMap<String, PlanClass> = BTreeMap::new();
    let mut taken = HashMap::new();
    for platform in platforms {
        let name = name(recipe, platform, app, channel);
        let in_recipe = || recipe.path().display().to_string();
        check_plan_class(&name, platform.gpu.is_some())
            .map_err(anyhow::Error::msg)
            .with_context(in_recipe)?;
        if let Some(ClassNames::Both { stable, beta }) = recipe.class_names(platform) {
            ensure!(
                stable != beta,
                "{}: both channels have the plan class `{name}`; give each its own",
                in_recipe()
            );
        }
        if let Some(other) = taken.insert((&platform.boinc_platform, name.clone()), &platform.name)
        {
            bail!(
                "{}: {other} and {} both have the plan class `{name}`; give each its own",
                in_recipe(),
                platform.name
            );
        }
        let own = class(recipe, platform, name.clone());
        let class = match classes.remove(&name) {
            Some(other) => shared(own, other).with_context(in_recipe)?,
            None => own,
        };
        classes.insert(name, class);
    }
    Ok(classes.into_values().collect())
}

fn class(recipe: &Recipe, platform: &Platform, name: String) -> PlanClass {
    let hundreds = |MajorMinor(major, minor)| 100 * major + minor.min(99);
    let cuda = platform
        .virtual_version("__cuda")
        .map_or(0, |MajorMinor(major, minor)| 1000 * major + 10 * minor);
    PlanClass {
        name,
        cpus: recipe.resources.cpus.0,
        gpu: platform.gpu.as_ref().map(|gpu| GpuNeeds {
            min_capability: gpu.min_compute_capability,
            max_capability: gpu.max_compute_capability,
            min_cuda_version: cuda,
            min_driver_version: hundreds(gpu.min_driver),
            ram_mib: recipe.resources.gpu_ram.map(|size| size.0.div_ceil(1 << 20)),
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
