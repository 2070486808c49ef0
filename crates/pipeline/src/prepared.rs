//! One platform, checked and transformed, and ready to pack.

use std::collections::BTreeMap;

use boincpack_analysis::{Analysis, Subject, gpu_compilers, groups};
use boincpack_classes::PlatformClasses;
use boincpack_model::{Finding, ImportPath, Verdict};
use boincpack_pack::{HostPath, Job, Root};
use boincpack_packer::{FILES_BESIDE_PACKS, PlannedPack, divide};
use boincpack_support::progress::Reporter;
use boincpack_support::text::listed;
use boincpack_transform::Transformed;

/// `classes`, with the drivers, groups, glibc and processor that the platform's files call for.
pub fn fitted<'a>(
    mut classes: PlatformClasses<'a>,
    subject: &Subject,
    analysis: &Analysis,
    reporter: &dyn Reporter,
) -> PlatformClasses<'a> {
    let compilers = gpu_compilers(subject).into_iter().map(|(_, version)| version);
    let writing_ptx = compilers.filter(|_| !subject.recipe.resources.older_drivers);
    let installed_size = subject.host.files().map(|file| file.data.content.size()).sum();
    let groups = groups::worthwhile(&classes.groups, &analysis.gpu_libraries, installed_size);
    for note in classes.narrow_to(writing_ptx).into_iter().chain(classes.regroup(groups)) {
        reporter.note(&note);
    }
    if let Some(floor) = &analysis.floors.glibc {
        classes.require_glibc(floor.least, &floor.why());
    }
    if let Some(floor) = &analysis.floors.processor {
        classes.require_processor(floor.least, &floor.why());
    }
    classes
}

pub struct PreparedPlatform<'a> {
    pub classes: PlatformClasses<'a>,
    pub job: Job,
    pub transformed: Transformed,
    pub verdict: Verdict,
    pub import_path: Option<ImportPath>,
    /// The least and the most bytes that a split spares a host, or would.
    pub split_saving: Option<[u64; 2]>,
    /// The same for each library, if GPU code is not split.
    pub unsplit_savings: BTreeMap<HostPath, [u64; 2]>,
}

impl<'a> PreparedPlatform<'a> {
    /// Keeps only what later stages need of `analysis`, which is large.
    pub fn new(
        classes: PlatformClasses<'a>,
        mut job: Job,
        analysis: Analysis,
        transformed: Transformed,
        findings: Vec<Finding>,
    ) -> Self {
        let Analysis { gpu_libraries, stubbed, import_path, .. } = analysis;
        let stubs = listed(stubbed.iter().flat_map(|own| own.stubs.keys()).map(|path| path.name()));
        if !stubs.is_empty() {
            job.variables.insert(Job::UNUSED_GPU_CODE_VARIABLE.to_owned(), stubs);
        }
        let is_whole = classes.groups.is_empty();
        let groups = if is_whole { classes.usual_groups() } else { classes.groups.clone() };
        let unsplit_savings = gpu_libraries.iter().filter(|_| is_whole).filter_map(|library| {
            Some((library.path.clone(), groups::spared(&groups, std::slice::from_ref(library))?))
        });
        let cuda = classes.whole.class.accelerator.cuda();
        let gpu_code = gpu_libraries.iter().filter_map(|library| Some(library.coverage(cuda?)));
        Self {
            verdict: Verdict {
                findings,
                gpu_code: gpu_code.collect(),
                raised_floors: classes.raised_floors.clone(),
                ..Verdict::default()
            },
            split_saving: groups::spared(&groups, &gpu_libraries),
            unsplit_savings: unsplit_savings.collect(),
            classes,
            job,
            transformed,
            import_path,
        }
    }

    /// The packs of every tree.
    pub fn packs(&self) -> Vec<(Root, PlannedPack<'_>)> {
        divide(&self.transformed.environment.trees)
    }

    pub fn most_files_in_a_cell(&self) -> usize {
        let packs = self.packs();
        let count = |group| packs.iter().filter(|(_, pack)| pack.groups.contains(group)).count();
        (0..self.classes.cells().len()).map(count).max().unwrap_or(0) + FILES_BESIDE_PACKS
    }
}
