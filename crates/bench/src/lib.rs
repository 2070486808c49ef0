//! Measures a recipe against the usual ways of shipping it, on the same files, in one run.
#![cfg(unix)]

pub mod data;
mod limits;
mod measure;
mod options;
mod our_host;
mod ours;
mod peers;
mod report;
pub mod results;
mod rounds;
pub mod same_files;
pub mod scaling;
pub mod submitting;
pub mod wheels;

use anyhow::Result;
use boincpack_cache::Builder;
use boincpack_recipe::{Platform, Recipe};

pub use limits::Limits;
pub use options::BenchOptions;
pub use peers::Peer;
pub use report::{BenchReport, Goal, SameFiles};
pub use rounds::{Spread, Way};

/// Measures one Linux platform of a recipe, our way and each peer's.
pub fn run(
    builder: Builder,
    recipe: &Recipe,
    platform: &Platform,
    options: &BenchOptions,
) -> Result<BenchReport> {
    let bench = ours::Bench::new(builder, recipe, platform, options)?;

    let (whole, packing) = bench.pack_whole_from_cold()?;
    let shipped = bench.release_as_shipped()?;
    let updates = bench.updates(&shipped)?;
    let checks = bench.static_checks()?;
    let builder_peak_memory = measure::own_peak_memory().max(packing.own_peak_memory);
    // The targets stand against the `.txz` way, so it always comes, and first.
    let mut peers = vec![Peer::Txz];
    peers.extend(options.peers.iter().filter(|peer| **peer != Peer::Txz));
    let same_files = same_files::measure(&bench, &whole, packing, Some(&shipped), &peers)?;
    let split =
        if options.splits && shipped.has_gpu_code() { Some(bench.split(&shipped)?) } else { None };
    bench.clean_up()?;

    let mut report = BenchReport::new(recipe, platform, same_files, updates, builder_peak_memory);
    report.targets.push(Goal::at_most("static checks", checks.seconds, 20.0, " s"));
    if let Some(split) = split {
        report.add_split(split);
    }
    Ok(report)
}
