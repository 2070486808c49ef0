//! A batch's life after `submit`.

use serde_json::{Value, json};

use super::daemons::{FETCH, SUBMIT, batch_status, open_workunits, set_up_project};
use super::{build, sql};
use crate::support::{BOINCPACK, Sandbox, assert_has, output_of, snapshot, wait_until};

fn write_jobs(sandbox: &Sandbox, names: &str) {
    names.split(' ').for_each(|name| sandbox.write(&format!("jobs/{name}"), format!("of {name}")));
}

/// How many wait, run, have succeeded, have failed, and were cancelled.
fn counts(sandbox: &Sandbox) -> Value {
    let status = batch_status(sandbox, "b");
    ["waiting", "running", "succeeded", "failed", "cancelled"]
        .map(|state| status[state].clone())
        .into()
}

#[test]
fn a_batch_is_cancelled_retried_fetched_and_removed_and_no_result_is_lost() {
    let (sandbox, _database) = set_up_project();
    write_jobs(&sandbox, "a b c d");
    sandbox.ok(SUBMIT);
    sandbox.write("other/x", "of a");
    assert_eq!(
        sandbox.json("batch submit other --app Demobeta --name o --project p")["uploaded_files"],
        0
    );
    let workunits = open_workunits(&sandbox);
    workunits[0].succeed();
    workunits[1].fail();
    sql(&sandbox, "INSERT INTO result (workunitid, server_state) VALUES (3, 4), (4, 2)");
    assert_eq!(counts(&sandbox), json!([1, 1, 1, 1, 0]));
    // One job took 100 s, and two are left.
    assert!((200..2000).contains(&batch_status(&sandbox, "b")["seconds_left"].as_u64().unwrap()));
    sandbox.fails(
        "batch remove b --project p",
        &["1 result would be lost", "2 unfinished jobs", "--allow unfetched"],
    );

    assert_eq!(sandbox.json("batch cancel b --project p")["cancelled"], 2);
    assert_eq!(counts(&sandbox), json!([0, 0, 1, 1, 2]));
    assert_eq!(
        sql(
            &sandbox,
            "SELECT GROUP_CONCAT(server_state ORDER BY id) FROM result WHERE workunitid > 2"
        ),
        "4,5"
    );
    assert_eq!(sandbox.json(SUBMIT)["submitted"], 0);
    assert_eq!(
        [(); 2].map(|()| sandbox.json("batch retry b --project p")["submitted"].clone()),
        [3, 0]
    );
    assert_eq!(sandbox.json(FETCH)["fetched"], 1);

    let watch = sandbox
        .command(BOINCPACK)
        .args("batch status b --watch --project p".split(' '))
        .stdout(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    open_workunits(&sandbox)[1..].iter().for_each(|workunit| workunit.succeed());
    assert_has(
        &String::from_utf8(watch.wait_with_output().unwrap().stdout).unwrap(),
        &["succeeded"],
    );
    // As `db_purge` does.
    sql(&sandbox, "DELETE FROM workunit WHERE batch = 1");
    assert_eq!(
        (counts(&sandbox), &sandbox.json(SUBMIT)["submitted"]),
        (json!([0, 0, 4, 0, 0]), &json!(0))
    );
    sandbox.fails("batch remove b --project p", &["3 results would be lost"]);
    let fetch = sandbox.json(FETCH);
    assert_eq!((&fetch["fetched"], &fetch["fetched_before"]), (&json!(3), &json!(1)));
    assert_eq!(sandbox.read("out/d/out.csv"), "of d");

    sandbox.ok("batch remove b --project p");
    assert_eq!(sql(&sandbox, "SELECT GROUP_CONCAT(state ORDER BY id) FROM batch"), "4,1");
    let inputs =
        snapshot(&sandbox.path("p/download")).into_keys().filter(|name| name.contains("input-"));
    assert_eq!((inputs.count(), open_workunits(&sandbox)[0].input("in")), (1, Some("of a")));
    assert!(!sandbox.path("p/results/1").exists());
    sandbox.fails(FETCH, &["has no batch `b`"]);
    sandbox.ok(SUBMIT);
    sandbox.fails(FETCH, &["results.csv is not this batch's table"]);
}

#[test]
fn fetch_checks_each_file_replaces_none_and_follows_no_link() {
    let (sandbox, _database) = set_up_project();
    write_jobs(&sandbox, "damaged edited gone good linked occupied");
    sandbox.ok(SUBMIT);
    for workunit in open_workunits(&sandbox) {
        workunit.assimilate(&workunit.validate(&workunit.input("in").unwrap().replace("of", "by")));
    }
    sandbox.write("p/results/1/bp1_0_0__file_out.csv", "by damageD");
    std::fs::remove_file(sandbox.path("p/results/1/bp1_2_0__file_out.csv")).unwrap();
    sandbox.write("out/edited/out.csv", "my work");
    sandbox.write("out/occupied", "");
    sandbox.write("elsewhere/.keep", "");
    std::os::unix::fs::symlink("../elsewhere", sandbox.path("out/linked")).unwrap();
    sandbox.fails(
        FETCH,
        &[
            "5 results",
            "occupied is no folder",
            "`damaged` are missing or damaged",
            "`gone`",
            "edited/out.csv is not what",
            "linked is a link",
        ],
    );
    assert_eq!(
        (sandbox.read("out/edited/out.csv").as_str(), sandbox.read("out/good/out.csv").as_str()),
        ("my work", "by good")
    );
    assert_eq!(snapshot(&sandbox.path("elsewhere")).len(), 1);
    assert!(!sandbox.path("out/damaged").exists() && !sandbox.path("out/gone").exists());
    assert_eq!(batch_status(&sandbox, "b")["unfetched"], 5);

    assert_eq!(sandbox.json("batch retry b --project p")["submitted"], 2);
    open_workunits(&sandbox).iter().for_each(|workunit| workunit.succeed());
    output_of(sandbox.command("rm").args(["out/linked", "out/edited/out.csv", "out/occupied"]));
    // A disk that is away for a while loses nothing.
    std::fs::rename(sandbox.path("p/results"), sandbox.path("away")).unwrap();
    sandbox.fails(FETCH, &["5 results"]);
    sandbox.fails("batch remove b --project p", &["5 results would be lost"]);
    std::fs::rename(sandbox.path("away"), sandbox.path("p/results")).unwrap();
    assert_eq!(sandbox.json(FETCH)["fetched"], 5);
    assert_eq!(sandbox.read("out/damaged/out.csv"), "of damaged");
}

#[test]
fn status_says_why_nothing_is_running() {
    let (sandbox, _database) = set_up_project();
    write_jobs(&sandbox, "a");
    sandbox.ok(SUBMIT);
    let why = || sandbox.ok("batch status --project p");
    let add_host = "INSERT INTO host (userid, rpc_time, os_name, os_version, m_nbytes, d_free, misc) VALUES (1, UNIX_TIMESTAMP(),";
    for (change, cause) in [
        ("INSERT INTO user (project_prefs) VALUES (''), ('<allow_beta_work>1</allow_beta_work>')".to_owned(), "no host has contacted"),
        (format!("{add_host} 'Microsoft Windows 10', '', 8e9, 1e11, ''), (1, 1, 'Linux', 'libc 2.36', 8e9, 1e11, '')"), "1 without a system"),
        (format!("{add_host} 'Linux', '[3.1|libc 2.12 (GNU)]', 8e9, 1e11, '')"), "2 without a system"),
        (format!("{add_host} 'Linux Debian', '[6.1|libc 2.36]', 1e8, 1e11, '{{}}')"), "1 without 500.0 MB of memory"),
        ("UPDATE host SET m_nbytes = 8e9".to_owned(), "chosen to run test applications"),
        ("UPDATE host SET userid = 2".to_owned(), "the quorum takes 2 volunteers"),
        (format!("UPDATE user SET project_prefs = '<allow_beta_work/>'; {add_host} 'Linux', 'libc 2.36', 8e9, 1e11, '')"), "nothing seems amiss"),
        ("UPDATE app_version SET deprecated = 1".to_owned(), "no version of Demobeta is offered"),
    ] {
        sql(&sandbox, &change);
        assert_has(&why(), &[cause]);
    }
    assert!(!why().contains("is down"));
    output_of(
        sandbox.command("sh").args(["-c", "kill $(cat p/pid_localhost/Demobeta_validator.pid)"]),
    );
    wait_until("the validator is missed", || why().contains("the validator is down"));
}

#[test]
fn retire_and_rollback_strand_no_queued_job() {
    let (sandbox, _database) = set_up_project();
    sandbox.edit("r/recipe.toml", "\"extra\"", "\"more\"");
    build(&sandbox, "two", "--version 4.05");
    sandbox.ok("publish dist --project p");
    sandbox.write("jobs/a/in", "1");
    sandbox.write("jobs/b/in", "1");
    sandbox.write("jobs/b/more", "2");
    sandbox.ok(&format!("{SUBMIT} -- --seed 1"));
    let rollback = "rollback --app Demobeta --to 4.04 --project p --retire";
    let retire = "retire --app Demobeta --version 4.05 --project p";
    for line in [rollback, retire] {
        sandbox.fails(line, &["1 queued workunits name other files", "--allow queued-workunits"]);
    }
    open_workunits(&sandbox)[1].succeed();

    // A launcher in format 2 would ignore the arguments.
    let record = "p/boincpack/releases/Demobeta/4.04/release.json";
    sandbox.edit(record, "\"format\": 3", "\"format\": 2");
    sandbox.fails(retire, &["too old to read"]);
    sandbox.edit(record, "\"format\": 2", "\"format\": 3");

    let pin = || sql(&sandbox, "SELECT app_version_num FROM workunit WHERE id = 1");
    sql(&sandbox, "UPDATE workunit SET app_version_num = 405");
    sandbox.ok(retire);
    assert_eq!(pin(), "404");
    sandbox.ok("rollback --app Demobeta --to 4.04 --project p");
    assert_eq!(pin(), "406");
    sandbox.ok("retire --project p");
    sandbox.fails(
        "retire --app Demobeta --version 4.06 --project p --allow last-version",
        &["no version for its 1 queued workunit"],
    );
}
