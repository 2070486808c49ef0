//! `check` and `lint`, and the part of `release` that checks.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use boincpack_checks::{Finding, lint};
use boincpack_environment::{Builder, Locking, ensure_lock};
use boincpack_pack::write::Settings;
use boincpack_release::{Channel, Manifest, Options, Plan, Refused, Verdicts, check_cells};
use boincpack_support::text::read_limited;
use serde_json::json;

use super::findings::Report;
use crate::terminal::Terminal;
use crate::{flags, recipes, settings};

pub fn check(flags: &flags::Check, terminal: &Terminal) -> Result<()> {
    let cache = settings::open_cache()?;
    let builder = Builder { cache: &cache, reporter: terminal };
    let report = if let Some(release) =
        flags.subject.as_ref().filter(|folder| Manifest::is_in(folder))
    {
        ensure!(flags.platforms.is_empty(), "a release is checked in every cell; drop --platform");
        let manifest = Manifest::read(release)?;
        check_cells(release, &manifest, &manifest.cells, terminal)?;
        let mut report = Report::default();
        report.cells = report.try_release(builder, release, &flags.inputs)?;
        report
    } else {
        let (recipe, platforms) = recipes::load(flags.subject.as_deref())?;
        let (listed, wanted) =
            (recipe.platforms(&platforms, &[])?, recipe.platforms(&platforms, &flags.platforms)?);
        let (lock, _) =
            cache.recovering(|| ensure_lock(builder, &recipe, &wanted, Locking::AsNeeded))?;
        let plan =
            Plan::new(&recipe, &lock, (&listed, &wanted), Channel::Beta, recipe.app.version)?;
        let out = cache.scratch()?;
        let options = Options {
            out: out.path(),
            key: None,
            settings: Settings::QUICK,
            checks: true,
            trial: None,
            label: None,
            packs: &cache,
        };
        checked_release(builder, &plan, options, &flags.inputs, terminal)?.1
    };
    terminal.print(&report, || report.describe(true))?;
    Ok(Refused::if_any_error(report.cells).map(drop)?)
}

/// Releases with a trial run. If a check fails, this prints all that was found.
pub fn checked_release(
    builder: Builder,
    plan: &Plan,
    options: Options,
    inputs: &[(String, PathBuf)],
    terminal: &Terminal,
) -> Result<(Manifest, Report)> {
    let report = RefCell::new(Report::default());
    let trial = |folder: &Path| -> Result<Verdicts> {
        let mut report = report.borrow_mut();
        report.cells = report.try_release(builder, folder, inputs)?;
        Ok(report.cells.clone())
    };
    let options = Options { trial: Some(&trial), ..options };
    let outcome = builder.cache.recovering(|| boincpack_release::release(builder, plan, &options));
    let mut report = report.take();
    if let Some(Refused(cells)) = outcome.as_ref().err().and_then(|error| error.downcast_ref()) {
        report.cells = cells.clone();
        terminal.print(&report, || report.describe(false))?;
    }
    Ok((outcome?, report))
}

pub fn lint(flags: &flags::Lint, terminal: &Terminal) -> Result<()> {
    let mut findings = Vec::new();
    for path in &flags.files {
        findings.extend(lint::check(&path.display().to_string(), &read_limited(path)?));
    }
    terminal.print(&json!({ "findings": findings }), || match findings.is_empty() {
        true => "Found nothing wrong.".to_owned(),
        false => findings.iter().map(|finding| format!("{finding}\n")).collect(),
    })?;
    ensure!(!findings.iter().any(Finding::is_error), "BOINC would not read this as it is meant");
    Ok(())
}
