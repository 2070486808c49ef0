//! The uses of the stages that leave no release behind: `check`, `shell`, a dry run, and a benchmark.

use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_analysis::{Analysis, Subject};
use boincpack_boinc::Version;
use boincpack_cache::Builder;
use boincpack_checks::FindingKind;
use boincpack_environment::{Locking, assemble};
use boincpack_project::Numbering;
use boincpack_recipe::Selection;
use boincpack_release::{Channel, Manifest, check_cells};
use boincpack_trial::run_trials;

use crate::{BuildOptions, CheckReport, Outcome, Plan, checking, job, release};

/// Builds a recipe into a scratch folder, for what its checks and trials find.
pub fn check_recipe(
    builder: Builder,
    selection: &Selection,
    inputs: &[(String, PathBuf)],
) -> Result<Outcome> {
    let numbering = Numbering::unchanged(builder.reporter);
    let plan = Plan::new(builder, selection, Locking::AsNeeded, Channel::Beta, &numbering)?;
    let out = builder.cache.scratch()?;
    // Inputs that are given are tried even so.
    let is_hollow = inputs.is_empty() && plan.waivers.covers_all(FindingKind::Trial);
    let unsigned = BuildOptions::unsigned(out.path(), &numbering, builder.cache);
    let options = BuildOptions { inputs, is_hollow, ..unsigned };
    release(builder, &plan, &options)
}

/// Builds a recipe into `out` quickly, with no checks, as one that fails them is to be looked into.
pub fn build_unchecked(builder: Builder, selection: &Selection, out: &Path) -> Result<()> {
    let numbering = Numbering::unchanged(builder.reporter);
    let plan = Plan::new(builder, selection, Locking::AsNeeded, Channel::Beta, &numbering)?;
    let options =
        BuildOptions { checks: false, ..BuildOptions::unsigned(out, &numbering, builder.cache) };
    release(builder, &plan, &options)?.report.ensure_passed()
}

/// Tries a finished release, with `inputs` in the place of some samples.
pub fn check_release(
    builder: Builder,
    folder: &Path,
    inputs: &[(String, PathBuf)],
) -> Result<CheckReport> {
    let manifest = Manifest::read(folder)?;
    builder.stage("verify", None, || {
        check_cells(folder, &manifest, &manifest.cells, builder.reporter)
    })?;
    let trials = builder.stage("trial", None, || run_trials(builder, folder, inputs))?;
    Ok(CheckReport::of_trials(&manifest, trials))
}

/// The number that carrying out `plan` would give. Nothing but the cache is written.
pub fn foresee_version(builder: Builder, plan: &Plan, options: &BuildOptions) -> Result<Version> {
    let (app, numbering) = (&plan.recipe.app, options.numbering);
    let if_new = numbering.expected(&app.name.0, plan.channel, app.version)?;
    if !numbering.depends_on_content(&app.name.0, plan.channel)? {
        return Ok(if_new);
    }
    builder
        .reporter
        .note("Packing into the cache, as the number depends on whether the content has changed.");
    let scratch = builder.cache.scratch()?;
    let built =
        release(builder, plan, &BuildOptions { out: scratch.path(), checks: false, ..*options })?;
    built.report.ensure_passed()?;
    Ok(built.manifest.map_or(if_new, |manifest| manifest.version))
}

/// Runs the stages up to the static checks, to time them. What they find is dropped.
pub fn examine(builder: Builder, plan: &Plan, options: &BuildOptions) -> Result<()> {
    for planned in plan.platforms() {
        let environment = assemble(builder, plan.recipe, planned.platform, plan.lock())?;
        let job = job::for_index(plan.recipe, &environment, planned.platform)?;
        let subject = Subject::new(plan.recipe, planned.platform, &environment, &job);
        let analysis = Analysis::of(&subject, builder.reporter)?;
        checking::run(builder, plan, &planned, &subject, &analysis, options)?;
    }
    Ok(())
}
