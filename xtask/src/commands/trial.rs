//! `try`.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Result, ensure};
use boincpack_cache::{Builder, Cache};
use boincpack_project::Project;
use boincpack_support::units::bytes;
use boincpack_trial::{TryOutcome, TryRequest, try_release};

use crate::flags;
use crate::terminal::Terminal;

pub fn run(flags: &flags::TryFlags, terminal: &Terminal) -> Result<()> {
    let cache = Cache::open_default()?;
    cache.clear_scratch_if_alone()?;
    let mut request = TryRequest {
        release: &flags.dir,
        platforms: &flags.platforms,
        inputs: &flags.inputs,
        takes_no_sample: false,
        arguments: &flags.arguments,
        card: flags.card,
        vendor: flags.gpu,
        keep: flags.keep.as_deref(),
        time_limit: Duration::from_secs_f64(flags.timeout),
    };
    let (scratch, replay);
    if let Some((result, project)) = flags.result.zip(flags.project.as_ref()) {
        scratch = cache.scratch()?;
        replay = Project::open(project, terminal)?.replay(result, scratch.path())?;
        (request.inputs, request.arguments, request.takes_no_sample) =
            (&replay.inputs, &replay.arguments, true);
        request.release = &replay.release;
        if flags.platforms.is_empty() {
            request.platforms = std::slice::from_ref(&replay.cell);
            request.card = flags.card.or(replay.card);
        }
    }
    let outcomes = try_release(Builder { cache: &cache, reporter: terminal }, &request)?;
    // The client has removed its copies, and `shell --input` needs them.
    if let Some(keep) = flags.keep.as_ref().filter(|_| flags.result.is_some()) {
        for (name, file) in request.inputs {
            let copy = keep.join("inputs").join(name);
            fs_err::create_dir_all(copy.parent().unwrap_or(keep))?;
            fs_err::copy(file, copy)?;
        }
    }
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
    text.extend(outcome.device.iter().map(|device| format!("  It ran on {device}.\n")));
    for (name, path) in &outcome.outputs {
        let size = std::fs::metadata(path).map_or(0, |file| file.len());
        let _ = writeln!(text, "  output {name} ({}): {}", bytes(size), path.display());
    }
    for line in outcome.stderr.lines() {
        let _ = writeln!(text, "  | {line}");
    }
    text + "\n"
}
