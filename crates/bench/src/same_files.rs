//! Our way against each peer's, and against the machine's limits.

use anyhow::{Result, ensure};
use boincpack_cache::Builder;
use boincpack_pack::SplitFiles;
use boincpack_recipe::{Platform, Recipe};
use boincpack_release::verify;
use boincpack_support::progress::Silent;

use crate::limits::{BareInstall, Limits, one_pass_seconds};
use crate::measure::{Cost, seconds};
use crate::our_host::{BenchRelease, OurWay};
use crate::ours::Bench;
use crate::peers::PackedPeer;
use crate::report::{Goal, SameFiles};
use crate::rounds::{Contender, ROUNDS, Spread, Way, in_turn};
use crate::{BenchOptions, Peer};

/// Measures this alone, which compresses the environment at full effort only once.
pub fn run(
    builder: Builder,
    recipe: &Recipe,
    platform: &Platform,
    options: &BenchOptions,
) -> Result<SameFiles> {
    let bench = Bench::new(builder, recipe, platform, options)?;
    let (whole, packing) = bench.pack_whole_from_cold()?;
    let figures = measure(&bench, &whole, packing, None, options.peers)?;
    bench.clean_up()?;
    Ok(figures)
}

/// The starts of `shipped` are timed in the same turns, and come second among the ways.
pub(crate) fn measure(
    bench: &Bench,
    whole: &BenchRelease,
    packing: Cost,
    shipped: Option<&BenchRelease>,
    peers: &[Peer],
) -> Result<SameFiles> {
    let (kinds, peers) = pack_peers(bench, whole, peers)?;
    let mut ours = vec![OurWay::new(whole, "boincpack, same files")];
    ours.extend(shipped.map(|shipped| OurWay::new(shipped, "boincpack, as shipped")));
    let mut contenders = Vec::from_iter(ours.iter().map(|way| way as &dyn Contender));
    contenders.extend(peers.iter().map(|peer| peer as &dyn Contender));
    let (mut ways, limits) = time_starts(bench, &contenders, whole)?;
    ways[0].packing = Some(packing);

    let same = &ways[0];
    let of_peers = &ways[ours.len()..][..peers.len()];
    let mut targets = start_and_download_goals(same, of_peers, &limits);
    if let Some(place) = kinds.iter().position(|peer| *peer == Peer::CondaPack) {
        targets.extend(quick_goals(bench, &of_peers[place])?);
    }
    targets.extend(rebuild_goals(bench)?);
    Ok(SameFiles { ways, limits, targets })
}

/// Those of `wanted` that can ship this environment.
fn pack_peers(
    bench: &Bench,
    whole: &BenchRelease,
    wanted: &[Peer],
) -> Result<(Vec<Peer>, Vec<PackedPeer>)> {
    let tree = bench.unpack(whole)?;
    let mut kinds = wanted.to_vec();
    if kinds.contains(&Peer::Uv) && !tree.wheels.exists() {
        bench.builder.reporter.note("uv is left out, as the recipe has no wheels.");
        kinds.retain(|peer| *peer != Peer::Uv);
    }
    ensure!(!kinds.is_empty(), "no peer is left to measure; name another with --peers");
    let packed = kinds.iter().map(|peer| peer.pack(bench.builder, &tree, &bench.work));
    let packed = packed.collect::<Result<_>>()?;
    fs_err::remove_dir_all(&tree.folder)?;
    Ok((kinds, packed))
}

fn time_starts(
    bench: &Bench,
    contenders: &[&dyn Contender],
    whole: &BenchRelease,
) -> Result<(Vec<Way>, Limits)> {
    let bare = BareInstall::of(whole)?;
    let host = bench.scratch.join("host");
    let mut write = Vec::new();
    let mut decompress = Vec::new();
    let ways = in_turn(contenders, &host, bench.builder.reporter, || {
        crate::measure::touch_memory(2 * whole.version.index.installed_size())?;
        write.push(bare.write_seconds(&host)?);
        decompress.push(bare.decompress_seconds()?);
        Ok(())
    })?;
    Ok((ways, Limits { write: Spread::of(write), decompress: Spread::of(decompress) }))
}

fn start_and_download_goals(ours: &Way, peers: &[Way], limits: &Limits) -> Vec<Goal> {
    let least = |figure: fn(&Way) -> f64| peers.iter().map(figure).fold(f64::INFINITY, f64::min);
    let fastest = least(|way| way.first_start_seconds);
    let smallest = least(|way| way.download as f64);
    let start = ours.first_start_seconds;
    let limit = limits.write.median + limits.decompress.median;
    vec![
        Goal::faster("first start, against the fastest peer", fastest / start, 1.5),
        Goal::at_most("first start, of the summed limits", start / limit, 1.2, "x"),
        Goal::faster(
            "first task at 100 Mbit/s, against the best peer",
            least(Way::first_task_seconds) / ours.first_task_seconds(),
            1.0,
        ),
        Goal::at_most(
            "download, of the smallest peer's",
            ours.download as f64 / smallest,
            0.95,
            "x",
        ),
    ]
}

fn quick_goals(bench: &Bench, conda_pack: &Way) -> Result<[Goal; 2]> {
    let (download, cost) = bench.quick_from_cold()?;
    let theirs = conda_pack.packing.map_or(f64::NAN, |packing| packing.seconds);
    let share = download as f64 / conda_pack.download as f64;
    Ok([
        Goal::faster("release --quick, against conda-pack", theirs / cost.seconds, 1.0),
        Goal::at_most("its download, of conda-pack's", share, 1.0, "x"),
    ])
}

fn rebuild_goals(bench: &Bench) -> Result<[Goal; 2]> {
    let (split, after_change) = bench.script_changes()?;
    bench.builder.reporter.step("Timing verify", 0);
    let mut verifying = Vec::new();
    let mut one_pass = Vec::new();
    for _ in 0..ROUNDS {
        verifying.push(seconds(|| verify(&split.folder, None, SplitFiles::ByBlobs, &Silent))?);
        one_pass.push(one_pass_seconds(&split)?);
    }
    let ratio = Spread::of(verifying).median / Spread::of(one_pass).median;
    Ok([
        Goal::at_most("split release after a one-line change", after_change.median, 3.0, " s"),
        Goal::at_most("verify, of one pass over its packs", ratio, 1.2, "x"),
    ])
}
