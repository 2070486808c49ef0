//! The pacer: a first wave, a pause, and hosts that fail or never answer.

use serde_json::json;

use super::daemons::{
    FAILED, SUBMIT, VALID, add_results, batch_status, log_of, open_workunits, pace,
    set_up_project_with,
};
use super::{Server, sql};
use crate::support::{Sandbox, assert_has};

/// It has thirty jobs to submit, and so many hosts.
fn project(hosts: usize) -> (Sandbox, Server) {
    let tables = "[workunit]\ninputs = [\"in\"]\noutputs = [\"out.csv\", \"log\"]\nfpops_estimate = 1e13\n[validate]\nlog = \"any\"";
    let (sandbox, database) = set_up_project_with(r#"["linux-cpu"]"#, tables);
    (10..40).for_each(|job| sandbox.write(&format!("jobs/{job}"), job.to_string()));
    sql(
        &sandbox,
        &format!(
        "INSERT INTO host (userid, rpc_time) SELECT seq, UNIX_TIMESTAMP() FROM seq_1_to_{hosts};
         INSERT INTO host_app_version (host_id, app_version_id) SELECT id, 1 FROM host"
    ),
    );
    (sandbox, database)
}

const IS_LET_GO: &str = "target_nresults > 0 AND transitioner_flags = 0";

/// How many jobs are not held, after a pass.
fn let_go(sandbox: &Sandbox) -> usize {
    pace(sandbox);
    sql(sandbox, &format!("SELECT COUNT(*) FROM workunit WHERE {IS_LET_GO} AND error_mask = 0"))
        .parse()
        .unwrap()
}

fn resting(sandbox: &Sandbox) -> String {
    sql(sandbox, "SELECT host_id FROM host_app_version WHERE n_jobs_today > 0")
}

/// `host` gets a task of each job that is on offer.
fn take_all(sandbox: &Sandbox, host: usize) {
    sql(sandbox, &format!(
        "INSERT INTO result (workunitid, batch, app_version_id, hostid, server_state, sent_time) SELECT id, batch, 1, {host}, 4, UNIX_TIMESTAMP()
         FROM workunit w WHERE {IS_LET_GO} AND NOT EXISTS (SELECT 1 FROM result WHERE workunitid = w.id)"
    ));
}

fn succeed_on(sandbox: &Sandbox, host: usize) {
    sql(sandbox, &format!(
        "UPDATE result r JOIN workunit w ON w.id = r.workunitid
         SET server_state = 5, outcome = 1, validate_state = 1, received_time = sent_time + 1, canonical_resultid = r.id WHERE hostid = {host}"
    ));
}

#[test]
fn the_rest_follows_three_hosts_though_one_never_answers_and_its_jobs_go_to_others() {
    let (sandbox, _database) = project(20);
    assert_has(&sandbox.ok(SUBMIT), &["a first wave goes out"]);
    assert_eq!([let_go(&sandbox), let_go(&sandbox)], [4, 4]);
    for host in 1..=4 {
        take_all(&sandbox, host);
        assert_eq!(let_go(&sandbox), 4 * (host + 1).min(4));
    }
    assert_eq!(resting(&sandbox), "1\n2\n3\n4");
    (2..=3).for_each(|host| succeed_on(&sandbox, host));
    assert!((17..30).contains(&let_go(&sandbox)));
    succeed_on(&sandbox, 4);
    assert_eq!((let_go(&sandbox), resting(&sandbox).as_str()), (30, ""));

    take_all(&sandbox, 2);
    succeed_on(&sandbox, 2);
    let doubled = || {
        pace(&sandbox);
        sql(
            &sandbox,
            "SELECT COALESCE(GROUP_CONCAT(id, ':', target_nresults), '') FROM workunit WHERE target_nresults > 1",
        )
    };
    assert_eq!(doubled(), "");
    sql(&sandbox, "UPDATE result SET sent_time = sent_time - 100 WHERE hostid = 1");
    assert_eq!([doubled(), doubled()], ["1:2,2:2,3:2,4:2"; 2]);
}

#[test]
fn a_lone_host_proves_a_batch_and_a_flag_needs_none() {
    let (sandbox, _database) = project(1);
    sandbox.ok(SUBMIT);
    take_all(&sandbox, 1);
    succeed_on(&sandbox, 1);
    assert_eq!(let_go(&sandbox), 30);
    sandbox.ok("batch submit jobs --app Demobeta --name all --project p --all-at-once");
    assert_eq!(let_go(&sandbox), 60);
}

#[test]
fn a_batch_that_fails_on_several_hosts_pauses_with_the_cause_and_resumes_with_every_job() {
    let (sandbox, _database) = project(20);
    sandbox.ok(&format!("{SUBMIT} --all-at-once"));
    add_results(&sandbox, 10, ["1", "seq", "seq"], VALID, "''");
    let log = log_of("TypeError: \\Z", "''");
    add_results(&sandbox, 9, ["1", "seq + 10", "20"], FAILED, &log);
    assert_eq!((let_go(&sandbox), resting(&sandbox).as_str()), (30, "20"));

    add_results(&sandbox, 4, ["1", "seq + 10", "seq"], FAILED, &log);
    open_workunits(&sandbox)[10].give_up("2");
    open_workunits(&sandbox)[10].fail();
    sql(&sandbox, "INSERT INTO result (workunitid, server_state) VALUES (30, 2)");
    assert_eq!((let_go(&sandbox), resting(&sandbox).as_str()), (0, ""));
    let unsent = || sql(&sandbox, "SELECT server_state FROM result WHERE workunitid = 30");
    assert_eq!(unsent(), "1");
    assert_has(
        &sandbox.ok("batch status --project p"),
        &[
            "PAUSED",
            r"13 tasks failed on 5 hosts: TypeError: \u{1a} at 0x",
            "run.py:3",
            "batch resume",
        ],
    );
    sandbox.fails("batch status b --watch --project p", &["is paused"]);
    sandbox.fails("batch retry b --project p", &["batch resume"]);

    sql(&sandbox, "UPDATE result SET sent_time = sent_time - 5");
    assert_eq!(sandbox.json("batch resume b --project p")["submitted"], 1);
    let status = batch_status(&sandbox, "b");
    assert_eq!((&status["stage"], &status["waiting"]), (&json!("proving"), &json!(30)));
    assert!(let_go(&sandbox) < 10);
    sandbox.fails("batch resume b --project p", &["is not paused"]);
    sandbox.ok(&format!("{SUBMIT} --all-at-once"));
    assert_eq!((let_go(&sandbox), unsent().as_str()), (30, "2"));
}

#[test]
fn waiting_jobs_get_the_mended_limits_when_their_batch_resumes() {
    let (sandbox, _database) = project(20);
    sandbox.ok(SUBMIT);
    add_results(&sandbox, 3, ["1", "seq", "seq"], "3, 0, 196", "''");
    assert_eq!(let_go(&sandbox), 0);
    assert_has(&sandbox.ok("status --project p"), &["The batch b is paused"]);
    sandbox.add_tables("[resources]\nslot_disk = \"5 GB\"");
    super::build(&sandbox, "two", "--version 4.05");
    sandbox.ok("publish dist --project p");
    sql(&sandbox, "UPDATE result SET sent_time = sent_time - 5");
    sandbox.ok("batch resume b --project p");
    let open = "SELECT COUNT(*), MIN(rsc_disk_bound) >= 5e9 FROM workunit WHERE error_mask = 0";
    assert_eq!(
        (sql(&sandbox, open).as_str(), &batch_status(&sandbox, "b")["waiting"]),
        ("30\t1", &json!(30))
    );
}

#[test]
fn a_job_that_only_broken_hosts_have_failed_is_sent_again_but_not_for_ever() {
    let (sandbox, _database) = project(20);
    sandbox.ok(SUBMIT);
    add_results(&sandbox, 4, ["1", "seq + 20", "1 + seq % 2"], VALID, "''");
    let fail_on = |place: usize, hosts: &str| {
        let workunit = &open_workunits(&sandbox)[place];
        add_results(&sandbox, 2, ["1", &workunit.id, hosts], FAILED, "''");
        workunit.give_up("2");
        let failed = batch_status(&sandbox, "b")["failed"].as_u64().unwrap();
        pace(&sandbox);
        (failed, open_workunits(&sandbox).len())
    };
    assert_eq!(fail_on(0, "seq"), (1, 29));
    assert_eq!(
        [fail_on(0, "9"), fail_on(28, "IF(seq = 1, 9, 1)"), fail_on(28, "9")],
        [(1, 29), (1, 29), (2, 28)]
    );
}

#[test]
fn retry_raises_the_limit_that_a_job_ran_into_and_no_other() {
    let (sandbox, _database) = project(1);
    sandbox.ok(SUBMIT);
    add_results(
        &sandbox,
        5,
        ["1", "seq", "seq"],
        "3, 0, IF(seq < 4, 195 + seq, 0)",
        "IF(seq = 4, '<error_code>-131', '')",
    );
    sql(&sandbox, "UPDATE result SET peak_working_set_size = 4e9");
    open_workunits(&sandbox)[..5].iter().for_each(|workunit| workunit.fail());
    sql(&sandbox, "UPDATE result SET sent_time = 1");
    assert_has(
        &sandbox.ok("batch retry b --project p"),
        &[
            "Submitted 5 jobs",
            "Raised [resources] slot_disk for 1 job",
            "fpops_bound",
            "memory",
            "max_output_size",
        ],
    );
    let ratios = "SELECT CONCAT_WS(' ', w.rsc_disk_bound / first.rsc_disk_bound, w.rsc_fpops_bound / first.rsc_fpops_bound,
        w.rsc_memory_bound / 1e9, w.result_template_file <> first.result_template_file) FROM workunit w, workunit first WHERE first.id = 1 AND w.id > 30 ORDER BY w.id";
    assert_eq!(sql(&sandbox, ratios), "2 1 0.5 0\n1 4 0.5 0\n1 1 6 0\n1 1 0.5 1\n1 1 0.5 0");
}
