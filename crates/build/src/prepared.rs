//! One platform, checked and transformed, and ready to pack.

use boincpack_analysis::{Analysis, GpuLibrary, ImportPath};
use boincpack_binaries::split;
use boincpack_boinc::server::{GpuNeeds, PlanClass};
use boincpack_checks::Finding;
use boincpack_pack::Job;
use boincpack_packer::{PlannedPack, divide_app, divide_environment};
use boincpack_release::Verdict;
use boincpack_target::CardRange;
use boincpack_transform::Transformed;
use boincpack_tree::GroupSet;

use crate::plan::PlannedPlatform;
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
    /// The newest that anything loaded needs.
    glibc: Option<u32>,
    groups: Vec<CardRange>,
}

impl<'a> PreparedPlatform<'a> {
    /// Keeps only what later stages need of `analysis`, which is large.
    pub fn new(
        planned: PlannedPlatform<'a>,
        job: Job,
        analysis: Analysis,
        transformed: Transformed,
        findings: Vec<Finding>,
    ) -> Self {
        let Analysis { loaded, gpu_libraries, import_path, .. } = analysis;
        let (groups, needs) = (planned.groups(), planned.whole_class().gpu);
        let gpu_code = needs
            .iter()
            .flat_map(|needs| gpu_libraries.iter().map(|library| library.coverage(needs)));
        Self {
            planned,
            job,
            transformed,
            verdict: Verdict { findings, gpu_code: gpu_code.collect(), was_tried: false },
            import_path,
            split_saving: needs.and_then(|needs| split_saving(&gpu_libraries, &needs, &groups)),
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
        let min_libc_version =
            cell.class.min_libc_version.map(|assumed| assumed.max(self.glibc.unwrap_or(0)));
        PlanClass { min_libc_version, ..cell.class.clone() }
    }
}

/// The least and most bytes that `groups` go without. With none, what the usual groups would.
fn split_saving(
    libraries: &[GpuLibrary],
    needs: &GpuNeeds,
    groups: &[CardRange],
) -> Option<[u64; 2]> {
    let usual = groups::divide(needs.cards, groups::usual_starts(needs, groups::FINEST));
    let groups = if groups.is_empty() { &usual } else { groups };
    let unneeded = |cards: &CardRange| {
        libraries.iter().map(|library| split::unneeded(*cards, &library.containers)).sum()
    };
    let sizes: Vec<u64> = groups.iter().map(unneeded).collect();
    let (least, most) = (*sizes.iter().min()?, *sizes.iter().max()?);
    (most > 0).then_some([least, most])
}
