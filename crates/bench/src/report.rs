//! The figures of one run, and how they stand against our targets.

use boincpack_environment::platform::Platform;
use boincpack_environment::recipe::Recipe;
use serde::Serialize;

use crate::measure::Cost;

#[derive(Serialize)]
pub struct Report {
    pub app: String,
    pub platform: String,
    pub ways: Vec<Way>,
    pub updates: Updates,
    pub targets: Vec<Target>,
}

/// One way of shipping the environment.
#[derive(Serialize)]
pub struct Way {
    pub name: String,
    pub download: u64,
    pub packing: Option<Cost>,
    /// From downloaded to the task's first line.
    pub first_start_seconds: f64,
    /// From the second task's start to that of its program.
    pub later_start_seconds: f64,
    pub disk_for_one_task: u64,
    pub disk_for_four_tasks: u64,
    /// The launcher's, during the first start.
    pub peak_memory: Option<u64>,
}

#[derive(Serialize)]
pub struct Updates {
    pub download_after_script: u64,
    pub release_after_script: Cost,
    /// Absent for an environment without Python.
    pub download_after_package: Option<u64>,
}

/// The release with split GPU code.
pub(crate) struct Split {
    /// The first is the card that the targets are set for.
    pub ways: Vec<Way>,
    /// What the server stores, as a multiple of the unsplit release.
    pub storage: f64,
}

#[derive(Serialize)]
pub struct Target {
    pub name: &'static str,
    pub unit: &'static str,
    pub measured: f64,
    pub bound: f64,
    pub is_lower_bound: bool,
    pub met: bool,
}

impl Target {
    pub(crate) fn at_most(
        name: &'static str,
        measured: f64,
        bound: f64,
        unit: &'static str,
    ) -> Self {
        Self { name, unit, measured, bound, is_lower_bound: false, met: measured <= bound }
    }

    fn faster(name: &'static str, measured: f64, bound: f64) -> Self {
        Self {
            name,
            unit: "x faster",
            measured,
            bound,
            is_lower_bound: true,
            met: measured >= bound,
        }
    }
}

impl Report {
    pub(crate) fn add_split(&mut self, Split { ways, storage }: Split) {
        let txz = &self.ways[2];
        if let Some(ours) = ways.first() {
            self.targets.extend([
                Target::at_most(
                    "split: download",
                    ours.download as f64 / txz.download as f64,
                    0.30,
                    "x",
                ),
                Target::at_most(
                    "split: disk for one task",
                    ours.disk_for_one_task as f64 / txz.disk_for_one_task as f64,
                    0.45,
                    "x",
                ),
                Target::faster(
                    "split: first start",
                    txz.first_start_seconds / ours.first_start_seconds,
                    9.0,
                ),
            ]);
        }
        self.targets.push(Target::at_most("split: server storage", storage, 1.15, "x"));
        self.ways.splice(2..2, ways);
    }

    /// The first peer is the `.txz` way, against which every ratio stands.
    pub(crate) fn new(
        recipe: &Recipe,
        platform: &Platform,
        ours: [Way; 2],
        peers: Vec<Way>,
        updates: Updates,
        builder_peak_memory: u64,
    ) -> Self {
        let ([same, shipped], txz) = (&ours, &peers[0]);
        let ratio = |ours: u64, theirs: u64| ours as f64 / theirs as f64;
        let percent = |download| 100.0 * ratio(download, shipped.download);
        let mut targets = vec![
            Target::at_most("download, same files", ratio(same.download, txz.download), 1.05, "x"),
            Target::at_most(
                "download, as shipped",
                ratio(shipped.download, txz.download),
                0.85,
                "x",
            ),
            Target::faster(
                "first start",
                txz.first_start_seconds / shipped.first_start_seconds,
                4.5,
            ),
            Target::faster(
                "later starts",
                txz.later_start_seconds / shipped.later_start_seconds,
                500.0,
            ),
            Target::at_most(
                "disk for four tasks",
                ratio(shipped.disk_for_four_tasks, txz.disk_for_four_tasks),
                0.30,
                "x",
            ),
            Target::at_most(
                "download after a script change",
                percent(updates.download_after_script),
                0.1,
                "%",
            ),
        ];
        if let Some(download) = updates.download_after_package {
            targets.push(Target::at_most(
                "download after a small upgrade",
                percent(download),
                2.0,
                "%",
            ));
        }
        if let (Some(cold), Some(theirs)) = (same.packing, txz.packing) {
            let again = 100.0 * updates.release_after_script.seconds / cold.seconds;
            targets.extend([
                Target::at_most(
                    "packing from cold, elapsed",
                    cold.seconds / theirs.seconds,
                    1.25,
                    "x",
                ),
                Target::at_most(
                    "packing from cold, CPU time",
                    cold.cpu_seconds / theirs.cpu_seconds,
                    1.25,
                    "x",
                ),
                Target::at_most("release after a script change", again, 3.0, "%"),
            ]);
        }
        let builder = builder_peak_memory as f64 / 1e6;
        targets.push(Target::at_most("builder's peak memory", builder, 4000.0, " MB"));
        let launcher = same.peak_memory.max(shipped.peak_memory).unwrap_or(0);
        targets.push(Target::at_most(
            "launcher's peak memory",
            launcher as f64 / 1e6,
            400.0,
            " MB",
        ));
        let ways = ours.into_iter().chain(peers).collect();
        Self {
            app: recipe.app.name.to_string(),
            platform: platform.name.clone(),
            ways,
            updates,
            targets,
        }
    }
}
