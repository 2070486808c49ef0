//! A split release, against the wheels that it is made of.

use anyhow::{Result, ensure};
use boincpack_cache::Builder;
use boincpack_recipe::{Platform, Recipe};
use boincpack_target::ComputeCapability;
use boincpack_wheels::WheelSizes;
use serde::Serialize;

use crate::ours::Bench;
use crate::report::Goal;
use crate::rounds::Way;
use crate::{BenchOptions, measure};

/// One card, and the most that its host may download, as a share of the wheels.
struct CardTargets {
    architecture: u32,
    split_alone: f64,
    as_shipped: f64,
}

const CARDS: [CardTargets; 2] = [
    CardTargets { architecture: 86, split_alone: 0.21, as_shipped: 0.10 },
    CardTargets { architecture: 120, split_alone: 0.225, as_shipped: 0.115 },
];
/// For four tasks, as a share of the wheels and one install of them.
const MOST_DISK: f64 = 0.35;

/// What hosts download and keep, against the wheels.
#[derive(Serialize)]
pub struct AgainstWheels {
    /// The wheels themselves.
    pub wheels: WheelSizes,
    /// Our figures for each card, with the split alone and as shipped.
    pub ways: Vec<Way>,
    /// Each goal, and whether it was met.
    pub targets: Vec<Goal>,
}

/// Builds two split releases: with none of the recipe's other savings, and with all of them.
pub fn run(
    builder: Builder,
    recipe: &Recipe,
    platform: &Platform,
    options: &BenchOptions,
) -> Result<AgainstWheels> {
    ensure!(platform.gpu.is_some(), "--wheels measures split GPU code, so it needs a GPU platform");
    let bench = Bench::new(builder, recipe, platform, options)?;
    let wheels = bench.wheels()?.sizes;
    ensure!(wheels.download > 0, "{} has no wheels on {}", recipe.path().display(), platform.name);
    let cards = CARDS.map(|targets| ComputeCapability::of_architecture(targets.architecture));
    let alone = bench.release_split_alone(&cards)?;
    let shipped = bench.release_split(&cards)?;
    let builder_peak_memory = measure::own_peak_memory();

    let mut ways = Vec::new();
    let mut targets = Vec::new();
    for (card, CardTargets { split_alone, as_shipped, .. }) in cards.into_iter().zip(CARDS) {
        let (Some(alone), Some(shipped)) = (alone.for_card(card)?, shipped.for_card(card)?) else {
            continue;
        };
        let alone = bench.starts(&alone, &format!("split alone, for {card}"))?;
        let shipped = bench.starts(&shipped, &format!("as shipped, for {card}"))?;
        for (way, bound) in [(&alone, split_alone), (&shipped, as_shipped)] {
            let share = way.download as f64 / wheels.download as f64;
            targets.push(Goal::at_most(&format!("download, {}", way.name), share, bound, "x"));
        }
        let share =
            shipped.disk_for_four_tasks as f64 / (wheels.download + wheels.installed) as f64;
        let name = format!("disk for four tasks, {}", shipped.name);
        targets.push(Goal::at_most(&name, share, MOST_DISK, "x"));
        ways.extend([alone, shipped]);
    }
    targets.push(Goal::builder_memory(builder_peak_memory));
    bench.clean_up()?;
    Ok(AgainstWheels { wheels, ways, targets })
}
