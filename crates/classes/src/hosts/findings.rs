//! The hosts that would download twice or get nothing, and the cells that no host gets.

use std::collections::BTreeSet;

use boincpack_boinc::server::{MOST_LOADED_VERSIONS, both_channels_fit};
use boincpack_model::{Cell, Finding, FindingKind, Manifest};
use boincpack_recipe::RECIPE_FILE;
use boincpack_support::text::listed;
use boincpack_support::units::bytes;
use boincpack_target::{ComputeCapability, MajorMinor};

use crate::Host;

/// They follow from the release's cells together, so no cell stores them.
pub fn findings(release: &Manifest) -> Vec<Finding> {
    let mut findings = overlaps(release);
    for system in BTreeSet::from_iter(release.cells.iter().map(|cell| &cell.boinc_platform)) {
        let cells = release.cells.iter().filter(|cell| cell.boinc_platform == *system);
        let (for_gpus, for_cpus): (Vec<&Cell>, _) =
            cells.partition(|cell| cell.needs.accelerator.is_gpu());
        findings.extend(card_holes(&for_gpus));
        findings.extend(second_download(&for_gpus, &for_cpus));
    }
    findings.extend(unused_cells(release));
    findings.extend(too_many_twins(release));
    release.waivers.apply(findings)
}

fn overlaps(release: &Manifest) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut platforms = BTreeSet::new();
    for kind in super::kinds(release) {
        let own = release.cells.iter().filter(|cell| cell.boinc_platform == kind.boinc_platform);
        let fitting = own.filter(|cell| kind.example.fits(&cell.needs));
        let (for_gpus, for_cpus): (Vec<&Cell>, _) =
            fitting.partition(|cell| cell.needs.accelerator.is_gpu());
        let rivals = [for_gpus, for_cpus].into_iter().filter(|cells| cells.len() > 1);
        platforms.extend(rivals.flatten().map(|cell| &cell.platform));
    }
    if !platforms.is_empty() {
        let cause = format!(
            "some hosts fit several classes of {}, and the scheduler will send them each",
            listed(platforms)
        );
        findings.push(FindingKind::ClassOverlap.warning(
            RECIPE_FILE,
            cause,
            "build the release again, which divides the hosts",
        ));
    }
    let gpus = release.cells.iter().filter_map(|cell| cell.needs.accelerator.nvidia());
    for most in BTreeSet::from_iter(gpus.filter_map(|gpu| gpu.max_driver_version)) {
        let cause = format!(
            "a platform asks for driver {}, so a host that cannot tell its driver's number fits two classes",
            MajorMinor::of_hundreds(most.saturating_add(1))
        );
        let fix = "if any driver with its CUDA will do, set min_driver to the first of that series, such as \"570.0\"";
        findings.push(FindingKind::ClassOverlap.warning(RECIPE_FILE, cause, fix));
    }
    findings
}

/// Cards that get nothing with any driver, though an older card has work.
fn card_holes(cells: &[&Cell]) -> Option<Finding> {
    let is_served = |card: &ComputeCapability| {
        cells.iter().any(|cell| Host::up_to_date(*card).fits(cell.runs_on()))
    };
    let from_oldest_served = ComputeCapability::known().skip_while(|card| !is_served(card));
    let holes = Vec::from_iter(from_oldest_served.filter(|card| !is_served(card)));
    (!holes.is_empty()).then(|| {
        let cause = format!(
            "on {}, cards {} get no GPU work, though older ones do",
            cells[0].os,
            listed(holes)
        );
        let fix = "add a platform with a newer CUDA, or raise max_compute_capability";
        FindingKind::ClassHole.warning(RECIPE_FILE, cause, fix)
    })
}

fn second_download(for_gpus: &[&Cell], for_cpus: &[&Cell]) -> Option<Finding> {
    let cell = for_gpus.first().and(for_cpus.first())?;
    // A `check` that has packed nothing knows no size.
    let download = match cell.installed_size {
        0 => "that too".to_owned(),
        _ => format!("up to {} more for it", bytes(cell.download_size)),
    };
    let cause = format!("a host with a card also gets {}, and downloads {download}", cell.platform);
    let fix = "make the CPU platform an app of its own, or post announcement.txt, which names the preference that avoids it";
    Some(FindingKind::SecondDownload.warning(RECIPE_FILE, cause, fix))
}

fn unused_cells(release: &Manifest) -> Option<Finding> {
    let unused = release.cells.iter().filter(|cell| cell.needs.admits_no_host());
    let names = listed(unused.map(Cell::name));
    (!names.is_empty()).then(|| {
        let cause = format!("no host gets {names}, as a platform of higher rank serves them all");
        FindingKind::ClassUnused.warning(
            RECIPE_FILE,
            cause,
            "drop that platform, or raise its rank",
        )
    })
}

/// Too many cells without the twins are an error of the static checks.
fn too_many_twins(release: &Manifest) -> Option<Finding> {
    (both_channels_fit(release.original_cells().count()) && !both_channels_fit(release.cells.len())).then(|| {
        let cause = format!(
            "dividing the hosts takes {} versions in each channel, and a project's feeder exits at {MOST_LOADED_VERSIONS}",
            release.cells.len()
        );
        FindingKind::BoincLimit.error(RECIPE_FILE, cause, "use fewer platforms or GPU groups")
    })
}
