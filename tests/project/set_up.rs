//! `publish --set-up`, and what the installed program makes of results.

use std::os::unix::fs::PermissionsExt;

use boincpack_server::{CHECK, COLLECT, COMPARE};
use boincpack_support::files::set_mode;

use super::daemons::{FETCH, SUBMIT, WORKUNIT, open_workunits, set_up_project};
use super::{build, sql, start_database_for, steps};
use crate::builder::ready_folder;
use crate::support::{assert_has, snapshot};

#[test]
fn a_set_up_does_what_is_missing_once_and_leaves_the_rest_alone() {
    let sandbox = ready_folder(r#"["linux-cpu"]"#);
    sandbox.add_tables(WORKUNIT);
    sandbox.ok("keygen p/keys");
    let _database = start_database_for(&sandbox, "Other");
    let theirs = "<daemons>\r\n<!-- <daemon><cmd>x_validator --app Demobeta</cmd></daemon> -->\r\n\
                  <daemon><cmd>their_validator --app Other</cmd></daemon>\r\n</daemons></boinc>";
    sandbox.edit("p/config.xml", "</boinc>", theirs);
    sandbox.write("p/project.xml", "<boinc>\n</boinc>\n");
    set_mode(&sandbox.path("p/config.xml"), 0o640).unwrap();
    build(&sandbox, "one", "");
    sandbox.fails("publish dist --project p", &["has no app Demobeta", "publish --set-up"]);

    sql(&sandbox, "DELETE FROM platform");
    let config = sandbox.read("p/config.xml");
    let before = snapshot(&sandbox.path("p"));
    let foreseen = sandbox.ok("publish dist --project p --set-up --dry-run");
    assert_has(
        &foreseen,
        &[
            "register the app Demobeta",
            "register the platform x86_64",
            "add the validator",
            "holds for the whole project",
        ],
    );
    assert_eq!(
        (snapshot(&sandbox.path("p")), sql(&sandbox, "SELECT COUNT(*) FROM app")),
        (before, "2".to_owned())
    );

    let done = sandbox.json("publish dist --project p --set-up");
    assert_eq!(
        sql(&sandbox, "SELECT GROUP_CONCAT(name, beta ORDER BY id) FROM app"),
        "Other0,Otherbeta1,Demobeta1"
    );
    assert_has(&sandbox.read("p/project.xml"), &["<name>Demobeta</name>"]);
    let edit =
        done["steps"].as_array().unwrap().iter().find(|step| step["path"] == "config.xml").unwrap();
    let copy = format!("p/{}", edit["copy"].as_str().unwrap());
    assert_eq!(sandbox.read(&copy), config);
    for file in ["p/config.xml", &copy] {
        assert_eq!(sandbox.path(file).metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
    let after = sandbox.read("p/config.xml");
    let kept = config.lines().filter(|line| !line.contains("one_result_per_user"));
    assert_has(
        &after,
        &Vec::from_iter(kept.map(str::trim).chain([
            "<one_result_per_user_per_wu>1<",
            CHECK,
            COLLECT,
        ])),
    );
    assert!(!after.contains("<one_result_per_user_per_wu>0<"));
    assert_eq!(steps(&sandbox.json("publish dist --project p --set-up")), [""; 0]);

    // The stable app has a validator of the project's, and somebody has stopped the project.
    sandbox.edit("p/config.xml", "--app Other<", "--app Demo<");
    sandbox.write("p/stop_daemons", "");
    sandbox.ok("promote dist --out stable");
    let said = sandbox.ok("publish stable --project p --set-up");
    assert_has(&said, &["own validator serves Demo: their_validator", "stays stopped"]);
    assert_eq!(sandbox.read("p/config.xml").matches("script_validator").count(), 1);
    assert!(!sandbox.path("p/pid_localhost/Demo_assimilator.pid").exists());
    sandbox.write("jobs/a", "1");
    let submit = SUBMIT.replace("Demobeta", "Demo");
    sandbox
        .fails(&submit, &["their_validator --app Demo` does not apply", "--allow blind-validator"]);
    sandbox.ok(&format!("{submit} --allow blind-validator"));
}

#[test]
fn submit_refuses_a_project_that_would_lose_results_or_let_a_host_agree_with_itself() {
    let (sandbox, _database) = set_up_project();
    sandbox.write("jobs/a", "1");
    let config = sandbox.read("p/config.xml");
    for (from, to, cause) in [
        ("per_wu>1<", "per_wu>0<", "one_result_per_user_per_wu"),
        ("--script boincpack-collect", "--script theirs", "cannot find them"),
        ("script_validator --app Demobeta", "script_validator --app x", "starts no validator"),
    ] {
        sandbox.edit("p/config.xml", from, to);
        sandbox.fails(SUBMIT, &[cause, "publish --set-up"]);
        sandbox.write("p/config.xml", &config);
    }
    sandbox.fails(&SUBMIT.replace("Demobeta", "Demo"), &["no version of Demo", "Demobeta"]);
    assert_eq!(sql(&sandbox, "SELECT COUNT(*) FROM batch"), "0");
}

#[test]
fn each_job_is_judged_by_the_rules_that_it_was_submitted_with() {
    let (sandbox, _database) = set_up_project();
    sandbox.write("jobs/early", "1");
    sandbox.ok(SUBMIT);
    sandbox.write("r/judge.sh", "#!/bin/sh\r\ngrep -q ^1 \"$1\"\r\n");
    sandbox.edit(
        "r/recipe.toml",
        "{ relative = 1e-6 }",
        "{ script = \"judge.sh\", allow_nan = true }",
    );
    build(&sandbox, "two", "--version 4.05");
    sandbox.ok("publish dist --project p");
    sandbox.write("jobs/late", "2");
    sandbox.ok(SUBMIT);

    let workunits = open_workunits(&sandbox);
    for (workunit, verdicts) in workunits.iter().zip([[0, 1, 0, 1, 0, 1], [0, 0, 1, 1, 0, 0]]) {
        let texts = [Some("1.0\n"), Some("1,nan"), Some("2.0"), None, Some("1.00000001\r\n")];
        let results = Vec::from_iter(
            (1..).zip(texts).map(|(replica, text)| workunit.upload(replica, [text, None])),
        );
        let checks = results[..4].iter().map(|result| workunit.script(CHECK, result));
        let comparisons = [4, 2]
            .map(|other| workunit.script(COMPARE, [&results[0][..], &results[other]].concat()));
        assert_eq!(Vec::from_iter(checks.chain(comparisons)), verdicts);
    }

    // The server's own trouble condemns no result.
    let good = workunits[0].upload(9, [Some("1.0"), None]);
    sandbox.edit("p/config.xml", "<db_name>mock", "<db_name>gone");
    assert_eq!(workunits[0].script(CHECK, &good), 3);
    sandbox.edit("p/config.xml", "<db_name>gone", "<db_name>mock");
    std::fs::rename(sandbox.path("p/upload"), sandbox.path("p/unmounted")).unwrap();
    assert_eq!(workunits[0].script(CHECK, &good), 3);

    sandbox.write("r/judge.sh", "#!/usr/bin/env no-such-python\n");
    build(&sandbox, "three", "--version 4.06");
    sandbox.ok("publish dist --project p");
    sandbox.fails(SUBMIT, &["needs no-such-python; install that on the server"]);
}

#[test]
fn an_upload_that_changes_after_its_validation_is_no_result() {
    let (sandbox, _database) = set_up_project();
    sandbox.write("jobs/a", "1");
    sandbox.ok(SUBMIT);
    let workunit = open_workunits(&sandbox).remove(0);
    let paths = workunit.validate("1.0");
    std::fs::write(&paths[0], "7.0").unwrap();
    workunit.assimilate(&paths);
    sandbox.ok(FETCH);
    assert_has(
        &sandbox.read("out/results.csv"),
        &["a,failed", "changed since they were validated"],
    );
    assert!(!sandbox.path("out/a").exists());
}

#[test]
fn a_workunit_that_was_made_by_hand_keeps_its_outputs_and_its_batch_number() {
    let (sandbox, _database) = set_up_project();
    sandbox.write("lines", "--wu_name own --wu_template templates/Demobeta_in --result_template templates/Demobeta_out x\n");
    crate::support::write(&super::daemons::spread(&sandbox, "download", "x"), "5");
    let line = "cd p; bin/create_work --appname Demobeta --batch 1 <../lines";
    crate::support::output_of(sandbox.command("sh").args(["-c", line]));
    sandbox.write("jobs/a", "1");
    assert_eq!(sandbox.json(SUBMIT)["batch"]["id"], 2);
    sandbox.ok("batch remove b --project p --allow unfetched");
    let own = open_workunits(&sandbox).remove(0);
    // A full disk must end the assimilator, or BOINC would delete the uploads.
    let paths = own.validate("5");
    sandbox.write("p/results", "");
    assert_ne!(own.script(COLLECT, [&own.id]), 0);
    std::fs::remove_file(sandbox.path("p/results")).unwrap();
    own.assimilate(&paths);
    assert_eq!(sandbox.read("p/results/1/own__file_out.csv"), "5");
}
