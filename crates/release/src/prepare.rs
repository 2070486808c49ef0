//! One platform, from its lock to trees that are checked and ready to pack.

use anyhow::{Context, Result};
use boincpack_boinc::server::PlanClass;
use boincpack_checks::native::Loaded;
use boincpack_checks::python::ImportPath;
use boincpack_checks::{Subject, gpu, limits};
use boincpack_environment::{Builder, Environment, assemble};
use boincpack_pack::Job;

use crate::patch::{self, Patched};
use crate::plan::{Channel, Plan, PlannedCell};
use crate::verdict::{Refused, Verdict, Verdicts};
use crate::{guards, job, packing};

/// The launcher, a wrapper, `job.xml` and the index.
const FILES_BESIDE_PACKS: usize = 4;

pub struct Prepared<'a> {
    /// The platform's cells, which differ only in their tier.
    pub cells: &'a [PlannedCell<'a>],
    pub environment: Environment,
    pub job: Job,
    pub patched: Vec<Patched>,
    pub python: Option<ImportPath>,
    /// The newest that anything loaded needs.
    glibc: Option<u32>,
    pub verdict: Verdict,
}

impl Prepared<'_> {
    pub fn class_of(&self, cell: &PlannedCell) -> PlanClass {
        let min_libc_version =
            cell.class.min_libc_version.map(|assumed| assumed.max(self.glibc.unwrap_or(0)));
        PlanClass { min_libc_version, ..cell.class.clone() }
    }
}

/// Runs the static checks alone. If any fails, the error is a [`Refused`].
pub fn examine(builder: Builder, plan: &Plan) -> Result<()> {
    all(builder, plan, true).map(drop)
}

/// Every cell is checked before any is packed, so that a fault shows in seconds.
pub(crate) fn all<'a>(builder: Builder, plan: &'a Plan, checks: bool) -> Result<Vec<Prepared<'a>>> {
    let prepared = plan.cells.chunk_by(|a, b| a.platform == b.platform).map(|cells| {
        one(builder, plan, cells, checks)
            .with_context(|| format!("cannot build {}", cells[0].platform))
    });
    let prepared: Vec<Prepared> = prepared.collect::<Result<_>>()?;
    let verdicts = prepared.iter().map(|one| (one.cells[0].platform.clone(), one.verdict.clone()));
    Refused::if_any_error(Verdicts::from_iter(verdicts))?;
    Ok(prepared)
}

fn one<'a>(
    builder: Builder,
    plan: &Plan,
    cells: &'a [PlannedCell],
    checks: bool,
) -> Result<Prepared<'a>> {
    let (recipe, PlannedCell { target, class, .. }) = (plan.recipe, &cells[0]);
    let mut environment = assemble(builder, recipe, target, plan.lock)?;
    guards::no_private_key(&environment)?;
    let job = job::for_index(recipe, &environment, target.os)?;

    builder.reporter.step(&format!("Examining {}", target.name), 0);
    let subject = Subject::new(recipe, target, &environment, &job);
    let loaded = Loaded::of(&subject)?;
    let libraries = gpu::libraries(&subject, &loaded)?;
    let gpu_code =
        class.gpu.iter().flat_map(|needs| libraries.iter().map(|one| one.coverage(needs)));
    let mut verdict = Verdict { gpu_code: gpu_code.collect(), ..Verdict::default() };
    if checks {
        let mut findings = subject.check(builder, (&loaded, &libraries), class)?;
        let packs = packing::divide_environment(&environment.tree).len()
            + packing::divide_app(&environment.app).len();
        findings.extend(limits::of_version(packs + FILES_BESIDE_PACKS));
        let (app, versions) =
            (Channel::Beta.app(&recipe.app.name.0), plan.listed_platforms * cells.len());
        let workunit = recipe.workunit.templates(&recipe.resources);
        findings.extend(limits::of_release(&app, versions, &workunit, class.gpu.is_some()));
        verdict.findings = plan.waivers.apply(findings);
    }
    let (python, glibc) = (ImportPath::of(&subject)?, loaded.glibc().map(|(version, _)| version));

    let mut patched = patch::tree(&mut environment.tree, recipe.pack.patch_dlls)?;
    let in_app = patch::tree(&mut environment.app, recipe.pack.patch_dlls)?;
    patched.extend(
        in_app.into_iter().map(|file| Patched { path: format!("$APP/{}", file.path), ..file }),
    );
    packing::mark_code(&mut environment.tree)?;
    packing::mark_code(&mut environment.app)?;
    Ok(Prepared { cells, environment, job, patched, python, glibc, verdict })
}
