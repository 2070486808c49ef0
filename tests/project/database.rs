//! What needs the project's database: the guards, `status`, `retire` and `rollback`.

use super::{build, recipe_and_project, sql, start_database};
use crate::support::{Sandbox, assert_has};

const ADD_VERSIONS: &str = "INSERT INTO app_version (appid, platformid, version_num, plan_class)";

/// Each live version of Demobeta, as `number platform state`.
fn live(sandbox: &Sandbox) -> Vec<String> {
    let status = sandbox.json("status --project p --app Demobeta");
    let lines =
        status["versions"].as_array().unwrap().iter().filter(|line| line["is_live"] == true);
    let words = |line: &serde_json::Value| {
        let [version, platform, state] =
            ["version", "boinc_platform", "state"].map(|key| line[key].as_str().unwrap());
        format!(
            "{version} {} {state}",
            if platform.contains("linux") { "linux" } else { "windows" }
        )
    };
    lines.map(words).collect()
}

#[test]
fn each_harm_to_a_project_is_refused_until_it_is_mended_or_allowed() {
    let sandbox = recipe_and_project();
    let _database = start_database(&sandbox);
    build(&sandbox, "one", "");
    sandbox.write("p/templates/ours", sandbox.read("dist/templates/Demobeta_out"));
    sandbox.write("p/templates/other", "<file_ref><open_name>other</open_name></file_ref>");
    let workunit = |input: &str, template: &str| {
        format!(
            "INSERT INTO workunit (appid, xml_doc, result_template_file)
             VALUES (2, '<open_name>{input}</open_name>', 'templates/{template}')"
        )
    };
    sql(&sandbox, &workunit("it''s.in", "ours"));
    for (harm, cause, risk) in [
        (
            format!("{ADD_VERSIONS} VALUES (1, 1, 100, 'cuda')"),
            "Demo 1.00 x86_64-pc-linux-gnu__cuda would lose",
            "lost-class",
        ),
        (
            format!(
                "{ADD_VERSIONS} SELECT 1, 1, seq, '' FROM seq_1_to_98; UPDATE app SET min_version = 1"
            ),
            "load 100 versions",
            "too-many-versions",
        ),
        (
            format!("{ADD_VERSIONS} VALUES (2, 1, 100, 'cuda_old')"),
            "cuda_old would still be sent",
            "stale-classes",
        ),
        (workunit("run.py", "ours"), "1 queued workunits", "queued-workunits"),
        (workunit("it''s.in", "other"), "1 queued workunits", "queued-workunits"),
        ("UPDATE app SET beta = 0".to_owned(), "every volunteer", "public-beta"),
    ] {
        sql(&sandbox, &harm);
        sandbox.fails("publish dist --project p", &[cause, &format!("--allow {risk}")]);
        assert!(!sandbox.path("p/download").exists());
        sandbox.ok(&format!("publish dist --project p --dry-run --allow {risk}"));
        let mend = "DELETE FROM app_version; UPDATE app SET min_version = 0, beta = id - 1;
                    UPDATE workunit SET error_mask = 16 WHERE xml_doc LIKE '%run%' OR result_template_file LIKE '%other'";
        sql(&sandbox, mend);
    }
    sql(&sandbox, "UPDATE app SET name = 'x' WHERE id = 2");
    sandbox.fails(
        "publish dist --project p",
        &["no app Demobeta", "bin/xadd", "beta=1", "<cmd>batch_collect_assimilator --app Demobeta"],
    );
    sql(&sandbox, "UPDATE app SET name = 'Demobeta' WHERE id = 2");
    sandbox.ok("publish dist --project p");
    assert_eq!(sql(&sandbox, "SELECT name FROM app WHERE fraction_done_exact"), "Demobeta");
}

#[test]
fn retiring_ends_stale_versions_and_spares_a_cells_last() {
    let sandbox = recipe_and_project();
    let _database = start_database(&sandbox);
    sql(
        &sandbox,
        &format!(
            "{ADD_VERSIONS} VALUES (2, 1, 410, 'cuda''; --'), (1, 1, 100, ''), (1, 1, 101, '')"
        ),
    );
    build(&sandbox, "one", "--version auto --project p");
    sandbox.ok("publish dist --project p --allow stale-classes");
    build(&sandbox, "two", "--version auto --project p --platform linux-cuda113");
    sandbox.ok("publish dist --project p --allow stale-classes");
    let before =
        ["4.10 linux stale", "4.11 windows stale", "4.11 linux superseded", "4.12 linux offered"];
    assert_has(&sandbox.ok("retire --project p --dry-run"), &["Would retire Demobeta 4.10"]);
    assert_eq!(live(&sandbox), before);

    std::fs::remove_file(sandbox.path("p/reread_db")).unwrap();
    assert_has(&sandbox.ok("retire --project p"), &["Kept Demobeta 4.11 windows"]);
    assert_eq!(live(&sandbox), ["4.11 windows stale", "4.12 linux offered"]);
    assert!(sandbox.path("p/reread_db").exists());
    assert_eq!(sql(&sandbox, "SELECT SUM(deprecated) FROM app_version WHERE appid = 1"), "0");
    assert_has(
        &sandbox.ok("retire --project p --app Demobeta --version 4.12"),
        &["Kept Demobeta 4.12"],
    );
    sandbox.ok("retire --project p --allow last-version");
    assert_eq!(live(&sandbox), ["4.12 linux offered"]);

    for _ in 0..2 {
        sandbox.ok("rollback --project p --app Demobeta --to 4.11 --retire");
        assert_eq!(live(&sandbox), ["4.13 windows offered", "4.13 linux offered"]);
    }
    let content =
        |version| sandbox.manifest(&format!("p/boincpack/releases/Demobeta/{version}")).content();
    assert!(content("4.13") == content("4.11") && content("4.13") != content("4.12"));
}

#[test]
fn a_beta_is_promoted_once_each_cell_has_succeeded_and_passes_a_hotfix() {
    let sandbox = recipe_and_project();
    let _database = start_database(&sandbox);
    for (word, channel) in [("feature", "beta"), ("hotfix", "stable")] {
        build(&sandbox, word, &format!("--version auto --project p --channel {channel}"));
        sandbox.ok("publish dist --project p");
    }
    let results =
        "INSERT INTO result (appid, app_version_id, outcome, exit_status, validate_state) VALUES";
    sql(
        &sandbox,
        &format!(
            "{results} (2, 1, 3, 195, 0), (2, 1, 3, 195, 0), (2, 1, 1, 0, 2), (2, 2, 1, 0, 1), (2, -1, 1, 0, 1)"
        ),
    );
    let windows = &sandbox.json("status --project p --app Demobeta")["versions"][0];
    assert_eq!(
        (&windows["successes"], &windows["failures"], &windows["exit_codes"]["195"]),
        (&0.into(), &3.into(), &2.into())
    );
    let promote = "promote --app Demo --project p --out stable";
    sandbox.fails(promote, &["no successful result on windows-cuda113;", "--allow untested"]);

    sql(&sandbox, &format!("{results} (2, 1, 1, 0, 0)"));
    let windows = &sandbox.json("status --project p --app Demobeta")["versions"][0];
    assert_eq!(
        ["successes", "unvalidated", "invalid"].map(|key| windows[key].as_u64()),
        [0, 1, 1].map(Some)
    );
    sandbox.fails(promote, &["check that a validator runs for Demobeta"]);
    sql(&sandbox, "UPDATE result SET validate_state = 1 WHERE outcome = 1 AND validate_state = 0");
    sql(&sandbox, &format!("{results} (2, 1, 1, 0, 1), (2, 1, 1, 0, 1)"));
    sandbox.ok(promote);
    sandbox.fails("publish stable --project p", &["Demo has reached 4.05"]);
    assert_eq!(sandbox.json(&format!("{promote} --version auto"))["version"], "4.06");
    assert!(
        !super::steps(&sandbox.json("publish stable --project p --retire")).contains(&"upload")
    );
    assert_eq!(
        sql(
            &sandbox,
            "SELECT DISTINCT version_num FROM app_version WHERE appid = 1 AND NOT deprecated"
        ),
        "406"
    );
}

#[test]
fn a_stopped_publication_loosens_no_class_and_is_never_left_in_service() {
    let sandbox = recipe_and_project();
    let _database = start_database(&sandbox);
    sandbox.add_tables("[resources]\ngpu_ram = \"8 GiB\"");
    build(&sandbox, "one", "");
    sandbox.ok("publish dist --project p");
    sandbox.edit("r/recipe.toml", "8 GiB", "2 GiB");
    sandbox.edit("p/bin/update_versions", "set -eu", "exit 0");
    build(&sandbox, "two", "--version 4.05");
    sandbox.fails("publish dist --project p --retire", &["did not add every cell"]);
    assert!(!sandbox.read("p/plan_class_spec.xml").contains("1843"));

    sandbox.edit("p/bin/update_versions", "exit 0", "set -eu");
    build(&sandbox, "three", "--version 4.06 --platform linux-cuda113");
    sandbox.fails(
        "publish dist --project p --retire",
        &["Demobeta 4.05 windows_x86_64", "stale-classes"],
    );
    sandbox.ok("publish dist --project p --retire --allow last-version");
    assert_eq!(live(&sandbox), ["4.06 linux offered"]);
    assert_has(&sandbox.read("p/plan_class_spec.xml"), &["1843"]);
}

#[test]
fn promotion_takes_no_withdrawn_or_outdated_beta() {
    let sandbox = recipe_and_project();
    let _database = start_database(&sandbox);
    let promote = "promote --app Demo --project p --version auto --out stable --allow untested";
    for word in ["one", "two"] {
        build(&sandbox, word, "--version auto --project p");
        sandbox.ok("publish dist --project p");
    }
    sandbox.ok(promote);
    sandbox.ok("publish stable --project p");
    assert_eq!(sandbox.json(promote)["version"], "4.05");
    sandbox.fails(
        &format!("{promote} --from 4.04"),
        &["moved past Demobeta 4.04", "--allow downgrade"],
    );
    sandbox.ok("retire --project p --app Demobeta --version 4.05");
    sandbox.fails(promote, &["Demobeta 4.05 was withdrawn"]);
}

#[test]
fn the_feeder_never_has_too_many_apps_or_versions_to_load() {
    let sandbox = recipe_and_project();
    let _database = start_database(&sandbox);
    build(&sandbox, "one", "");
    sql(
        &sandbox,
        "INSERT INTO app (name) SELECT seq FROM seq_3_to_10; UPDATE app SET name = 'x' WHERE id = 2",
    );
    sandbox.fails("publish dist --project p", &["no app Demobeta", "would load 11 apps"]);
    sql(&sandbox, "INSERT INTO app (name, beta) VALUES ('Demobeta', 1)");
    sandbox.fails("publish dist --project p", &["would load 11 apps", "--allow too-many-apps"]);
    sql(&sandbox, "UPDATE app SET deprecated = 1 WHERE name = 'x'");
    sandbox.ok("publish dist --project p");

    // With 98 loaded, one of two new classes fits beside the old ones.
    sql(&sandbox, &format!("{ADD_VERSIONS} SELECT 1, 1, 100, seq FROM seq_1_to_96"));
    sandbox.add_tables("[plan_classes]\ncuda113 = \"cuda_new\"");
    build(&sandbox, "two", "--version 4.05");
    sandbox.fails("publish dist --project p --allow stale-classes", &["load 100 versions"]);
    let note_count = "./sql 'SELECT COUNT(*) FROM app_version WHERE NOT deprecated' >peak; touch";
    sandbox.edit("p/bin/update_versions", "touch", note_count);
    let publication = sandbox.json("publish dist --project p --retire");
    assert!(super::steps(&publication).contains(&"make_room"));
    assert_eq!(sandbox.read("p/peak"), "99\n");
    assert_eq!(live(&sandbox), ["4.05 windows offered", "4.05 linux offered"]);

    std::fs::remove_file(sandbox.path("p/reread_db")).unwrap();
    sql(&sandbox, "UPDATE app SET deprecated = 0");
    assert_has(&sandbox.run("retire --project p").2, &["the feeder was not told", "11 apps"]);
    assert!(!sandbox.path("p/reread_db").exists());
}

#[test]
fn a_command_of_the_users_reaches_a_project_that_has_no_sshd() {
    let mut sandbox = recipe_and_project();
    let _database = start_database(&sandbox);
    build(&sandbox, "one", "");
    // As in a container, the project's path means nothing outside, and input passes only with -i.
    let exec = "#!/bin/sh\n[ \"$1\" = -i ] || exec </dev/null\nshift 2; cd inside; exec \"$@\"\n";
    sandbox.write_script("exec", exec);
    std::fs::create_dir(sandbox.path("inside")).unwrap();
    std::os::unix::fs::symlink("../p", sandbox.path("inside/project")).unwrap();
    sandbox.variables.push(("BOINCPACK_EXEC", "./exec -t 'my server'".to_owned()));
    sandbox.fails("publish dist --project project", &["BOINCPACK_EXEC", "give -i"]);
    sandbox.variables.push(("BOINCPACK_EXEC", "./exec -i 'my server'".to_owned()));
    sandbox.ok("publish dist --project project");
    sandbox.ok("promote --app Demo --project project --out stable --allow untested");
    sandbox.ok("verify stable");
}

#[test]
fn status_reads_only_an_apps_newest_results() {
    let sandbox = recipe_and_project();
    let _database = start_database(&sandbox);
    sql(
        &sandbox,
        &format!(
            "{ADD_VERSIONS} VALUES (1, 1, 100, ''), (2, 1, 100, '');
             INSERT INTO result (appid, app_version_id, outcome, validate_state) VALUES (2, 2, 1, 1), (1, 1, 3, 0);
             INSERT INTO result (appid, app_version_id, outcome, validate_state) SELECT 1, 1, 1, 1 FROM seq_1_to_100000;
             SET GLOBAL userstat = 1"
        ),
    );
    let counts = |app: &str| {
        let line = &sandbox.json(&format!("status --project p --app {app}"))["versions"][0];
        ["successes", "failures"].map(|key| line[key].as_u64().unwrap())
    };
    assert_eq!(counts("Demobeta"), [1, 0]);
    let rows_read =
        "SELECT rows_read FROM information_schema.table_statistics WHERE table_name = 'result'";
    assert!(sql(&sandbox, rows_read).parse::<u64>().unwrap() < 10);
    assert_eq!(counts("Demo"), [100_000, 0]);
}

#[test]
fn no_version_stays_in_service_in_a_class_that_was_narrowed_for_another() {
    let sandbox = recipe_and_project();
    let _database = start_database(&sandbox);
    sandbox.add_tables("[plan_classes]\ncuda113 = \"cuda1131\"");
    build(&sandbox, "one", "");
    sandbox.ok("publish dist --project p");
    sandbox.edit(
        "r/recipe.toml",
        "platforms = [",
        "platforms = [\"linux-cuda12\", \"windows-cuda12\", ",
    );
    build(&sandbox, "two", "--version 4.05 --platform linux-cuda113 --platform linux-cuda12");
    sandbox.fails(
        "publish dist --project p --allow stale-classes",
        &["4.04 windows_x86_64__cuda1131_beta would lose the hosts", "--allow lost-class"],
    );

    build(&sandbox, "two", "--version 4.05");
    sandbox.ok("publish dist --project p");
    let definition = |folder: &str| {
        let xml = sandbox.read(&format!("{folder}/plan_class_spec.xml"));
        let mut classes =
            xml.split("<plan_class>").filter_map(|rest| rest.split_once("</plan_class>"));
        classes.find(|(class, _)| class.contains(">cuda1131_beta<")).unwrap().0.to_owned()
    };
    assert_has(&definition("p"), &["<max_cuda_version>12079<"]);
    sandbox.ok("retire --project p --app Demobeta --version 4.05 --allow last-version");
    assert_eq!(definition("p"), definition("p/boincpack/releases/Demobeta/4.04"));
}
