//! Sets of data: what a change costs, how weights pack, and how soon a host has them.

use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use boincpack_cache::Builder;
use boincpack_recipe::{Platform, Platforms, RECIPE_FILE, Recipe};
use boincpack_release::diff;
use boincpack_support::files::unless_missing;
use serde::Serialize;

use crate::our_host::{BenchRelease, OurWay};
use crate::ours::Bench;
use crate::report::Goal;
use crate::rounds::{Contender, Way, in_turn};
use crate::{BenchOptions, Peer};

/// Each kind of number, a real model of that kind, and the share of its size that it may keep.
const MODELS: [(&str, &str, f64); 2] = [
    ("float32", "google-bert/bert-base-uncased", 0.85),
    ("bfloat16", "HuggingFaceTB/SmolLM2-135M-Instruct", 0.70),
];
/// The made-up set has so many megabytes, and one in a hundred is changed or inserted.
const MEGABYTES: u64 = 2000;
const CHANGED: std::ops::Range<u64> = 777..777 + MEGABYTES / 100;

/// How sets of data do.
#[derive(Serialize)]
pub struct DataReport {
    /// Each model's figures, ours and then the peer's.
    pub ways: Vec<Way>,
    /// Each figure, against what is allowed.
    pub targets: Vec<Goal>,
}

/// Measures two real models, and 2 GB of made-up weights.
pub fn run(
    builder: Builder,
    platforms: &Platforms,
    platform: &Platform,
    options: &BenchOptions,
) -> Result<DataReport> {
    let work = std::path::absolute(options.work)?.join("data");
    let folder = work.join("recipe");
    let bench_of = |keys: &str| {
        write_recipe(&folder, platform, keys)?;
        let recipe = Recipe::load(&folder, platforms)?;
        Bench::new(builder, &recipe, platform, &BenchOptions { work: &work, ..*options })
    };
    let (mut ways, mut targets) = (Vec::new(), Vec::new());
    for (kind, id, most) in MODELS {
        unless_missing(fs_err::remove_dir_all(&work))?;
        let bench = bench_of(&format!("from = \"hf://{id}\"\ninclude = [\"model.safetensors\"]"))?;
        let release = bench.release_as_shipped()?;
        let peer = Peer::Zstd.pack(builder, &bench.unpacked_data(&release)?, &work)?;
        let starts = in_turn(
            &[&OurWay::new(&release, kind), &peer],
            &work.join("host"),
            builder.reporter,
            || Ok(()),
        )?;
        targets.extend([
            Goal::at_most(&format!("{kind}, packed"), packed_share(&release), most, "x"),
            Goal::at_most(
                &format!("{kind}, first start against tar + zstd"),
                starts[0].first_start_seconds / starts[1].first_start_seconds,
                1.0,
                "x",
            ),
        ]);
        ways.extend(starts);
    }

    fs_err::remove_dir_all(&work)?;
    let bench = bench_of(&format!("from = {:?}", folder.join("weights")))?;
    let release_of = |megabytes: &mut dyn Iterator<Item = u64>| {
        builder.reporter.step("Making weights", 0);
        write_weights(&folder.join("weights"), megabytes)?;
        bench.release_as_shipped()
    };
    let first = release_of(&mut (0..MEGABYTES))?;
    let memory = OurWay::new(&first, "2 GB").start(&work.join("host"))?.peak_memory;
    fs_err::remove_dir_all(work.join("host"))?;
    for (name, rest) in [("changing", CHANGED.end), ("inserting", CHANGED.start)] {
        let new = CHANGED.map(|number| number + MEGABYTES * rest);
        let release = release_of(&mut (0..CHANGED.start).chain(new).chain(rest..MEGABYTES))?;
        let download = diff::between(&first.manifest, &release.manifest)[0].download_size;
        targets.push(Goal::at_most(
            &format!("{name} 1% of 2 GB, download"),
            download as f64 / first.download() as f64,
            0.04,
            "x",
        ));
    }
    targets.push(Goal::at_most(
        "launcher's peak memory",
        memory.map_or(f64::NAN, |bytes| bytes as f64 / 1e6),
        400.0,
        " MB",
    ));
    fs_err::remove_dir_all(&work)?;
    Ok(DataReport { ways, targets })
}

fn packed_share(release: &BenchRelease) -> f64 {
    let trees = release.version.index.trees.iter().filter(|(root, _)| root.is_data());
    let packs = Vec::from_iter(trees.flat_map(|(_, tree)| &tree.packs));
    packs.iter().map(|pack| pack.size).sum::<u64>() as f64
        / packs.iter().map(|pack| pack.installed_size).sum::<u64>() as f64
}

fn write_recipe(folder: &Path, platform: &Platform, keys: &str) -> Result<()> {
    fs_err::create_dir_all(folder.join("env/bin"))?;
    fs_err::write(folder.join("env/bin/probe"), "#!/bin/sh\necho first line\n")?;
    let text = format!(
        "[app]\nname = \"Data\"\nversion = \"1.00\"\nplatforms = [\"{}\"]\n[env]\nfrom = \"env\"\n[data.set]\n{keys}\n\
         [[task]]\nname = \"probe\"\nrun = [\"probe\"]\n",
        platform.name
    );
    Ok(fs_err::write(folder.join(RECIPE_FILE), text)?)
}

/// A megabyte of small float32 numbers for each seed.
fn write_weights(path: &Path, seeds: &mut dyn Iterator<Item = u64>) -> Result<()> {
    // Knuth's generator, of which the top bits are good.
    const MULTIPLIER: u64 = 6_364_136_223_846_793_005;
    let mut file = BufWriter::new(fs_err::File::create(path)?);
    for seed in seeds {
        let states = std::iter::successors(Some(seed << 20 | 1), |state| {
            Some(state.wrapping_mul(MULTIPLIER).wrapping_add(seed * 2 + 1))
        });
        let weights =
            states.take(250_000).map(|state| ((state >> 32) as i32 as f32 * 1e-11).to_le_bytes());
        file.write_all(Vec::from_iter(weights).as_flattened())?;
    }
    Ok(file.flush()?)
}
