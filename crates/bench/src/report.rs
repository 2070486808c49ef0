//! The figures of one run, and how they stand against our targets.

use boincpack_recipe::{Platform, Recipe};
use serde::Serialize;

use crate::limits::Limits;
use crate::measure::Cost;
use crate::rounds::Way;

/// All that one benchmark has measured.
#[derive(Serialize)]
pub struct BenchReport {
    /// The app's name.
    pub app: String,
    /// The platform's name.
    pub platform: String,
    /// Our ways and the peers'.
    pub ways: Vec<Way>,
    /// What no first start can beat.
    pub limits: Limits,
    /// What a change costs.
    pub updates: Updates,
    /// Each goal, and whether it was met.
    pub targets: Vec<Goal>,
}

/// How we stand against every peer.
#[derive(Serialize)]
pub struct SameFiles {
    /// Ours, then the peers' with the `.txz` way first.
    pub ways: Vec<Way>,
    /// What no first start can beat.
    pub limits: Limits,
    /// Each goal, and whether it was met.
    pub targets: Vec<Goal>,
}

#[derive(Serialize)]
pub struct Updates {
    pub download_after_script: u64,
    pub release_after_script: Cost,
    /// Absent for an environment without Python.
    pub download_after_package: Option<u64>,
}

/// The release with split GPU code.
pub(crate) struct SplitFigures {
    /// The first is the card that the targets are set for.
    pub ways: Vec<Way>,
    /// What the server stores, as a multiple of the unsplit release.
    pub storage: f64,
}

/// A figure, and the bound that it should keep to.
#[derive(Serialize)]
pub struct Goal {
    /// What is measured.
    pub name: String,
    /// The unit of both numbers.
    pub unit: &'static str,
    /// The figure.
    pub measured: f64,
    /// The bound.
    pub bound: f64,
    /// Whether the figure should be at least the bound, and not at most.
    pub is_lower_bound: bool,
    /// Whether it keeps to it.
    pub met: bool,
}

impl Goal {
    pub(crate) fn at_most(name: &str, measured: f64, bound: f64, unit: &'static str) -> Self {
        Self {
            name: name.to_owned(),
            unit,
            measured,
            bound,
            is_lower_bound: false,
            met: measured <= bound,
        }
    }

    pub(crate) fn builder_memory(peak: u64) -> Self {
        Self::at_most("builder's peak memory", peak as f64 / 1e6, 4000.0, " MB")
    }

    pub(crate) fn faster(name: &str, measured: f64, bound: f64) -> Self {
        Self {
            name: name.to_owned(),
            unit: "x faster",
            measured,
            bound,
            is_lower_bound: true,
            met: measured >= bound,
        }
    }
}

impl BenchReport {
    pub(crate) fn add_split(&mut self, SplitFigures { ways, storage }: SplitFigures) {
        let txz = &self.ways[2];
        if let Some(ours) = ways.first() {
            self.targets.extend([
                Goal::at_most(
                    "split: download",
                    ours.download as f64 / txz.download as f64,
                    0.30,
                    "x",
                ),
                Goal::at_most(
                    "split: disk for one task",
                    ours.disk_for_one_task as f64 / txz.disk_for_one_task as f64,
                    0.45,
                    "x",
                ),
                Goal::faster(
                    "split: first start",
                    txz.first_start_seconds / ours.first_start_seconds,
                    9.0,
                ),
            ]);
        }
        self.targets.push(Goal::at_most("split: server storage", storage, 1.15, "x"));
        self.ways.splice(2..2, ways);
    }

    /// Adds the goals that stand against the `.txz` way. `ways` starts with the same files, those
    /// as shipped, and that way.
    pub(crate) fn new(
        recipe: &Recipe,
        platform: &Platform,
        SameFiles { ways, limits, targets: against_all }: SameFiles,
        updates: Updates,
        builder_peak_memory: u64,
    ) -> Self {
        let [same, shipped, txz] = [0, 1, 2].map(|place| &ways[place]);
        let ratio = |ours: u64, theirs: u64| ours as f64 / theirs as f64;
        let percent = |download| 100.0 * ratio(download, shipped.download);
        let mut targets = vec![
            Goal::at_most("download, same files", ratio(same.download, txz.download), 1.05, "x"),
            Goal::at_most("download, as shipped", ratio(shipped.download, txz.download), 0.85, "x"),
            Goal::faster("first start", txz.first_start_seconds / shipped.first_start_seconds, 4.5),
            Goal::faster(
                "later starts",
                txz.later_start_seconds / shipped.later_start_seconds,
                500.0,
            ),
            Goal::at_most(
                "disk for four tasks",
                ratio(shipped.disk_for_four_tasks, txz.disk_for_four_tasks),
                0.30,
                "x",
            ),
            Goal::at_most(
                "download after a script change",
                percent(updates.download_after_script),
                0.1,
                "%",
            ),
        ];
        if let Some(download) = updates.download_after_package {
            targets.push(Goal::at_most(
                "download after a small upgrade",
                percent(download),
                2.0,
                "%",
            ));
        }
        if let (Some(cold), Some(theirs)) = (same.packing, txz.packing) {
            let again = 100.0 * updates.release_after_script.seconds / cold.seconds;
            targets.extend([
                Goal::at_most(
                    "packing from cold, elapsed",
                    cold.seconds / theirs.seconds,
                    1.25,
                    "x",
                ),
                Goal::at_most(
                    "packing from cold, CPU time",
                    cold.cpu_seconds / theirs.cpu_seconds,
                    1.25,
                    "x",
                ),
                Goal::at_most("release after a script change", again, 3.0, "%"),
            ]);
        }
        targets.push(Goal::builder_memory(builder_peak_memory));
        let launcher = same.peak_memory.max(shipped.peak_memory);
        let launcher = launcher.map_or(f64::NAN, |peak| peak as f64 / 1e6);
        targets.push(Goal::at_most("launcher's peak memory", launcher, 400.0, " MB"));
        targets.splice(..0, against_all);
        Self {
            app: recipe.app.name.to_string(),
            platform: platform.name.clone(),
            ways,
            limits,
            updates,
            targets,
        }
    }
}
