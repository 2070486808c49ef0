//! Whether time and memory keep in step with the work at ten times the files.

use std::path::Path;

use anyhow::Result;
use boincpack_cache::Builder;
use boincpack_pack::Digest;
use boincpack_recipe::{Platform, Platforms, RECIPE_FILE, Recipe};
use boincpack_support::files::unless_missing;
use serde::Serialize;

use crate::ours::Bench;
use crate::report::Goal;
use crate::rounds::Way;
use crate::{BenchOptions, measure};

const FILE_COUNTS: [usize; 2] = [16_000, 160_000];
/// Ten times, and a fifth more for noise.
const IN_STEP: f64 = 12.0;

/// How time and memory grow with the number of files.
#[derive(Serialize)]
pub struct Scaling {
    /// The small tree's figures, then the large one's.
    pub ways: Vec<Way>,
    /// The growth of each figure, against what is allowed.
    pub targets: Vec<Goal>,
}

/// Measures two made-up trees, of which one has ten times the files.
pub fn run(
    builder: Builder,
    platforms: &Platforms,
    platform: &Platform,
    options: &BenchOptions,
) -> Result<Scaling> {
    let work = std::path::absolute(options.work)?.join("scaling");
    let mut ways = Vec::new();
    let mut builder_memory = Vec::new();
    // The small tree goes first, as a process's peak memory only ever rises.
    for count in FILE_COUNTS {
        unless_missing(fs_err::remove_dir_all(&work))?;
        builder.reporter.step(&format!("Making {count} files"), 0);
        write_recipe(&work.join("recipe"), platform, count)?;
        let recipe = Recipe::load(&work.join("recipe"), platforms)?;
        let bench =
            Bench::new(builder, &recipe, platform, &BenchOptions { work: &work, ..*options })?;
        let (built, packing) = bench.pack_whole_from_cold()?;
        builder_memory.push(measure::own_peak_memory() as f64);
        ways.push(Way {
            packing: Some(packing),
            ..bench.starts(&built, &format!("{count} files"))?
        });
    }
    fs_err::remove_dir_all(work)?;
    let growth = |name, figure: fn(&Way) -> f64| {
        Goal::at_most(name, figure(&ways[1]) / figure(&ways[0]), IN_STEP, "x")
    };
    let targets = vec![
        growth("packing, CPU time", |way| way.packing.map_or(f64::NAN, |cost| cost.cpu_seconds)),
        growth("first start", |way| way.first_start_seconds),
        growth("later starts", |way| way.later_start_seconds),
        growth("launcher's peak memory", |way| {
            way.peak_memory.map_or(f64::NAN, |peak| peak as f64)
        }),
        Goal::at_most("builder's peak memory", builder_memory[1] / builder_memory[0], IN_STEP, "x"),
    ];
    Ok(Scaling { ways, targets })
}

/// A ready environment of `count` small, distinct files: forty packages, fifty files a folder.
fn write_recipe(folder: &Path, platform: &Platform, count: usize) -> Result<()> {
    for number in 0..count {
        let place =
            folder.join(format!("env/share/package-{}/module-{}", number % 40, number / 2000));
        fs_err::create_dir_all(&place)?;
        let lines = (0..20).map(|line| {
            format!("value_{line} = \"{}\"\n", Digest::of_json(&(number, line)).short(12))
        });
        fs_err::write(place.join(format!("file-{number}.txt")), lines.collect::<String>())?;
    }
    fs_err::create_dir_all(folder.join("env/bin"))?;
    fs_err::write(folder.join("env/bin/probe"), "#!/bin/sh\necho first line\n")?;
    let text = format!(
        "[app]\nname = \"Scaling\"\nversion = \"1.00\"\nplatforms = [\"{}\"]\n\
         [env]\nfrom = \"env\"\n[[task]]\nname = \"probe\"\nrun = [\"probe\"]\n",
        platform.name
    );
    Ok(fs_err::write(folder.join(RECIPE_FILE), text)?)
}
