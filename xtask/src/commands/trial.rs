//! `try`.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Result, ensure};
use boincpack_cache::{Builder, Cache};
use boincpack_support::units::bytes;
use boincpack_trial::{TryOutcome, TryRequest, try_release};

use crate::flags;
use crate::terminal::Terminal;

pub fn run(flags: &flags::TryFlags, terminal: &Terminal) -> Result<()> {
    let request = TryRequest {
        release: &flags.dir,
        platforms: &flags.platforms,
        inputs: &flags.inputs,
        arguments: &flags.arguments,
        card: flags.card,
        keep: flags.keep.as_deref(),
        time_limit: Duration::from_secs_f64(flags.timeout),
    };
    let outcomes =
        try_release(Builder { cache: &Cache::open_default()?, reporter: terminal }, &request)?;
    let (ran, errors): (Vec<_>, Vec<_>) = outcomes.into_iter().partition(Result::is_ok);
    let ran: Vec<TryOutcome> = ran.into_iter().flatten().collect();
    terminal.print(&serde_json::json!({ "cells": ran }), || ran.iter().map(describe).collect())?;
    errors.into_iter().try_for_each(|error| error.map(drop))?;
    let failed: Vec<&str> = ran
        .iter()
        .filter(|outcome| !outcome.succeeded)
        .map(|outcome| outcome.cell.as_str())
        .collect();
    ensure!(failed.is_empty(), "the task failed on {}", failed.join(", "));
    Ok(())
}

fn describe(outcome: &TryOutcome) -> String {
    let TryOutcome { cell, ran_under, exit_status, seconds, cpu_seconds, .. } = outcome;
    let verdict = if outcome.succeeded { "succeeded" } else { "FAILED" };
    let mut text = format!(
        "{cell} {verdict} under {ran_under}: exit status {exit_status}, {seconds:.0} s, {cpu_seconds:.0} s of CPU, {} downloaded\n",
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
