//! That `bench` gives every figure. Their values are no test's business.

use super::LINUX;
use crate::split::split_recipe;

#[test]
fn bench_times_each_way_and_gives_each_goal_a_figure() {
    let mut sandbox = split_recipe(LINUX);
    // The peers' tools are kept in the shared cache.
    sandbox.variables.retain(|(name, _)| *name != "BOINCPACK_CACHE");
    let report = sandbox.json("bench r --peers zstd,uv --work work");
    let list = |key: &str| report[key].as_array().unwrap();
    let names = |key| Vec::from_iter(list(key).iter().map(|item| item["name"].as_str().unwrap()));
    for way in ["boincpack, same files", "boincpack, split for 7.5", "tar + zstd -19"] {
        assert!(names("ways").contains(&way), "{:?}", names("ways"));
    }
    assert!(!names("ways").contains(&"uv pip install"), "there are no wheels");
    for way in list("ways") {
        let range = &way["first_start_range"];
        let times = [&range[0], &way["first_start_seconds"], &range[1]];
        assert!(times.map(|seconds| seconds.as_f64().unwrap()).is_sorted(), "{way}");
    }
    for goal in ["first start, of the larger limit", "verify, of one pass over its packs"] {
        let goal = list("targets").iter().find(|found| found["name"] == goal).unwrap();
        assert!(goal["measured"].as_f64().unwrap() > 0.0, "{goal}");
    }
}
