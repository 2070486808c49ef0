//! A beta's test batch, `promote`'s comparison, and what `status` makes of a version's results.

use serde_json::json;

use super::daemons::{
    FAILED, SUBMIT, VALID, WORKUNIT, add_results, batch_status, open_workunits, pace,
    set_up_project, set_up_project_with,
};
use super::{Server, build, sql};
use crate::support::{Sandbox, assert_has};

const CELLS: &str = r#"["linux-cuda102", "linux-cuda113"]"#;
const PROMOTE: &str = "promote --app Demo --project p --version auto --out stable";

#[test]
fn a_test_batch_goes_on_until_each_cell_has_had_results_and_ends_with_its_version() {
    let (sandbox, _database) = set_up_project_with(CELLS, WORKUNIT);
    assert_has(
        &sandbox.run("publish dist --project p --test").2,
        &["has no test batch", "no sample of in"],
    );
    sandbox.write("r/sample/in", "the sample");
    build(&sandbox, "two", "--version 4.05");
    let publish = "publish dist --project p --test --retire";
    assert_has(&sandbox.ok(publish), &["too few results from linux-cuda102, linux-cuda113"]);
    sandbox.ok(publish);
    let workunits = open_workunits(&sandbox);
    assert_eq!((workunits.len(), workunits[0].input("in")), (100, Some("the sample")));

    sql(&sandbox, "INSERT INTO host_app_version (host_id, app_version_id) VALUES (1, 3), (9, 4)");
    add_results(&sandbox, 5, ["3", "seq", "seq"], VALID, "''");
    add_results(&sandbox, 5, ["4", "seq + 20", "8"], FAILED, "''");
    pace(&sandbox);
    let status = || batch_status(&sandbox, "test-Demobeta-4.05");
    assert_eq!(
        (&status()["stage"], &status()["untested"]),
        (&json!("proving"), &json!(["linux-cuda113"]))
    );
    assert_eq!(sql(&sandbox, "SELECT host_id FROM host_app_version WHERE n_jobs_today > 0"), "1");
    add_results(&sandbox, 5, ["4", "seq + 5", "9"], VALID, "''");
    pace(&sandbox);
    assert_eq!((&status()["cancelled"], &status()["untested"]), (&json!(90), &json!([])));

    // Its open jobs keep out no release with other files.
    sandbox.edit("r/recipe.toml", "out.csv", "other.csv");
    build(&sandbox, "three", "--version 4.06");
    sandbox.ok(publish);
    pace(&sandbox);
    assert_eq!((&status()["cancelled"], open_workunits(&sandbox).len()), (&json!(100), 100));
}

/// The rows 1 and 2 are the beta 4.04's cells, 3 and 4 the stable's, and 5 and 6 those of the beta 4.05.
fn with_stable_and_beta() -> (Sandbox, Server) {
    let (sandbox, database) = set_up_project_with(CELLS, WORKUNIT);
    sandbox.ok(&format!("{PROMOTE} --allow untested"));
    sandbox.ok("publish stable --project p --set-up");
    build(&sandbox, "two", "--version 4.05");
    sandbox.ok("publish dist --project p");
    add_results(&sandbox, 400, ["3 + seq % 2", "0", "1 + seq DIV 2 % 20"], VALID, "''");
    add_results(&sandbox, 40, ["5 + seq % 2", "0", "1 + seq DIV 2 % 10"], VALID, "''");
    (sandbox, database)
}

/// Submits a batch, which fails so often on this version and pauses.
fn add_bad_batch(sandbox: &Sandbox, app: &str, version: &str) {
    (0..9).for_each(|job| sandbox.write(&format!("jobs/{job}"), job.to_string()));
    sandbox.ok(&SUBMIT.replace("Demobeta", app));
    add_results(sandbox, 60, [version, "1 + seq % 9", "1 + seq % 7"], FAILED, "''");
    pace(sandbox);
    assert_has(&sandbox.ok("batch status --project p"), &["PAUSED"]);
}

#[test]
fn promote_blames_a_version_for_neither_one_host_nor_a_paused_batch_and_says_how_sure_it_is() {
    let (sandbox, _database) = with_stable_and_beta();
    add_results(&sandbox, 300, ["5", "0", "50"], FAILED, "''");
    add_bad_batch(&sandbox, "Demobeta", "5 + seq % 2");
    let dry_run = format!("{PROMOTE} --dry-run");
    let said = || {
        let (status, _, notes) = sandbox.run(&dry_run);
        assert_eq!(status, 0, "{notes}");
        notes
    };
    assert_has(
        &said(),
        &[
            "Of 20 that count, 0% failed; the true rate is below 12%",
            "nothing shows the beta to be worse",
        ],
    );
    sql(&sandbox, "UPDATE result SET sent_time = sent_time - 5");
    sandbox.ok("batch resume b --project p");
    add_results(&sandbox, 1, ["6", "0", "1"], FAILED, "''");
    assert_has(&said(), &["5% failed", "stable version fails 0% of 200, so it is 90% sure"]);
    add_results(&sandbox, 3, ["6", "0", "1 + seq"], FAILED, "''");
    sandbox.fails(
        &dry_run,
        &[
            "fails more often than the stable version on linux-cuda113;",
            "99% sure",
            "--allow failing",
        ],
    );
}

#[test]
fn status_fails_and_prints_the_rollback_once_a_stable_cell_begins_to_fail() {
    let (sandbox, _database) = with_stable_and_beta();
    sandbox.ok(PROMOTE);
    sandbox.ok("publish stable --project p");
    add_bad_batch(&sandbox, "Demo", "7 + seq % 2");
    // It has never worked, so the batch that it has paused is no excuse.
    sandbox.fails("status --project p", &["failing in 2 cells"]);
    add_results(&sandbox, 200, ["7 + seq % 2", "0", "1 + seq DIV 2 % 20"], VALID, "''");
    add_results(&sandbox, 200, ["8", "0", "50"], FAILED, "''");
    add_results(&sandbox, 20, ["5", "0", "seq"], FAILED, "''");
    add_results(&sandbox, 6, ["8", "100 + seq % 2", "seq"], FAILED, "''");
    sandbox.ok("status --project p");

    add_results(&sandbox, 6, ["7", "0", "seq"], FAILED, "''");
    let (status, output, errors) = sandbox.run("status --project p");
    assert_eq!(status, 1);
    assert_has(&(output.clone() + &errors), &["linux_cuda102 is failing", "failing in 1 cell"]);
    let rollback = output.lines().find_map(|line| line.trim().strip_prefix("boincpack ")).unwrap();
    assert_eq!(rollback, "rollback --app Demo --to 4.04 --project p --retire");
    sandbox.ok(rollback);
    sandbox.ok("status --project p");
}

#[test]
fn status_sets_what_was_measured_beside_the_recipe_and_its_lines_can_be_pasted() {
    let (sandbox, _database) = set_up_project();
    sandbox.write("data", "1");
    sandbox.write("jobs.csv", "name,in,size\na,data,10");
    sandbox.ok(&SUBMIT.replace("jobs", "jobs.csv"));
    add_results(&sandbox, 9, ["1", "1", "1"], VALID, "''");
    sql(&sandbox, "INSERT INTO host (p_fpops) VALUES (5e9);
        UPDATE result SET elapsed_time = 1e5 + id, flops_estimate = 1e9, peak_working_set_size = 2e9, peak_disk_usage = 5e8");
    let text = sandbox.ok("status --project p");
    assert_has(&text, &["usually runs for 27 h, by 9 valid results", "2.00 GB  500.0 MB"]);
    let (_, lines) = text.split_once("Put this into the recipe:\n").unwrap();
    assert_eq!(
        Vec::from_iter(lines.trim().lines().map(str::trim)),
        ["[workunit]", "fpops_estimate = 5.0e13", "[resources]", "memory = \"2.50 GB\""]
    );
    sandbox.edit("r/recipe.toml", "fpops_estimate = 1e13", lines.split_once('\n').unwrap().1);
    sandbox.ok("release r --dry-run");
}
