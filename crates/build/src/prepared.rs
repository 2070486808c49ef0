//! One platform, checked and transformed, and ready to pack.

use std::collections::BTreeMap;

use boincpack_analysis::{Analysis, ImportPath};
use boincpack_boinc::server::PlanClass;
use boincpack_checks::Finding;
use boincpack_pack::Job;
use boincpack_packer::{PlannedPack, divide_app, divide_environment};
use boincpack_release::Verdict;
use boincpack_target::CardRange;
use boincpack_transform::Transformed;
use boincpack_tree::{GroupSet, HostPath};

use crate::planned::PlannedPlatform;
use crate::{PlannedCell, groups};

/// The launcher, a wrapper, `job.xml` and the index.
const FILES_BESIDE_PACKS: usize = 4;

pub struct PreparedPlatform<'a> {
    pub planned: PlannedPlatform<'a>,
    pub job: Job,
    pub transformed: Transformed,
    pub verdict: Verdict,
    pub import_path: Option<ImportPath>,
    /// The least and the most bytes that a split spares a host, or would.
    pub split_saving: Option<[u64; 2]>,
    /// The same for each library, if GPU code is not split.
    pub unsplit_savings: BTreeMap<HostPath, [u64; 2]>,
    /// The newest that anything loaded needs.
    glibc: Option<u32>,
    groups: Vec<CardRange>,
}

impl<'a> PreparedPlatform<'a> {
    /// Keeps only what later stages need of `analysis`, which is large.
    pub fn new(
        planned: PlannedPlatform<'a>,
        mut job: Job,
        analysis: Analysis,
        transformed: Transformed,
        findings: Vec<Finding>,
    ) -> Self {
        let Analysis { loaded, gpu_libraries, unused_gpu_code, import_path, .. } = analysis;
        let emptied = unused_gpu_code.iter().flat_map(|unused| &unused.libraries);
        let emptied = Vec::from_iter(emptied.map(|path| path.name())).join(", ");
        if !emptied.is_empty() {
            job.variables.insert(Job::UNUSED_GPU_CODE_VARIABLE.to_owned(), emptied);
        }
        let (groups, needs) = (planned.groups(), planned.whole_class().gpu.clone());
        let usual = needs.as_ref().map_or(Vec::new(), |needs| {
            groups::divide(needs.cards, groups::usual_starts(planned.toolkit, groups::FINEST))
        });
        let split_saving =
            groups::spared(if groups.is_empty() { &usual } else { &groups }, &gpu_libraries);
        let unsplit = gpu_libraries.iter().filter(|_| groups.is_empty());
        let unsplit_savings = unsplit.filter_map(|library| {
            Some((library.path.clone(), groups::spared(&usual, std::slice::from_ref(library))?))
        });
        let unsplit_savings = unsplit_savings.collect();
        let gpu_code = needs
            .iter()
            .flat_map(|needs| gpu_libraries.iter().map(|library| library.coverage(needs)));
        Self {
            planned,
            job,
            transformed,
            verdict: Verdict { findings, gpu_code: gpu_code.collect(), was_tried: false },
            import_path,
            split_saving,
            unsplit_savings,
            glibc: loaded.glibc.map(|need| need.version),
            groups,
        }
    }

    pub fn environment_packs(&self) -> Vec<PlannedPack<'_>> {
        divide_environment(&self.transformed.environment.tree)
    }

    pub fn app_packs(&self) -> Vec<PlannedPack<'_>> {
        divide_app(&self.transformed.environment.app)
    }

    /// Whether `cell` ships a pack that is for these groups.
    pub fn ships(&self, cell: &PlannedCell, groups: GroupSet) -> bool {
        let own_group = self.groups.iter().position(|cards| Some(*cards) == cell.split_cards());
        own_group.is_none_or(|group| groups.contains(group))
    }

    pub fn most_files_in_a_cell(&self) -> usize {
        let packs = Vec::from_iter(self.environment_packs().into_iter().chain(self.app_packs()));
        let count = |cell| packs.iter().filter(|pack| self.ships(cell, pack.groups)).count();
        self.planned.cells.iter().map(count).max().unwrap_or(0) + FILES_BESIDE_PACKS
    }

    /// The cell's class, which asks for a newer glibc than its platform's if a binary does.
    pub fn class_of(&self, cell: &PlannedCell) -> PlanClass {
        let (class, needed) = (cell.class(), self.glibc.unwrap_or(0));
        let min_libc_version = class.min_libc_version.map(|assumed| assumed.max(needed));
        PlanClass { min_libc_version, ..class }
    }
}
