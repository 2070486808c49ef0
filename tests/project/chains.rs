//! Chains of steps.

use serde_json::json;

use super::daemons::{
    FETCH, SUBMIT, batch_status, open_workunits, pace, set_up_project, set_up_project_with,
};
use crate::support::{Sandbox, assert_has, output_of, snapshot, workspace};

const CHAIN: &str = r#"[workunit]
inputs = ["in", "state"]
outputs = ["state", "log"]
optional = ["state"]
chain = { state = "state" }
[validate]
log = "any"
"#;

/// Each open step adds its input to its state. Then the pacer has its turn.
fn step(sandbox: &Sandbox) {
    for workunit in open_workunits(sandbox) {
        let state =
            [workunit.input("state").unwrap_or(">"), workunit.input("in").unwrap()].concat();
        workunit.assimilate(&workunit.validate(&state));
    }
    pace(sandbox);
}

#[test]
fn each_step_starts_from_the_last_and_all_are_kept_through_a_failure_and_a_cancel() {
    let (sandbox, _database) = set_up_project_with(r#"["linux-cpu"]"#, CHAIN);
    for (path, text) in [("a/in", "a"), ("b/in", "b"), ("b/state", "start ")] {
        sandbox.write(&format!("jobs/{path}"), text);
    }
    let counts = || {
        json!(
            ["waiting", "succeeded", "failed", "cancelled"]
                .map(|state| batch_status(&sandbox, "b")[state].clone())
        )
    };
    assert_eq!(sandbox.json(&format!("{SUBMIT} --steps 3"))["submitted"], 2);
    sandbox.fails(SUBMIT, &["kind of steps"]);
    step(&sandbox);
    open_workunits(&sandbox)[0].fail();
    let second = &open_workunits(&sandbox)[0];
    second.assimilate(&second.validate("start bb"));
    assert_eq!(counts(), json!([1, 3, 2, 0]));
    sandbox.ok("batch cancel b --project p");
    pace(&sandbox);
    assert_eq!((counts(), open_workunits(&sandbox).len()), (json!([0, 3, 2, 1]), 0));

    assert_eq!(sandbox.json("batch retry b --project p")["submitted"], 2);
    (0..2).for_each(|_| step(&sandbox));
    assert_eq!(counts(), json!([0, 6, 0, 0]));
    sandbox.ok(&format!("{SUBMIT} --steps 4"));
    pace(&sandbox);
    step(&sandbox);
    assert_eq!(sandbox.json(FETCH)["fetched"], 8);
    let states = ["a/step-001", "a/step-004", "b/step-004"]
        .map(|step| sandbox.read(&format!("out/{step}/state")));
    assert_eq!(states, [">a", ">aaaa", "start bbbb"]);
    assert_has(&sandbox.read("out/results.csv"), &[",a/step-002,,2,b (1)"]);
    sandbox.ok("batch remove b --project p");
    assert!(!snapshot(&sandbox.path("p/download")).keys().any(|name| name.contains("input-")));
}

#[test]
fn steps_need_a_chain_that_can_work() {
    let (sandbox, _database) = set_up_project();
    sandbox.fails(&format!("{SUBMIT} --steps 2"), &["[workunit] chain"]);
    let recipe = sandbox.read("r/recipe.toml");
    for (chain, cause) in [
        ("'out.csv' = 'other'", "the second under inputs"),
        ("'in' = 'out.csv'", "the first once under outputs"),
        ("'logs/run.txt' = 'in'", "out of optional"),
    ] {
        sandbox.write(
            "r/recipe.toml",
            recipe.replace("quorum", &format!("chain = {{ {chain} }}\nquorum")),
        );
        sandbox.fails("release r --dry-run", &[cause]);
    }
}

#[test]
fn a_batch_in_the_first_format_opens_whole() {
    let (sandbox, _database) = set_up_project();
    let fixture = workspace().join("tests/fixtures/format-3/batches/.");
    output_of(sandbox.command("cp").arg("-r").arg(&fixture).arg("p"));
    pace(&sandbox);
    assert_eq!(sandbox.json(FETCH)["fetched"], 8);
    assert_eq!(sandbox.read("out/b/step-004/state"), "start bbbb");
    let template = snapshot(&fixture.join("templates")).into_keys().next().unwrap();
    let rules = boincpack_boinc::validation::OutputRules::of_template(
        &sandbox.read(&format!("p/templates/{template}")),
    )
    .unwrap();
    assert_eq!(
        (rules.optional.len(), Vec::from_iter(rules.validation.0.keys())),
        (0, vec![&"log".to_owned()])
    );
}

#[test]
fn under_the_real_client_an_output_takes_the_place_of_its_input_or_the_task_fails() {
    let sandbox = crate::builder::ready_folder(r#"["linux-cpu"]"#);
    sandbox.add_tables(CHAIN);
    sandbox.write("r/env/bin/tool", "#!/bin/sh\n: >log; [ \"$1\" = idle ] || cat in >>state\n");
    sandbox.write("r/sample/in", "b");
    sandbox.write("r/sample/state", "a");
    sandbox.ok("release r --quick");
    sandbox.ok("try dist --keep kept");
    assert_eq!(sandbox.read("kept/linux-cpu/outputs/state"), "ab");
    let (status, output, _) = sandbox.run("try dist -- idle");
    assert_eq!(status, 1);
    assert_has(&output, &["without writing a new state", "boincpack: host: system=Linux"]);
}
