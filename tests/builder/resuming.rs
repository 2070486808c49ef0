//! The trial's second run, in which each task is killed and started again.

use super::rehearsing::job;
use crate::support::{Sandbox, assert_has};

const OUTPUT: &str = "[workunit]\noutputs = [\"out\"]";

/// Counts to six with a checkpoint at each number. `step` follows each checkpoint, and `end` the last.
fn counting(step: &str, end: &str) -> Sandbox {
    let script = format!(
        "n=$(cat saved || echo 0)\nwhile [ $n -lt 6 ]; do\nn=$((n + 1)); {step}\n\
         echo $n >new; mv new saved; sleep 0.3; done\n{end}"
    );
    let sandbox = job(OUTPUT, &script);
    sandbox.edit("r/recipe.toml", "run =", "checkpoint = \"saved\"\nrun =");
    sandbox
}

#[test]
fn a_sound_resume_passes_and_is_not_tried_again_until_something_changes() {
    needs_namespaces!();
    let sandbox = counting(":", "echo $n >out");
    sandbox.add_tables(&format!("[check]\narguments = [{:?}]", sandbox.root));
    let (_, report, first) = sandbox.run("check r");
    assert_has(
        &report,
        &["checks passed", "Killed after a checkpoint and started again, task work lost"],
    );
    let (_, again, second) = sandbox.run("check r");
    assert!(first.contains("Trying") && !second.contains("Trying") && again == report, "{second}");
    sandbox.edit("r/recipe.toml", "outputs =", "inputs = [\"in\"]\noutputs =");
    for sample in ["a", "b"] {
        sandbox.write("r/sample/in", sample);
        assert_has(&sandbox.run("check r").2, &["Trying"]);
    }
}

#[test]
fn a_resume_that_fails_is_an_error_unless_that_is_waived() {
    let sandbox = counting(":", "echo >out");
    sandbox.edit("r/env/bin/tool", "while", "[ $n = 0 ] || { echo bad state; exit 1; }\nwhile");
    sandbox.fails(
        "release r --quick",
        &["error [resume]", "just after a checkpoint", "bad state", "slot is kept"],
    );
    sandbox.add_tables("[check.waive]\nresume = \"a test\"");
    sandbox.ok("release r --quick");
}

#[test]
fn a_resume_that_changes_a_steady_result_is_an_error() {
    // The sum is not in the checkpoint.
    let sandbox = counting("sum=$((sum + n))", "echo $sum >out");
    sandbox.fails("check r", &["error [resume] out", "a resumed one differs", "line 1 has `21`"]);
    sandbox.edit("r/env/bin/tool", "echo $sum", "date +%N");
    assert_has(&sandbox.ok("check r"), &["No two runs agree on out"]);
}

#[test]
fn what_a_task_appends_between_two_checkpoints_must_not_come_twice() {
    let sandbox = counting("echo $n >>out; sleep 0.8", "");
    sandbox.fails("check r", &["error [resume] out", "again between two checkpoints"]);
    sandbox.edit("r/env/bin/tool", "while", "seq $n >out\nwhile");
    sandbox.ok("check r");
}

#[test]
fn a_task_that_ends_by_its_time_limit_may_come_to_any_result() {
    let sandbox = counting("sum=$((sum + n)); echo $sum >out", "sleep 600");
    sandbox.edit("r/recipe.toml", "run =", "time_limit = \"4 s\"\nrun =");
    assert_has(&sandbox.ok("check r"), &["Killed after a checkpoint"]);
}

#[test]
fn each_task_is_killed_and_one_without_a_checkpoint_midway() {
    let sandbox = counting(":", "echo $n >out");
    sandbox.add_tables("[[task]]\nname = \"tidy\"\nrun = [\"tidy\"]");
    sandbox.write("r/env/bin/tidy", "#!/bin/sh\nset -e\nmkdir sorted\n: >sorted/a\nsleep 3\n");
    sandbox.fails("check r", &["error [resume]", "killed task `tidy` midway"]);
    sandbox.edit("r/env/bin/tidy", "mkdir", "mkdir -p");
    let report = sandbox.json("check r");
    let restarts = report["trials"]["linux-cuda113"]["restarts"].as_array().unwrap();
    assert!(
        restarts.iter().map(|restart| &restart["task"]).eq(["work", "tidy"].iter()),
        "{report}"
    );
    assert!(restarts[1]["lost_seconds"].as_f64().unwrap() > 0.0, "{report}");
}
