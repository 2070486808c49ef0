//! The stages of a release, in order.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use boincpack_analysis::{Analysis, Subject};
use boincpack_cache::Builder;
use boincpack_classes::PlatformClasses;
use boincpack_environment::{Environment, assemble};
use boincpack_model::{Finding, Manifest};
use boincpack_pack::Job;
use boincpack_release::{Output, SharedFiles, Signer, project_files, write_manifest};
use boincpack_transform::{TransformSettings, transform};
use boincpack_trial::run_trials;

use crate::prepared::{PreparedPlatform, fitted};
use crate::{BuildOptions, CheckReport, Plan, cells, checking, guards, job};

/// How a build has ended.
pub struct Outcome {
    /// The release that is now in the output folder. `None` if a check failed, and nothing was written.
    pub manifest: Option<Manifest>,
    /// What the checks and trials found.
    pub report: CheckReport,
}

impl Outcome {
    /// The release, or else an error that names the cells which failed.
    pub fn passed(self) -> Result<Manifest> {
        self.report.ensure_passed()?;
        self.manifest.context("the release was refused")
    }
}

/// Carries out a plan, which [`Plan::new`] has made by the first stage, `lock`.
/// It starts over if it meets a damaged entry in the cache.
pub fn release(builder: Builder, plan: &Plan, options: &BuildOptions) -> Result<Outcome> {
    builder.cache.recovering(|| run_stages(builder, plan, options))
}

/// One platform, as far as the static checks.
pub(crate) struct Examined<'a> {
    /// With all that its files ask of them.
    pub classes: PlatformClasses<'a>,
    pub environment: Environment,
    pub job: Job,
    pub analysis: Analysis,
    /// What is wrong, before any waiver.
    pub findings: Vec<Finding>,
}

/// The first stages, which every command that looks at a recipe's files goes through.
pub(crate) fn examine<'a>(
    builder: Builder,
    plan: &Plan,
    planned: &PlatformClasses<'a>,
    options: &BuildOptions,
) -> Result<Examined<'a>> {
    let recipe = plan.recipe;
    let platform = planned.platform;
    let stage = PlatformStages { builder, name: &platform.name };
    let environment = stage.run("assemble", || assemble(builder, recipe, platform, plan.lock()))?;
    let job = stage.run("job", || job::for_index(recipe, &environment, platform))?;
    let subject = Subject::new(recipe, platform, &environment, &job);
    let analysis = stage.run("analyse", || Analysis::of(&subject, builder.reporter))?;
    let classes = fitted(planned.clone(), &subject, &analysis, builder.reporter);
    let check = || checking::run(builder, plan, &classes, &subject, &analysis, options);
    let findings = stage.run("check", check)?;
    Ok(Examined { classes, environment, job, analysis, findings })
}

fn run_stages(builder: Builder, plan: &Plan, options: &BuildOptions) -> Result<Outcome> {
    let output = Output::open(options.out)?;
    guards::output_is_apart(plan, options.out)?;

    // Every platform is checked before any is packed, so that a fault shows in seconds.
    let mut prepared = Vec::new();
    for planned in &plan.platforms {
        let Examined { classes, environment, job, analysis, findings } =
            examine(builder, plan, planned, options)?;
        let name = &planned.platform.name;
        let settings =
            TransformSettings { platform: name, pack: &plan.recipe.pack, groups: &classes.groups };
        let transformed = PlatformStages { builder, name }
            .run("transform", || transform(builder, environment, &analysis, &settings))?;
        prepared.push(PreparedPlatform::new(classes, job, analysis, transformed, findings));
    }
    let mut report = checking::report(plan, &mut prepared, options);
    if report.has_errors() {
        return Ok(Outcome { manifest: None, report });
    }

    let staging = output.staging();
    let mut cells = Vec::new();
    let mut shared = SharedFiles::default();
    let mut md5s = BTreeMap::new();
    for platform in prepared {
        let stage = PlatformStages { builder, name: &platform.classes.platform.name };
        let packed = stage.run("pack", || cells::pack(builder, &platform, options))?;
        let emit = || cells::emit(builder, plan, &platform, &packed, options, &output, &mut shared);
        cells.extend(stage.run("emit", emit)?);
        md5s.extend(packed.md5s());
    }
    let unlabelled = plan.manifest(&cells, options.checks);
    let label = options.numbering.label(&unlabelled, plan.channel, builder.reporter);
    let mut manifest = label.put_on_folder(&unlabelled, &staging)?;

    let samples = plan.read_samples()?;
    if options.checks {
        // A trial needs a whole release. The files that describe it are written again with its result.
        project_files::write(&staging, &mut manifest, &samples)?;
        write_manifest(&staging, &manifest)?;
        let trials =
            builder.stage("trial", None, || run_trials(builder, &staging, &[], options.inputs))?;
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
