//! `try`: one task on each platform of a release.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use boincpack_cache::Builder;
use boincpack_classes::{Host, hosts};
use boincpack_release::read_manifest;
use boincpack_target::{ComputeCapability, Vendor};

use crate::{Offer, TrialWorkunit, TryOutcome, TryRun};

/// What to try, and how.
pub struct TryRequest<'a> {
    /// The release's folder.
    pub release: &'a Path,
    /// The names of platforms or cells. If there are none, all are tried.
    pub platforms: &'a [String],
    /// Inputs in the place of their samples, by name.
    pub inputs: &'a [(String, PathBuf)],
    /// Whether those are all that the task has, as when a result is run again.
    pub takes_no_sample: bool,
    /// The workunit's command line.
    pub arguments: &'a [String],
    /// The stub card, if it is not to be a usual one.
    pub card: Option<ComputeCapability>,
    /// The vendor whose OpenCL cells alone are tried.
    pub vendor: Option<Vendor>,
    /// Where to keep each host's data directory and the outputs.
    pub keep: Option<&'a Path>,
    /// How long each platform may take.
    pub time_limit: Duration,
}

/// Tries each platform, and goes on past one that cannot be run.
pub fn try_release(builder: Builder, request: &TryRequest) -> Result<Vec<Result<TryOutcome>>> {
    let platforms = match request.vendor {
        Some(vendor) => cells_of(vendor, request)?,
        None if request.platforms.is_empty() => all_platforms(request)?,
        None => request.platforms.to_vec(),
    };
    let takes_no_card = |platform: &String| {
        Offer::open(request.release, platform)
            .is_ok_and(|offer| !offer.cell.needs.accelerator.is_gpu())
    };
    ensure!(
        request.card.is_none() || !platforms.iter().all(takes_no_card),
        "--card would change nothing, as only the CPU is used on {}; leave it out",
        platforms.join(" and ")
    );
    let kept = match request.keep {
        Some(folder) => std::path::absolute(folder)?,
        None => tempfile::Builder::new().prefix("boincpack-try-").tempdir()?.keep(),
    };
    let outcomes = platforms.iter().map(|platform| {
        let outcome =
            builder.stage("try", Some(platform), || try_cell(builder, request, platform, &kept));
        outcome.with_context(|| format!("cannot try {platform}"))
    });
    let outcomes = outcomes.collect();
    // Goes only if no task left an output in it.
    let _ = std::fs::remove_dir(&kept);
    Ok(outcomes)
}

/// Its cell in each OpenCL platform, or in each that is named.
fn cells_of(vendor: Vendor, request: &TryRequest) -> Result<Vec<String>> {
    let manifest = read_manifest(request.release)?;
    let cell_in = |name: &str| {
        let is_for_vendor = |name: &String| {
            Offer::open(request.release, name)
                .is_ok_and(|offer| offer.device.is_some_and(|cards| cards.vendor == vendor))
        };
        [format!("{name}/{vendor}"), name.to_owned()].into_iter().find(is_for_vendor)
    };
    let all = manifest.cells_by_platform().filter_map(|cells| cell_in(&cells[0].platform));
    let cells = match request.platforms {
        [] => Some(Vec::from_iter(all)).filter(|cells| !cells.is_empty()),
        named => named.iter().map(|name| cell_in(name)).collect(),
    };
    cells.with_context(|| {
        let place = request.platforms.iter().map(|name| format!(" in {name}")).collect::<String>();
        format!(
            "{} has no OpenCL cell for {}{place}; see `hosts` for what it has, or leave out --gpu",
            manifest.app,
            vendor.title()
        )
    })
}

/// With a card, only the one that the scheduler would choose on each system.
fn all_platforms(request: &TryRequest) -> Result<Vec<String>> {
    let cells = read_manifest(request.release)?.cells;
    let chosen = cells.iter().filter(|cell| {
        let rivals = cells.iter().filter(|rival| rival.boinc_platform == cell.boinc_platform);
        request.card.is_none_or(|card| {
            hosts::best(rivals, &Host::up_to_date(card))
                .is_some_and(|best| best.folder == cell.folder)
        })
    });
    let mut platforms: Vec<String> = chosen.map(|cell| cell.platform.clone()).collect();
    platforms.dedup();
    ensure!(
        !platforms.is_empty(),
        "no class of this release admits that card, so it would get no work"
    );
    Ok(platforms)
}

fn try_cell(
    builder: Builder,
    request: &TryRequest,
    platform: &str,
    kept: &Path,
) -> Result<TryOutcome> {
    let offer = Offer::for_card(request.release, platform, request.card)?;
    let inputs = match request.takes_no_sample {
        true => request.inputs.iter().cloned().collect(),
        false => offer.workunit(request.inputs)?.inputs,
    };
    let workunit = TrialWorkunit { inputs, arguments: request.arguments.to_vec() };
    let folder = kept.join(platform.to_lowercase().replace('/', "-"));
    ensure!(!folder.exists(), "{} exists; remove it, or give another --keep", folder.display());
    let time_limit = request.time_limit;
    // What an interrupted run leaves in the cache, the next one clears.
    let scratch = builder.cache.scratch()?;
    let host =
        &if request.keep.is_some() { folder.join("host") } else { scratch.path().to_owned() };
    let outputs = &folder.join("outputs");
    TryRun { builder, offer: &offer, workunit: &workunit, host, outputs, time_limit }.run()
}
