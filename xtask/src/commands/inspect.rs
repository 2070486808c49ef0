//! The commands that work on finished files.

use std::fmt::Write;

use anyhow::{Result, ensure};
use boincpack_classes::hosts;
use boincpack_pack::Root;
use boincpack_release::diff::{self, CellDiff, PackageChange};
use boincpack_release::{check_if_present, check_version, read_manifest};
use boincpack_support::progress::Reporter;
use boincpack_support::text::counted;
use boincpack_support::units::bytes;
use serde_json::json;

use super::findings;
use crate::flags;
use crate::table::lines;
use crate::terminal::Terminal;

pub fn hosts(flags: &flags::HostsFlags, terminal: &Terminal) -> Result<()> {
    let release = read_manifest(&flags.dir)?;
    let kinds = hosts::kinds(&release);
    let notes = hosts::notes(&release);
    let found = hosts::findings(&release);
    terminal.print(&json!({ "hosts": kinds, "notes": notes, "findings": found }), || {
        let notes: String = notes.iter().map(|note| format!("{note}\n")).collect();
        let rows = hosts::table(&release, &kinds);
        let table = lines(rows[0].len() - 1, rows);
        format!("{table}\n{notes}{}", findings::of_hosts(&found))
    })
}

pub fn unpack(flags: &flags::UnpackFlags, terminal: &Terminal) -> Result<()> {
    let version = check_version(&flags.version_dir, terminal)?;
    version.unpack(&version.index.trees[&Root::Env], &flags.to, terminal)?;
    if let Some(folder) = &flags.app_to {
        version.unpack(&version.index.trees[&Root::App], folder, terminal)?;
    }
    let size = version.index.trees[&Root::Env].installed_size();
    let data = json!({ "environment": flags.to, "app": flags.app_to, "installed_size": size });
    terminal.print(&data, || format!("Installed {} in {}.", bytes(size), flags.to.display()))
}

pub fn patch(flags: &flags::PatchFlags, terminal: &Terminal) -> Result<()> {
    let mut patched = Vec::new();
    let mut failures = 0;
    for outcome in boincpack_transform::patch_in_place(&flags.paths) {
        match outcome {
            Ok(file) => patched.push(file),
            Err(error) => {
                terminal.note(&format!("error: {error:#}"));
                failures += 1;
            }
        }
    }
    terminal.print(&json!({ "patched": patched }), || match patched.is_empty() {
        true => "Patched nothing.".to_owned(),
        false => patched.iter().map(|file| format!("Patched {}\n", file.path)).collect(),
    })?;
    ensure!(failures == 0, "{failures} of the paths could not be patched");
    Ok(())
}

pub fn diff(flags: &flags::DiffFlags, terminal: &Terminal) -> Result<()> {
    let old = check_if_present(&flags.old, terminal)?;
    let new = check_if_present(&flags.new, terminal)?;
    let cells = diff::between(&old, &new);
    let files = diff::project_files(&old, &new);
    terminal.print(&json!({ "cells": cells, "project_files": files }), || {
        let files = files.iter().map(|path| format!("for the project: {path} has changed\n"));
        cells.iter().map(describe).chain(files).collect()
    })
}

fn describe(diff: &CellDiff) -> String {
    let CellDiff { cell, download_size, download_files, full_size, .. } = diff;
    if !diff.is_offered {
        return format!("{cell}: no longer offered\n");
    }
    let share = 100.0 * *download_size as f64 / *full_size as f64;
    let mut text = format!(
        "{cell}: a volunteer downloads {} in {}, {share:.3}% of {}\n",
        bytes(*download_size),
        counted(download_files, "file"),
        bytes(*full_size)
    );
    for PackageChange { name, old, new } in &diff.packages {
        let _ = match (old, new) {
            (Some(old), Some(new)) if old == new => writeln!(text, "  changed  {name} {new}"),
            (Some(old), Some(new)) => writeln!(text, "  changed  {name} {old} -> {new}"),
            (None, new) => {
                writeln!(text, "  added    {name} {}", new.as_deref().unwrap_or_default())
            }
            (Some(old), None) => writeln!(text, "  removed  {name} {old}"),
        };
    }
    text
}
