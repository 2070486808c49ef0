//! `try`.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use boincpack_environment::Builder;
use boincpack_release::Manifest;
use boincpack_support::files::unless_missing;
use boincpack_support::units::bytes;
use boincpack_trial::{Offer, Outcome, Trial, Workunit};

use crate::terminal::Terminal;
use crate::{flags, session};

pub fn run(flags: &flags::Try, terminal: &Terminal) -> Result<()> {
    let mut platforms = flags.platforms.clone();
    if platforms.is_empty() {
        platforms =
            Manifest::read(&flags.dir)?.cells.into_iter().map(|cell| cell.platform).collect();
        platforms.dedup();
    }
    let builder = Builder { cache: &session::open_cache()?, reporter: terminal };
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

fn try_cell(builder: Builder, flags: &flags::Try, platform: &str, kept: &Path) -> Result<Outcome> {
    let offer = Offer::open(&flags.dir, platform)?;
    let workunit =
        Workunit { arguments: flags.arguments.clone(), ..offer.workunit(&flags.inputs)? };
    let folder = kept.join(&offer.cell.platform);
    ensure!(!folder.exists(), "{} exists; remove it, or give another --keep", folder.display());
    let time_limit = Duration::from_secs_f64(flags.timeout);
    let outcome =
        Trial { builder, offer: &offer, workunit: &workunit, folder: &folder, time_limit }.run();
    if flags.keep.is_none() {
        unless_missing(fs_err::remove_dir_all(folder.join("host")))?;
        let _ = std::fs::remove_dir(&folder);
    }
    outcome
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
