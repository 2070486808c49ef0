//! One platform, from its lock to trees that are checked and ready to pack.

use anyhow::{Context, Result};
use boincpack_binaries::split::Cards;
use boincpack_boinc::server::{GpuNeeds, PlanClass};
use boincpack_checks::native::Loaded;
use boincpack_checks::python::ImportPath;
use boincpack_checks::{Subject, gpu, limits, not_carried_over};
use boincpack_environment::{Builder, Environment, assemble};
use boincpack_pack::Job;
use boincpack_pack::write::PackInput;

use crate::keys::SigningKey;
use crate::patch::{self, Patched};
use crate::plan::{Channel, Plan, PlannedCell};
use crate::split::{Groups, Split};
use crate::verdict::{Refused, Verdict, Verdicts};
use crate::{groups, job, packing, secrets};

/// The launcher, a wrapper, `job.xml` and the index.
const FILES_BESIDE_PACKS: usize = 4;

pub struct Prepared<'a> {
    /// The platform's cells, which differ only in their tier and group.
    pub cells: &'a [PlannedCell<'a>],
    pub environment: Environment,
    pub job: Job,
    pub patched: Vec<Patched>,
    pub python: Option<ImportPath>,
    /// The newest that anything loaded needs.
    glibc: Option<u32>,
    pub verdict: Verdict,
    pub split_saving: Option<[u64; 2]>,
    groups: Vec<Cards>,
    /// Of the environment and of the app.
    splits: [Split; 2],
}

impl Prepared<'_> {
    /// Those of the environment and of the app.
    pub fn packs(&self) -> [Vec<(Groups, PackInput<'_>)>; 2] {
        let Environment { tree, app, .. } = &self.environment;
        [
            packing::divide_environment(tree, &self.splits[0]),
            packing::divide_app(app, &self.splits[1]),
        ]
    }

    pub fn gets(&self, cell: &PlannedCell, pack: Groups) -> bool {
        let group = self.groups.iter().position(|cards| Some(*cards) == cell.cards());
        group.is_none_or(|group| pack & 1 << group != 0)
    }

    fn most_files(&self) -> usize {
        let packs = self.packs();
        let count =
            |cell| packs.iter().flatten().filter(|(groups, _)| self.gets(cell, *groups)).count();
        self.cells.iter().map(count).max().unwrap_or(0) + FILES_BESIDE_PACKS
    }

    pub fn class_of(&self, cell: &PlannedCell) -> PlanClass {
        let min_libc_version =
            cell.class.min_libc_version.map(|assumed| assumed.max(self.glibc.unwrap_or(0)));
        PlanClass { min_libc_version, ..cell.class.clone() }
    }
}

/// Runs the static checks alone. If any fails, the error is a [`Refused`].
pub fn examine(builder: Builder, plan: &Plan) -> Result<()> {
    all(builder, plan, true, None).map(drop)
}

/// Every cell is checked before any is packed, so that a fault shows in seconds.
pub(crate) fn all<'a>(
    builder: Builder,
    plan: &'a Plan,
    checks: bool,
    key: Option<&SigningKey>,
) -> Result<Vec<Prepared<'a>>> {
    let prepared = plan.cells.chunk_by(|a, b| a.platform == b.platform).map(|cells| {
        one(builder, plan, cells, checks, key)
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
    key: Option<&SigningKey>,
) -> Result<Prepared<'a>> {
    let (recipe, target, class) = (plan.recipe, cells[0].target, &whole_class(cells));
    let mut environment = assemble(builder, recipe, target, plan.lock)?;
    let job = job::for_index(recipe, &environment, target.os)?;

    builder.reporter.step(&format!("Examining {}", target.name), 0);
    let subject = Subject::new(recipe, target, &environment, &job);
    let loaded = Loaded::of(&subject)?;
    let libraries = gpu::libraries(&subject, &loaded)?;
    let gpu_code =
        class.gpu.iter().flat_map(|needs| libraries.iter().map(|one| one.coverage(needs)));
    let verdict = Verdict { gpu_code: gpu_code.collect(), ..Verdict::default() };
    let mut findings = secrets::check(recipe, &environment, &job, key)?;
    findings.extend(not_carried_over(&environment));
    if checks {
        findings.extend(subject.check(builder, (&loaded, &libraries), class)?);
        let (app, workunit) =
            (Channel::Beta.app(&recipe.app.name.0), recipe.workunit.templates(&recipe.resources));
        findings.extend(limits::of_release(&app, plan.versions, &workunit, class.gpu.is_some()));
    }
    let (python, glibc) = (ImportPath::of(&subject)?, loaded.glibc().map(|(version, _)| version));

    let mut patched = patch::tree(&mut environment.tree, recipe.pack.patch_dlls)?;
    let in_app = patch::tree(&mut environment.app, recipe.pack.patch_dlls)?;
    patched.extend(
        in_app.into_iter().map(|file| Patched { path: format!("$APP/{}", file.path), ..file }),
    );
    packing::mark_code(&mut environment.tree)?;
    packing::mark_code(&mut environment.app)?;

    let first_tier = cells.iter().filter(|cell| cell.tier == cells[0].tier);
    let groups: Vec<Cards> = first_tier.filter_map(PlannedCell::cards).collect();
    if !groups.is_empty() {
        builder.reporter.step(
            &format!("Splitting the GPU code of {} for {} groups", target.name, groups.len()),
            0,
        );
    }
    let split = |tree, root| Split::of(tree, root, &libraries, &groups);
    let splits = [split(&environment.tree, "$ENV/")?, split(&environment.app, "$APP/")?];
    findings.extend(splits.iter().flat_map(Split::findings));
    let split_saving = class.gpu.as_ref().and_then(|needs| saving(&libraries, needs, &groups));
    let mut prepared = Prepared {
        cells,
        environment,
        job,
        patched,
        python,
        glibc,
        verdict,
        split_saving,
        groups,
        splits,
    };
    findings.extend(checks.then(|| limits::of_version(prepared.most_files())).flatten());
    prepared.verdict.findings = plan.waivers.apply(findings);
    Ok(prepared)
}

/// A class that admits the cards of all these cells.
fn whole_class(cells: &[PlannedCell]) -> PlanClass {
    let mut class = cells[0].class.clone();
    if let (Some(whole), Some(newest)) = (&mut class.gpu, &cells[cells.len() - 1].class.gpu) {
        whole.max_capability = newest.max_capability;
    }
    class
}

/// The least and most bytes that `groups` go without, or the usual groups would.
fn saving(libraries: &[gpu::Library], needs: &GpuNeeds, groups: &[Cards]) -> Option<[u64; 2]> {
    let usual = groups::divide(needs, groups::usual_starts(needs, groups::FINEST));
    let groups =
        if groups.is_empty() { usual.iter().map(groups::cards).collect() } else { groups.to_vec() };
    let unneeded =
        |cards: &Cards| libraries.iter().map(|library| cards.unneeded(&library.containers)).sum();
    let sizes: Vec<u64> = groups.iter().map(unneeded).collect();
    Some([*sizes.iter().min()?, *sizes.iter().max()?]).filter(|[_, most]| *most > 0)
}
