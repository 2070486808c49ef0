//! That `bench` measures what it says. Sizes are checked here, and times are no test's business.

use super::LINUX;
use crate::split::split_recipe;
use crate::support::noise;

#[test]
fn bench_gives_each_ways_true_sizes_and_judges_its_goals_by_them() {
    const DATA: usize = 20_000_000;
    let sandbox = split_recipe(LINUX).sharing_cache();
    sandbox.write("r/env/data", noise(1, DATA));
    let report = sandbox.json("bench r --peers zstd,uv --work work");
    let named = |list: &str, name: &str| {
        report[list].as_array().unwrap().iter().find(|item| item["name"] == name)
    };
    let figure = |way, key: &str| named("ways", way).unwrap()[key].as_f64().unwrap();
    assert!(named("ways", "uv pip install").is_none(), "there are no wheels");

    sandbox.ok("release r --no-checks");
    let cells = sandbox.manifest("dist").cells;
    let cell = cells.iter().find(|cell| cell.group.as_deref() == Some("sm75")).unwrap();
    let split = figure("boincpack, split for 7.5", "download");
    assert!((split - cell.download_size as f64).abs() < 500.0, "{split}: {cell:?}");
    // Our tasks share an install, and each of a peer's unpacks its own.
    for (way, copies) in [("boincpack, same files", 0.0), ("tar + zstd -19", 3.0)] {
        let added = figure(way, "disk_for_four_tasks") - figure(way, "disk_for_one_task");
        assert_eq!((added / DATA as f64).floor(), copies, "{way}");
    }
    let goal = named("targets", "download, same files").unwrap();
    let txz = report["ways"]
        .as_array()
        .unwrap()
        .iter()
        .find(|way| way["name"].to_string().contains("xz"));
    let ratio =
        figure("boincpack, same files", "download") / txz.unwrap()["download"].as_f64().unwrap();
    assert!((goal["measured"].as_f64().unwrap() - ratio).abs() < 1e-9, "{goal}");
    assert_eq!(goal["met"], ratio <= 1.05);
}
