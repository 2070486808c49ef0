//! Measures a recipe against the usual ways of shipping it, on the same files, in one run.
#![cfg(unix)]

mod limits;
mod measure;
mod our_host;
mod ours;
mod peers;
mod report;
mod rounds;
pub mod same_files;
pub mod scaling;
pub mod wheels;

use std::path::Path;

use anyhow::Result;
use boincpack_cache::Builder;
use boincpack_packer::Compression;
use boincpack_recipe::{Platform, Recipe};

pub use limits::Limits;
pub use peers::Peer;
pub use report::{BenchReport, Goal, Way};
pub use rounds::Spread;

/// What to measure, and where.
pub struct BenchOptions<'a> {
    /// Holds the peers' archives between runs.
    pub work: &'a Path,
    /// The peers besides `.txz`, which is always measured.
    pub peers: &'a [Peer],
    /// How hard our packs are compressed.
    pub compression: Compression,
    /// Take our packs, and the time that they took, from an earlier run too.
    pub keep_packs: bool,
    /// Also measure a release with split GPU code, if there is any.
    pub splits: bool,
    /// The Linux launcher of an earlier boincpack, to start the same files with.
    pub earlier_launcher: Option<&'a Path>,
}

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
    let same_files = same_files::measure(&bench, &whole, packing, Some(&shipped), options)?;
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
