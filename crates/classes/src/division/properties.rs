//! What must hold of any release and any host.

use boincpack_model::{Cell, CudaNeeds, GpuRam, Manifest, OpenClNeeds, PlanClass};
use boincpack_target::{CardRange, ComputeCapability, MajorMinor, Vendor, cuda};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::divide;
use crate::{Host, HostCard, HostDevice, hosts};

/// CUDA's version and the least driver: that of its toolkit, or a later one.
const TOOLKITS: &[(u32, u32)] = &[
    (10020, 44033),
    (11030, 46519),
    (11030, 47057),
    (12000, 52500),
    (12080, 57026),
    (12080, 57586),
    (13000, 58065),
];
const DRIVERS: &[u32] = &[
    39099, 44032, 44033, 46518, 46519, 47056, 47057, 52500, 53599, 57025, 57026, 57585, 57586,
    58065, 59044,
];
const CARDS: &[u32] = &[30, 35, 49, 50, 61, 74, 75, 76, 86, 90, 120, 121, 130];
const LIBCS: &[u32] = &[0, 212, 216, 217, 227, 228, 233, 234, 241];

fn released() -> Manifest {
    let json = include_str!("../../../../tests/fixtures/format-1/release/release.json");
    Manifest::parse("release.json", json).unwrap()
}

prop_compose! {
    /// The classes of one platform's groups.
    fn platform()(
        (min_cuda_version, min_driver_version) in select(TOOLKITS),
        starts in prop::collection::btree_set(select(&[35u32, 50, 75, 86][..]), 1..4),
        newest in prop::option::of(select(&[86u32, 90, 121][..])),
        min_libc_version in prop::option::weighted(0.8, select(&[217u32, 228, 234][..])),
        rank in select(&[1.0, 1.3, 1.7][..]),
        has_gpu in prop::bool::weighted(0.85),
        is_opencl in prop::bool::weighted(0.25),
    ) -> Vec<PlanClass> {
        let whole = PlanClass { min_libc_version, rank, ..PlanClass::default() };
        let ends = starts.iter().skip(1).map(|next| Some(next - 1)).chain([newest]);
        let group = |(lowest, highest): (&u32, _)| {
            let gpu = CudaNeeds {
                cards: CardRange::of_architectures(*lowest, highest),
                min_cuda_version,
                max_cuda_version: None,
                min_driver_version,
                max_driver_version: None,
                ram_mib: Some(4096),
                reported_ram_mib: Some(3686),
            };
            PlanClass { accelerator: boincpack_model::Accelerator::Cuda(gpu), ..whole.clone() }
        };
        if is_opencl {
            let cards = CardRange::of_architectures(10, None);
            let nvidia = CudaNeeds { cards, min_cuda_version: 0, max_cuda_version: None, min_driver_version: 0, max_driver_version: None, ram_mib: None, reported_ram_mib: None };
            let ram = Some(GpuRam::of(4 << 30));
            let needs = OpenClNeeds { vendor: Vendor::Nvidia, min_opencl_version: 102, double_precision: false, ram, nvidia: Some(nvidia) };
            return vec![PlanClass { accelerator: boincpack_model::Accelerator::OpenCl(needs), ..whole }];
        }
        if has_gpu { starts.iter().zip(ends).map(group).collect() } else { vec![whole.clone()] }
    }
}

fn cells() -> impl Strategy<Value = Vec<Cell>> {
    let model = Cell { packages: Vec::new(), tier: None, ..released().cells.remove(0) };
    prop::collection::vec(platform(), 1..5).prop_map(move |platforms| {
        let mut cells = Vec::new();
        for (platform, groups) in platforms.into_iter().enumerate() {
            for (group, class) in groups.into_iter().enumerate() {
                let name = format!("cuda_{platform}_{group}");
                cells.push(Cell {
                    platform: platform.to_string(),
                    group: Some(group.to_string()),
                    plan_class: name.clone(),
                    other_channels_class: format!("beta_{name}"),
                    needs: PlanClass { name, ..class },
                    ..model.clone()
                });
            }
        }
        cells
    })
}

prop_compose! {
    /// Now and then its driver's number is unknown, or a data centre's package gives it a newer CUDA.
    fn host()(
        driver in select(DRIVERS),
        is_driver_known in prop::bool::weighted(0.85),
        newer_cuda in prop::option::weighted(0.1, select(&[12080u32, 13000][..])),
        card in prop::option::weighted(0.95, select(CARDS)),
        ram_mib in select(&[3685u64, 3686, 8000, 24_000][..]),
        libc_version in select(LIBCS),
    ) -> Host {
        let own_cuda = cuda::of_driver(MajorMinor::of_hundreds(driver)).map_or(9010, MajorMinor::as_cuda_version);
        let card = card.map(|card| HostCard {
            capability: ComputeCapability::of_architecture(card),
            ram_mib,
            cuda_version: own_cuda.max(newer_cuda.unwrap_or(0)),
            driver_version: if is_driver_known { driver } else { 0 },
        });
        let opencl = card.map(|card| HostDevice { ram_mib: card.ram_mib, ..HostDevice::up_to_date(Vendor::Nvidia) });
        Host { is_old_windows: false, libc_version, card, opencl }
    }
}

fn fitting<'a>(cells: &'a [Cell], host: &Host, for_gpu: bool) -> Vec<&'a Cell> {
    let of_the_kind = cells.iter().filter(|cell| cell.needs.accelerator.is_gpu() == for_gpu);
    of_the_kind.filter(|cell| host.fits(&cell.needs)).collect()
}

/// Whether the files of `cell` run on `host`, whose CUDA answers for its driver if no more is asked.
fn runs(cell: &Cell, host: &Host) -> bool {
    let mut class = cell.runs_on().clone();
    if let Some(gpu) =
        class.accelerator.cuda_mut().filter(|gpu| ![47057, 57586].contains(&gpu.min_driver_version))
    {
        gpu.min_driver_version = 0;
    }
    host.fits(&class)
}

fn json(cells: &[Cell]) -> String {
    serde_json::to_string(cells).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_host_keeps_its_work_and_gets_one_class_of_the_highest_rank(
        before in cells(),
        hosts in prop::collection::vec(host(), 200),
    ) {
        let after = divide(&before);
        let divides_by_driver = after.iter().any(|cell| cell.needs.accelerator.nvidia().is_some_and(|gpu| gpu.max_driver_version.is_some()));
        for (host, for_gpu) in hosts.iter().flat_map(|host| [(host, true), (host, false)]) {
            let had = fitting(&before, host, for_gpu);
            let gets = fitting(&after, host, for_gpu);
            prop_assert!(gets.iter().all(|cell| runs(cell, host)), "{host:?}");
            prop_assert!(had.is_empty() || !gets.is_empty(), "{host:?} has lost its work");
            // `hosts` reports this overlap, which no bound can remove.
            if divides_by_driver && host.card.is_some_and(|card| card.driver_version == 0) {
                continue;
            }
            prop_assert!(gets.len() <= 1, "{host:?}");
            let order = |cell: &Cell| (cell.needs.accelerator.cuda().is_some(), cell.needs.rank);
            prop_assert!(had.iter().all(|old| order(old) <= order(gets[0])), "{host:?}");
        }
    }

    #[test]
    fn cells_keep_their_names_and_divide_alike_however_they_were_built(whole in cells(), cut in 0..4usize) {
        let after = divide(&whole);
        let originals = after.iter().filter(|cell| cell.twin.is_none());
        prop_assert!(originals.map(|cell| &cell.plan_class).eq(whole.iter().map(|cell| &cell.plan_class)));
        let names = std::collections::BTreeSet::from_iter(after.iter().map(|cell| &cell.plan_class));
        prop_assert_eq!(names.len(), after.len());
        let (first, second) = whole.split_at(whole.partition_point(|cell| cell.platform < cut.to_string()));
        prop_assert_eq!(json(&divide(&[divide(first), divide(second)].concat())), json(&after));
    }

    #[test]
    fn the_table_has_a_row_for_what_any_host_gets(cells in cells(), hosts in prop::collection::vec(host(), 50)) {
        let release = Manifest { cells: divide(&cells), ..released() };
        let gets = |host: &Host| {
            let cells = release.cells.iter().filter(|cell| host.fits(&cell.needs));
            Vec::from_iter(cells.map(|cell| cell.plan_class.clone()))
        };
        let kinds = hosts::kinds(&release);
        prop_assert!(kinds.iter().all(|kind| gets(&kind.example) == kind.plan_classes));
        let is_usual = |card: HostCard| {
            cuda::of_driver(MajorMinor::of_hundreds(card.driver_version)) == Some(MajorMinor::of_cuda_version(card.cuda_version))
        };
        for host in hosts.iter().filter(|host| host.card.is_none_or(is_usual)) {
            prop_assert!(kinds.iter().any(|kind| kind.plan_classes == gets(host)), "{host:?}");
        }
    }
}
