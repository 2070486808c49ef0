//! The stages of a release, in order.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use boincpack_analysis::{Analysis, Subject};
use boincpack_cache::Builder;
use boincpack_environment::assemble;
use boincpack_release::{Manifest, Output, SharedFiles, Signer, project_files};
use boincpack_transform::transform;
use boincpack_trial::run_trials;

use crate::prepared::PreparedPlatform;
use crate::{BuildOptions, CheckReport, Plan, cells, checking, guards, job};

/// How a build has ended.
pub struct Outcome {
    /// The release that is now in the output folder. `None` if a check failed, and nothing was written.
    pub manifest: Option<Manifest>,
    /// What the checks and trials found.
    pub report: CheckReport,
}

/// Carries out a plan, which [`Plan::new`] has made by the first stage, `lock`.
/// It starts over if it meets a damaged entry in the cache.
pub fn release(builder: Builder, plan: &Plan, options: &BuildOptions) -> Result<Outcome> {
    builder.cache.recovering(|| run_stages(builder, plan, options))
}

fn run_stages(builder: Builder, plan: &Plan, options: &BuildOptions) -> Result<Outcome> {
    let (recipe, output) = (plan.recipe, Output::open(options.out)?);
    guards::output_is_apart(plan, options.out)?;

    // Every platform is checked before any is packed, so that a fault shows in seconds.
    let mut prepared = Vec::new();
    for planned in plan.platforms() {
        let stage = PlatformStages { builder, name: &planned.platform.name };
        let environment =
            stage.run("assemble", || assemble(builder, recipe, planned.platform, plan.lock()))?;
        let job = stage.run("job", || job::for_index(recipe, &environment, planned.platform))?;
        let subject = Subject::new(recipe, planned.platform, &environment, &job);
        let analysis = stage.run("analyse", || Analysis::of(&subject, builder.reporter))?;
        let planned = planned.narrowed(&subject, builder.reporter);
        let planned = planned.regrouped(plan, &environment, &analysis, builder.reporter);
        let findings = stage.run("check", || {
            checking::run(builder, plan, &planned, &subject, &analysis, options)
        })?;
        let settings = planned.transform_settings(recipe);
        let transformed =
            stage.run("transform", || transform(builder, environment, &analysis, &settings))?;
        prepared.push(PreparedPlatform::new(planned, job, analysis, transformed, findings));
    }
    let mut report = checking::report(plan, &mut prepared, options);
    if report.has_errors() {
        return Ok(Outcome { manifest: None, report });
    }

    let (staging, mut cells) = (output.staging(), Vec::new());
    let (mut shared, mut md5s) = (SharedFiles::default(), BTreeMap::new());
    for platform in prepared {
        let stage = PlatformStages { builder, name: &platform.planned.platform.name };
        let packed = stage.run("pack", || cells::pack(builder, &platform, options))?;
        let emit = || cells::emit(builder, plan, &platform, &packed, &output, &mut shared);
        cells.extend(stage.run("emit", emit)?);
        md5s.extend(packed.md5s());
    }
    let unlabelled = plan.manifest(&cells, options.checks);
    let label = options.numbering.label(&unlabelled, plan.channel)?;
    let mut manifest = label.put_on_folder(&unlabelled, &staging)?;

    let samples = plan.read_samples()?;
    if options.checks {
        // A trial needs a whole release. The files that describe it are written again with its result.
        project_files::write(&staging, &mut manifest, &samples)?;
        manifest.write(&staging)?;
        let trials =
            builder.stage("trial", None, || run_trials(builder, &staging, options.inputs))?;
        report = CheckReport::of_trials(&manifest, trials);
        if report.has_errors() {
            return Ok(Outcome { manifest: None, report });
        }
        report.mark_tried_cells(&mut manifest);
    }
    project_files::write(&staging, &mut manifest, &samples)?;
    if let Some(key) = options.key {
        let signer = Signer { key: Some(key), published: None };
        builder.stage("sign", None, || {
            signer.sign_staged(&staging, &mut manifest, &md5s, builder.reporter)
        })?;
    }
    builder.stage("commit", None, || output.commit(&manifest))?;
    Ok(Outcome { manifest: Some(manifest), report })
}

/// Times the stages of one platform, and names it in their errors.
struct PlatformStages<'a> {
    builder: Builder<'a>,
    name: &'a str,
}

impl PlatformStages<'_> {
    fn run<T>(&self, stage: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = self.builder.stage(stage, Some(self.name), work);
        outcome.with_context(|| format!("cannot build {}", self.name))
    }
}
