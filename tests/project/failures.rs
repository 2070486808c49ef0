//! `failures`, `try --result`, and the page of `status`.

use serde_json::{Value, json};

use super::daemons::{
    FAILED, SUBMIT, VALID, add_results, log_of, open_workunits, set_up_project, set_up_project_with,
};
use super::{Server, build, sql};
use crate::support::{Sandbox, assert_has, output_of, workspace};

const HOSTILE: &str = "<img src=x onerror=alert(1)>\u{1b}[2J";

/// Of twenty hosts, the four with one driver fail, and another runs out of disk. One job fails anywhere.
fn troubled_project() -> (Sandbox, Server) {
    let (sandbox, database) =
        set_up_project_with(r#"["linux-cuda113", "linux-cuda102"]"#, super::daemons::WORKUNIT);
    (10..40).for_each(|job| sandbox.write(&format!("jobs/job{job}"), job.to_string()));
    sandbox.ok(SUBMIT);
    sql(
        &sandbox,
        r#"INSERT INTO host (os_name, misc) SELECT 'Linux', CONCAT('{"gpus": [{"type": "nvidia", "model": "Card ', seq % 2,
        '", "driver_version": "', IF(seq > 16, 47005, 55054), '"}]}') FROM seq_1_to_20"#,
    );
    open_workunits(&sandbox)[24..].iter().for_each(|workunit| workunit.succeed());
    sql(&sandbox, "TRUNCATE result");
    let line =
        |driver: &str| format!("CONCAT('system=Linux; card=Card ', seq % 2, '; driver={driver}')");
    let of_success = format!("CONCAT('boincpack: host: ', {})", line("550.54"));
    add_results(
        &sandbox,
        200,
        ["1 + seq DIV 2 % 2", "2 + seq % 23", "1 + seq % 16"],
        VALID,
        &of_success,
    );
    let on_old_driver = ["1 + seq DIV 2 % 2", "2 + seq % 23", "17 + seq % 4"];
    let log = log_of(&format!("RuntimeError: {HOSTILE}"), &line("470.05"));
    add_results(&sandbox, 30, on_old_driver, FAILED, &log);
    add_results(
        &sandbox,
        10,
        on_old_driver,
        FAILED,
        &log.replace("boincpack: host", "older launcher"),
    );
    add_results(&sandbox, 8, ["1 + seq % 2", "2 + seq", "3"], "3, 0, 196", "''");
    add_results(
        &sandbox,
        6,
        ["1 + seq DIV 2 % 2", "1", "seq"],
        FAILED,
        &log_of("KeyError: x", &line("550.54")),
    );
    add_results(&sandbox, 5, ["1", "5", "seq"], "3, 0, 203", "''");
    (sandbox, database)
}

#[test]
fn failures_are_grouped_by_cause_and_put_down_to_a_driver_a_host_or_an_input() {
    let (sandbox, _database) = troubled_project();
    let groups = sandbox.json("failures --project p --batch b")["apps"][0]["groups"].clone();
    let gist = |group: &Value| {
        json!([
            group["count"],
            group["hosts"],
            group["shared"][0]["trait"],
            group["shared"][0]["values"]
        ])
    };
    assert_eq!(
        Value::from_iter(groups.as_array().unwrap().iter().map(gist)),
        json!([[40, 4, "driver", ["470.05"]], [8, 1, "host", ["3"]], [6, 6, { "input": "in" }, ["b/job10"]]])
    );
    let text = sandbox.ok("failures --project p");
    assert_has(
        &text,
        &[
            "driver 470.05 (40 of 40 failures, 0 of 200 successes)",
            "slot_disk",
            r"\u{1b}[2J",
            "try --result 240 --project p",
        ],
    );
    assert!(!text.contains('\u{1b}'));
    sandbox.fails("failures --project p --app Other", &["no version of Other"]);
}

#[test]
fn a_browser_shows_the_page_on_a_phone_with_logs_as_text() {
    needs!(boincpack_trial::is_installed("chromium"), "Chromium");
    let (sandbox, _database) = troubled_project();
    sql(&sandbox, "UPDATE batch SET create_time = create_time - 20");
    open_workunits(&sandbox)[0].fail();
    sql(
        &sandbox,
        "UPDATE result SET elapsed_time = (90 + id * 37 % 400) * app_version_id * app_version_id",
    );
    sandbox.ok("status --project p --html status.html");
    sandbox.ok("batch status b --project p --html batch.html");
    assert_has(&sandbox.read("batch.html"), &["Status of b", "KeyError"]);
    let mut browse = sandbox.command("python3");
    browse
        .arg(workspace().join("tests/fixtures/browse_report.py"))
        .arg("status.html")
        .args(std::env::var("SHOTS"));
    let seen: Value = serde_json::from_str(&output_of(&mut browse)).unwrap();
    let parts = [
        "6 succeeded, 1 failed",
        "linux-cuda102: ",
        "linux-cuda113: ",
        "40 failures on 4 hosts",
        "<img src=x onerror",
        "driver 470.05",
    ];
    assert_has(seen["text"].as_str().unwrap(), &parts);
    assert_eq!(
        (&seen["images"], &seen["requests"], &seen["page_width"]),
        (&json!(0), &json!(1), &seen["screen_width"])
    );
    // Two areas of progress, and three shapes for each cell.
    assert_eq!(seen["shapes"], 2 + 2 * 3);
}

#[test]
fn a_result_runs_here_with_its_own_release_inputs_and_arguments() {
    let (mut sandbox, _database) = set_up_project();
    sandbox.write("r/sample/extra", "not this job's");
    sandbox.write("r/env/bin/tool", "#!/bin/sh\necho \"$(cat in extra) [$1]\" >out.csv\n");
    sandbox.ok("release r --quick --key p/keys/code_sign_private --version 4.05");
    sandbox.ok("publish dist --project p");
    sandbox.write("jobs.csv", "name,in,arguments\na,data,\"\"\"it's <b>\"\"\"");
    sandbox.write("data", "7");
    sandbox.ok(&SUBMIT.replace("jobs", "jobs.csv"));
    add_results(&sandbox, 1, ["2", "1", "1"], FAILED, "''");
    build(&sandbox, "later", "--version 4.06");
    sandbox.ok("publish dist --project p");
    let _sshd = super::publishing::start_sshd(&mut sandbox);
    sandbox.ok(&format!(
        "try --result 1 --project 127.0.0.1:{} --keep kept",
        sandbox.path("p").display()
    ));
    assert_eq!(sandbox.read("kept/linux-cpu/outputs/out.csv"), "7 [it's <b>]\n");
    assert_eq!(sandbox.read("kept/inputs/in"), "7");
    sandbox.fails("try --result 2 --project p", &["has no result 2"]);
}
