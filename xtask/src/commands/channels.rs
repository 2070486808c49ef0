//! `matrix`, `merge` and `promote`: from cells to a release, and from beta to stable.

use std::path::Path;

use anyhow::Result;
use boincpack_cache::Cache;
use boincpack_classes::hosts;
use boincpack_pipeline::ci_matrix;
use boincpack_project::BetaSource;
use serde_json::json;

use super::{findings, summary};
use crate::flags;
use crate::terminal::Terminal;

pub fn matrix(flags: &flags::MatrixFlags, terminal: &Terminal) -> Result<()> {
    let matrix = json!({ "include": ci_matrix(&flags.recipes, flags.locked, terminal)? });
    terminal.print(&matrix, || matrix.to_string())
}

pub fn merge(flags: &flags::MergeFlags, terminal: &Terminal) -> Result<()> {
    let manifest =
        boincpack_project::merge(&flags.dirs, &flags.numbering.open(terminal)?, &flags.out)?;
    terminal.print(&manifest, || {
        findings::of_hosts(&hosts::findings(&manifest))
            + &summary::of_cells(&manifest, "is in", &flags.out)
    })
}

pub fn promote(flags: &flags::PromoteFlags, terminal: &Terminal) -> Result<()> {
    let numbering = flags.numbering.open(terminal)?;
    let cache = Cache::open_default()?;
    let source = match &flags.app {
        Some(app) => BetaSource::Published { app, version: flags.from },
        None => BetaSource::Folder(flags.dir.as_deref().unwrap_or(Path::new(""))),
    };
    let scratch = cache.scratch()?;
    let out = (!flags.dry_run).then_some(flags.out.as_path());
    let manifest =
        boincpack_project::promote(&source, &numbering, &flags.allow, scratch.path(), out)?;
    let verb = if flags.dry_run { "would be in" } else { "is in" };
    let next = out.map_or(String::new(), |out| summary::next_command(&manifest, out));
    terminal.print(&manifest, || summary::of_cells(&manifest, verb, &flags.out) + &next)
}
