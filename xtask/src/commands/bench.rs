//! `bench`.

use anyhow::{Context, Result};
use boincpack_bench::{
    BenchOptions, Goal, Limits, Peer, Spread, Way, data, results, same_files, scaling, submitting,
    wheels,
};
use boincpack_cache::{Builder, Cache};
use boincpack_model::Channel;
use boincpack_recipe::find_recipe;
use boincpack_support::units::bytes;

use crate::table::table;
use crate::terminal::Terminal;
use crate::{flags, settings};

pub fn run(flags: &flags::BenchFlags, terminal: &Terminal) -> Result<()> {
    let (recipe, platforms) = find_recipe(flags.recipe.as_deref())?;
    if let Some(project) = &flags.results {
        let targets = results::run(project, &Channel::Beta.app(&recipe.app.name.0), terminal)?;
        return terminal
            .print(&serde_json::json!({ "targets": targets }), || table_of_targets(&targets));
    }
    if let Some(project) = &flags.submit {
        let report = submitting::run(
            project,
            &Channel::Beta.app(&recipe.app.name.0),
            &flags.work,
            terminal,
        )?;
        let [ours, by_hand] = [report.our_seconds, report.by_hand_seconds].map(figure);
        return terminal.print(&report, || {
            format!(
                "{} jobs took {ours} s, and {by_hand} s by hand.\n\n{}",
                report.jobs,
                table_of_targets(&report.targets)
            )
        });
    }
    let wanted = recipe.platforms(&platforms, flags.platform.as_slice())?;
    let linux = wanted.iter().rfind(|platform| !platform.os.needs_wine());
    let platform = linux.context("bench starts the app here, so it needs a Linux platform")?;
    let peers: Result<Vec<Peer>, _> = flags.peers.iter().map(|name| name.parse()).collect();
    let builder = Builder { cache: &Cache::open_default()?, reporter: terminal };
    let options = BenchOptions {
        work: &flags.work,
        peers: &peers?,
        compression: settings::compression(flags.quick),
        keep_packs: flags.keep_packs,
        splits: !flags.no_split,
    };
    if flags.data {
        let report = data::run(builder, &platforms, platform, &options)?;
        return terminal.print(&report, || tables(&report.ways, &report.targets));
    }
    if flags.scaling {
        let report = scaling::run(builder, &platforms, platform, &options)?;
        return terminal.print(&report, || tables(&report.ways, &report.targets));
    }
    if flags.wheels {
        let report = wheels::run(builder, &recipe, platform, &options)?;
        let [download, installed] = [report.wheels.download, report.wheels.installed].map(bytes);
        return terminal.print(&report, || {
            let tables = tables(&report.ways, &report.targets);
            format!("The wheels are {download}, and unpack to {installed}.\n\n{tables}")
        });
    }
    if flags.same_files {
        let report = same_files::run(builder, &recipe, platform, &options)?;
        return terminal.print(&report, || {
            format!("{}\n{}", tables(&report.ways, &report.targets), limits(&report.limits))
        });
    }
    let report = boincpack_bench::run(builder, &recipe, platform, &options)?;
    let json = flags.work.join("bench.json");
    fs_err::write(&json, serde_json::to_string_pretty(&report)?)?;
    terminal.print(&report, || {
        format!(
            "{} on {}\n\n{}\n{}\nAs JSON: {}",
            report.app,
            report.platform,
            tables(&report.ways, &report.targets),
            limits(&report.limits),
            json.display()
        )
    })
}

fn tables(ways: &[Way], targets: &[Goal]) -> String {
    let way = |way: &Way| {
        let packing = way.packing.map_or(String::new(), |cost| {
            format!(
                "{}{:.0} s ({:.0} s CPU)",
                if cost.kept { "kept: " } else { "" },
                cost.seconds,
                cost.cpu_seconds
            )
        });
        let first =
            spread(Spread { median: way.first_start_seconds, range: way.first_start_range });
        let later = format!("{} s", figure(way.later_start_seconds));
        [
            way.name.clone(),
            bytes(way.download),
            packing,
            first,
            format!("{} s", figure(way.first_task_seconds())),
            later,
            bytes(way.disk_for_one_task),
            bytes(way.disk_for_four_tasks),
        ]
    };
    format!(
        "{}\n{}",
        table(
            [
                "",
                "download",
                "packing",
                "first start",
                "at 100 Mbit/s",
                "later starts",
                "disk, 1 task",
                "4 tasks"
            ],
            1,
            ways.iter().map(way)
        ),
        table_of_targets(targets)
    )
}

fn table_of_targets(targets: &[Goal]) -> String {
    let target = |Goal { name, unit, measured, bound, is_lower_bound, met }: &Goal| {
        let bound =
            format!("{} {bound}{unit}", if *is_lower_bound { "at least" } else { "at most" });
        [
            name.to_string(),
            format!("{}{unit}", figure(*measured)),
            bound,
            if *met { "met" } else { "MISSED" }.to_owned(),
        ]
    };
    table(["", "measured", "target", ""], 1, targets.iter().map(target))
}

fn limits(Limits { write, decompress }: &Limits) -> String {
    format!(
        "The limits: writing the files from memory takes {}, and decompressing our packs {}.",
        spread(*write),
        spread(*decompress)
    )
}

fn spread(Spread { median, range: [least, most] }: Spread) -> String {
    format!("{} s ({} to {})", figure(median), figure(least), figure(most))
}

/// Three significant digits.
fn figure(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 6.0) as usize;
    format!("{value:.decimals$}")
}
