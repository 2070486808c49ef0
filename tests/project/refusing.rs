//! What `promote` and `publish` refuse because volunteers' work would be lost.

use super::{build, recipe_and_project, sql, start_database};
use crate::support::{NO_TRIAL, assert_has};

#[test]
fn a_beta_is_not_promoted_while_any_of_its_versions_mostly_fails() {
    let sandbox = recipe_and_project();
    let _database = start_database(&sandbox);
    build(&sandbox, "one", "");
    sandbox.ok("publish dist --project p");
    let add = |count: u32, platform: u32, [outcome, validate_state, exit_status]: [u32; 3]| {
        sql(
            &sandbox,
            &format!(
                "INSERT INTO result (appid, app_version_id, outcome, validate_state, exit_status)
                 SELECT appid, id, {outcome}, {validate_state}, {exit_status}
                 FROM app_version, seq_1_to_{count} WHERE platformid = {platform}"
            ),
        )
    };
    let [linux, windows] = [1, 2];
    let [valid, invalid, crashed, cancelled] = [[1, 1, 0], [1, 2, 0], [3, 0, 195], [3, 0, 202]];
    let promote = "promote --app Demo --project p --out stable";
    add(5000, linux, valid);
    add(80, windows, valid);
    add(40, windows, crashed);
    add(1000, windows, cancelled);
    sandbox.ok(&format!("{promote} --dry-run"));
    // Those that wait for the validator outweigh nothing, and those that disagree count as failed.
    add(500, windows, [1, 0, 0]);
    add(30, windows, [1, 4, 0]);
    add(30, windows, invalid);
    let refusal = ["100 of 180 on windows-cuda113", "--allow failing"];
    sandbox.fails(promote, &refusal);
    sandbox.fails(&format!("{promote} --allow untested"), &refusal);
    assert!(!sandbox.path("stable").exists());
    sandbox.ok(&format!("{promote} --allow failing"));
}

#[test]
fn a_validator_that_compares_nothing_is_never_suggested_and_is_refused_with_a_quorum() {
    let sandbox = recipe_and_project();
    let daemon = "<daemon><cmd>sample_trivial_validator -d 3 --app Demo</cmd></daemon>";
    sandbox.write("p/config.xml", format!("<boinc><daemons>{daemon}</daemons></boinc>"));
    sandbox.edit("r/recipe.toml", "[workunit]", "[workunit]\nquorum = 2");
    build(&sandbox, "one", "");
    let advice = sandbox.run("publish dist --project p --dry-run").2;
    assert_has(&advice, &["<cmd>sample_bitwise_validator --app Demobeta<"]);
    build(&sandbox, "one", "--channel stable");
    sandbox.fails("publish dist --project p", &["the quorum is 2", "--allow blind-validator"]);
    sandbox.edit("p/config.xml", "trivial", "bitwise");
    sandbox.ok("publish dist --project p");
}

#[test]
fn a_windows_cell_that_wine_never_tried_is_refused_until_it_is_allowed_once() {
    let mut sandbox = recipe_and_project();
    sandbox.edit("r/recipe.toml", NO_TRIAL, "");
    sandbox.write("r/sample/it's.in", "");
    let path = std::env::var("PATH").unwrap();
    sandbox.variables.push(("PATH", sandbox.path("nothing").display().to_string()));
    build(&sandbox, "one", "--platform windows-cuda113");
    sandbox.variables.push(("PATH", path));
    sandbox
        .fails("publish dist --project p", &["no trial run on windows-cuda113", "--allow untried"]);
    assert!(!sandbox.path("p/apps").exists());
    sandbox.ok("publish dist --project p --allow untried");
    sandbox.ok("promote dist --out stable");
    sandbox.ok("publish stable --project p");
}

#[test]
fn another_apps_built_in_class_is_guarded_without_a_database_too() {
    let sandbox = recipe_and_project();
    sandbox.write("p/apps/Other/1.00/x86_64-pc-linux-gnu__mt/version.xml", "");
    build(&sandbox, "one", "");
    sandbox.fails("publish dist --project p", &["Other 1.00", "--allow lost-class"]);
    sandbox.write("p/plan_class_spec.xml", "<plan_classes><!-- open </plan_classes>");
    sandbox.fails("publish dist --project p", &["a tag or comment in it does not end"]);
}
