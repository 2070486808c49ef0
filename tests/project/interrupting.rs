//! `publish`, killed at each point and run twice at once.

use std::os::unix::process::CommandExt;
use std::process::Stdio;

use super::{build, recipe_and_project, sql, start_database, steps};
use crate::support::{BOINCPACK, output_of, snapshot};

/// Stands before a real program. Once something has been sent, it counts its calls, and at the
/// chosen one kills the process group of the run that the test started.
const TRAP: &str = r#"#!/bin/sh
if [ "${0##*/}" != mariadb ] || [ -e "$COUNT" ]; then echo >>"$COUNT"; fi
if [ -e "$COUNT" ] && [ "$(wc -l <"$COUNT")" = "$FATAL" ]; then kill -9 "-$GROUP"; fi
PATH=${PATH#*:} exec "${0##*/}" "$@"
"#;

#[test]
fn a_killed_run_leaves_the_old_version_or_the_whole_new_one_and_the_next_finishes_it() {
    let sandbox = recipe_and_project();
    let _database = start_database(&sandbox);
    let shell = |line: &str| output_of(sandbox.command("sh").args(["-ec", line]));
    for program in ["mv", "sync", "tar", "touch", "mariadb"] {
        sandbox.write_script(&format!("traps/{program}"), TRAP);
    }
    build(&sandbox, "one", "");
    sandbox.ok("publish dist --project p");
    sandbox.add_tables("[resources]\ngpu_ram = \"4 GiB\"");
    build(&sandbox, "two", "--version 4.05");
    shell("cp -a p old");
    let publish = "publish dist --project p --retire";
    sandbox.ok(publish);
    let finished = snapshot(&sandbox.path("p"));
    let class_files =
        ["old", "p"].map(|project| sandbox.read(&format!("{project}/plan_class_spec.xml")));

    let mut seen = std::collections::BTreeSet::new();
    for fatal in 1.. {
        shell("rm -rf p/apps p/boincpack p/download p/templates count; cp -a old/. p");
        sql(
            &sandbox,
            "DELETE FROM app_version WHERE version_num = 405; UPDATE app_version SET deprecated = 0",
        );
        let line = format!(
            "GROUP=$$ COUNT=$PWD/count FATAL={fatal} PATH=$PWD/traps:$PATH exec \"$0\" {publish}"
        );
        if sandbox
            .command("sh")
            .args(["-c", &line, BOINCPACK])
            .process_group(0)
            .output()
            .unwrap()
            .status
            .success()
        {
            break;
        }
        shell("flock p/boincpack/step.lock true");
        let live = sql(
            &sandbox,
            "SELECT GROUP_CONCAT(version_num ORDER BY 1) FROM app_version WHERE NOT deprecated",
        );
        assert!(class_files.contains(&sandbox.read("p/plan_class_spec.xml")));
        sandbox.ok("verify p/boincpack/releases/Demobeta/4.04");
        if live != "404,404" || sandbox.path("p/apps/Demobeta/4.05").exists() {
            sandbox.ok("verify p/boincpack/releases/Demobeta/4.05");
        }
        seen.insert(live);
        sandbox.ok(publish);
        assert_eq!(snapshot(&sandbox.path("p")), finished, "after a kill at call {fatal}");
        assert_eq!(
            sql(&sandbox, "SELECT SUM(version_num) FROM app_version WHERE NOT deprecated"),
            "810"
        );
    }
    assert_eq!(Vec::from_iter(seen), ["404,404", "404,404,405,405", "405,405"]);
}

#[test]
fn of_three_runs_at_once_one_does_the_work() {
    let sandbox = recipe_and_project();
    build(&sandbox, "one", "");
    let start = |_| {
        let mut publish = sandbox.command(BOINCPACK);
        publish
            .args(["publish", "dist", "--project", "p", "--json"])
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
    };
    let outputs = [1, 2, 3].map(start).map(|run| run.unwrap().wait_with_output().unwrap().stdout);
    let workers =
        outputs.iter().filter(|json| !steps(&serde_json::from_slice(json).unwrap()).is_empty());
    assert_eq!(workers.count(), 1);
    sandbox.ok("verify p/boincpack/releases/Demobeta/4.04");
}
