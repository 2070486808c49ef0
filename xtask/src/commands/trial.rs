//! `try`.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use boincpack_environment::Builder;
use boincpack_release::Manifest;
use boincpack_support::units::bytes;
use boincpack_trial::{Offer, Outcome, Trial, Workunit, scheduling};

use crate::terminal::Terminal;
use crate::{flags, settings};

pub fn run(flags: &flags::Try, terminal: &Terminal) -> Result<()> {
    let platforms =
        if flags.platforms.is_empty() { all_platforms(flags)? } else { flags.platforms.clone() };
    let cache = settings::open_cache()?;
    cache.clear_scratch_if_alone()?;
    let builder = Builder { cache: &cache, reporter: terminal };
    let kept = match &flags.keep {
        Some(folder) => std::path::absolute(folder)?,
        None => tempfile::Builder::new().prefix("boincpack-try-").tempdir()?.keep(),
    };
    let outcomes = platforms.iter().map(|platform| {
        try_cell(builder, flags, platform, &kept).with_context(|| format!("cannot try {platform}"))
    });
    let outcomes: Vec<Result<Outcome>> = outcomes.collect();
    // Goes only if no task left an output in it.
    let _ = std::fs::remove_dir(&kept);
    let (ran, errors): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(Result::is_ok);
    let ran: Vec<Outcome> = ran.into_iter().flatten().collect();
    terminal.print(&serde_json::json!({ "cells": ran }), || ran.iter().map(describe).collect())?;
    errors.into_iter().try_for_each(|error| error.map(drop))?;
    let failed: Vec<&str> = ran
        .iter()
        .filter(|outcome| !outcome.succeeded)
        .map(|outcome| outcome.platform.as_str())
        .collect();
    ensure!(failed.is_empty(), "the task failed on {}", failed.join(", "));
    Ok(())
}

/// With a card, only the one that the scheduler would choose on each system.
fn all_platforms(flags: &flags::Try) -> Result<Vec<String>> {
    let cells = Manifest::read(&flags.dir)?.cells;
    let chosen = cells.iter().filter(|cell| {
        let rivals = cells.iter().filter(|rival| rival.boinc_platform == cell.boinc_platform);
        flags.card.is_none_or(|card| {
            scheduling::best(rivals, card).is_some_and(|best| best.folder == cell.folder)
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

fn try_cell(builder: Builder, flags: &flags::Try, platform: &str, kept: &Path) -> Result<Outcome> {
    let offer = Offer::for_card(&flags.dir, platform, flags.card)?;
    let workunit =
        Workunit { arguments: flags.arguments.clone(), ..offer.workunit(&flags.inputs)? };
    let folder = kept.join(platform.to_lowercase().replace('/', "-"));
    ensure!(!folder.exists(), "{} exists; remove it, or give another --keep", folder.display());
    let time_limit = Duration::from_secs_f64(flags.timeout);
    // What an interrupted run leaves in the cache, the next one clears.
    let scratch = builder.cache.scratch()?;
    let host = &if flags.keep.is_some() { folder.join("host") } else { scratch.path().to_owned() };
    let outputs = &folder.join("outputs");
    Trial { builder, offer: &offer, workunit: &workunit, host, outputs, time_limit }.run()
}

fn describe(outcome: &Outcome) -> String {
    let Outcome { platform, ran_under, exit_status, seconds, cpu_seconds, .. } = outcome;
    let verdict = if outcome.succeeded { "succeeded" } else { "FAILED" };
    let mut text = format!(
        "{platform} {verdict} under {ran_under}: exit status {exit_status}, {seconds:.0} s, {cpu_seconds:.0} s of CPU, {} downloaded\n",
        bytes(outcome.downloaded_bytes)
    );
    for (name, path) in &outcome.outputs {
        let size = std::fs::metadata(path).map_or(0, |file| file.len());
        let _ = writeln!(text, "  output {name} ({}): {}", bytes(size), path.display());
    }
    for line in outcome.stderr.lines() {
        let _ = writeln!(text, "  | {line}");
    }
    text + "\n"
}
