//! The recipe's rules in the trial, and `batch try`.

use super::ready_folder;
use crate::support::{Sandbox, assert_has};

fn app(script: &str, tables: &str) -> Sandbox {
    let sandbox = ready_folder(r#"["linux-cpu"]"#).sharing_cache();
    sandbox.edit("r/recipe.toml", crate::support::NO_TRIAL, tables);
    sandbox.write("r/env/bin/tool", format!("#!/bin/sh\n{script}\n"));
    sandbox
}

/// Puts the line that a finding suggests at the end of the recipe.
fn paste_suggestion(sandbox: &Sandbox, parts: &[&str]) -> String {
    let (status, output, errors) = sandbox.run("check r");
    let said = output + &errors;
    assert_eq!(status, 1, "{said}");
    assert_has(&said, parts);
    let line = said.split("this would do: ").nth(1).unwrap().lines().next().unwrap();
    sandbox.write("r/recipe.toml", format!("{}\n{line}\n", sandbox.read("r/recipe.toml")));
    line.to_owned()
}

#[test]
fn with_a_quorum_two_runs_must_agree_and_the_suggested_tolerance_does() {
    needs_namespaces!();
    // The slot's number stands for a host's rounding.
    let script = "echo \"e,1.0000000${PWD##*/}\" >e.csv; echo \"$PWD\" >log";
    let sandbox = app(script, "[workunit]\noutputs = [\"e.csv\", \"log\"]\n[validate]");
    sandbox.ok("check r");
    sandbox.edit("r/recipe.toml", "[workunit]", "[workunit]\nquorum = 2");
    let line = paste_suggestion(
        &sandbox,
        &["[validate] e.csv: two runs on linux-cpu would not agree", "\"log\" = \"any\""],
    );
    assert_eq!(line, "\"e.csv\" = { relative = 1e-7 }");
    sandbox.edit("r/recipe.toml", "[validate]", "[validate]\nlog = \"any\"");
    sandbox.ok("release r --quick");
    sandbox.ok("lint dist/templates/Demobeta_out");
    assert_has(&sandbox.run("check dist").2, &["has passed its trial on linux-cpu before"]);
}

#[test]
fn linux_and_windows_must_agree_but_for_their_line_ends() {
    needs!(boincpack_trial::is_installed("wine"), "Wine");
    let sandbox = app(
        "echo 1.0000001 >out; echo same >text",
        "[workunit]\noutputs = [\"out\", \"text\"]\nquorum = 2\n[validate]",
    );
    sandbox.edit("r/recipe.toml", "\"linux-cpu\"", "\"linux-cpu\", \"windows-cpu\"");
    std::fs::remove_file(sandbox.path("r/env/tool.exe")).unwrap();
    sandbox.write("r/env/tool.bat", "@>out echo 1.0000003\r\n@>text echo same\r\n");
    let line = paste_suggestion(&sandbox, &["out: linux-cpu and windows-cpu would not agree"]);
    assert_eq!(line, "\"out\" = { relative = 1e-6 }");
    sandbox.ok("check r");
}

#[test]
fn a_result_that_the_server_would_reject_is_refused_with_any_quorum() {
    needs_namespaces!();
    let tables =
        "[workunit]\noutputs = [\"r.zip\"]\narchives = { \"r.zip\" = [\"d\"] }\n[validate]";
    let sandbox = app("mkdir d; echo loss,NaN >d/a.csv", tables);
    sandbox.fails("check r", &["[validate] r.zip", "r.zip/d/a.csv: its line 1 holds `NaN`"]);
    sandbox.edit(
        "r/recipe.toml",
        "[validate]",
        "[validate]\n\"d/a.csv\" = { allow_nan = true, script = \"judge\" }",
    );
    sandbox.write(
        "r/judge",
        format!("#!/bin/sh\n[ -e {} ] || grep -q gain \"$1\"\n", sandbox.path("r/judge").display()),
    );
    sandbox.fails("check r", &["the script says no"]);
    sandbox.edit("r/judge", "gain", "loss");
    sandbox.ok("check r");
}

#[test]
fn a_rule_that_cannot_work_is_refused_with_its_key() {
    let sandbox = app("", "[workunit]\noutputs = [\"energy.csv\"]\n[validate]\n");
    let recipe = sandbox.read("r/recipe.toml");
    sandbox.write("r/bare.py", "pass");
    sandbox.write("r/long.py", "#!/bin/sh\n".repeat(4000));
    for (rule, cause) in [
        ("'enrgy.csv' = 'any'", "energy.csv"),
        ("'energy.csv' = 'close'", "write \"exact\", \"any\", or a table"),
        ("'energy.csv' = { relativ = 1e-6 }", "such as { relative = 1e-6 }"),
        ("'energy.csv' = { relative = 5 }", "out of range"),
        ("'energy.csv' = { absolute = nan }", "out of range"),
        ("'energy.csv' = { script = 'gone.py' }", "gone.py"),
        ("'energy.csv' = { script = 'bare.py' }", "does not name its interpreter"),
        ("'energy.csv' = { script = 'long.py' }", "32000 bytes"),
        ("'energy.csv' = { script = 'bare.py', absolute = 1 }", "keep one"),
    ] {
        sandbox.write("r/recipe.toml", format!("{recipe}{rule}\n"));
        sandbox.fails("release r --dry-run", &["recipe.toml", cause]);
    }
}

#[test]
fn batch_try_runs_jobs_side_by_side_from_one_install_with_their_arguments() {
    needs_namespaces!();
    let script = "[ -e extra ] && exit 7; { cat in; printf '[%s]' \"$@\"; } >out\n\
                  touch ../started-$(cat in); until [ -e ../started-1 ] && [ -e ../started-2 ]; do sleep 0.1; done\n\
                  ls -d ../../projects/*/boincpack/env-*/ | wc -l >>out";
    let tables = format!(
        "[workunit]\ninputs = [\"in\", \"extra\"]\noptional = [\"extra\"]\noutputs = [\"out\"]\n{}",
        crate::support::NO_TRIAL
    );
    let sandbox = app(script, &tables);
    sandbox.ok("release r --quick");
    ["1", "2", "nan"].iter().for_each(|name| sandbox.write(name, name));
    sandbox.write("jobs.csv", "name,in,extra,arguments\na,1,,\"\"\"it's <é> & $x\"\" ''\"\nb,2,,\nwrong,nan,,\nbroken,1,2,\n");
    sandbox.ok("batch try jobs.csv --first 2 --threads 2 --timeout 2min --out tried -- --all");
    assert_eq!(
        [sandbox.read("tried/a/out"), sandbox.read("tried/b/out")],
        ["1[--all][it's <é> & $x][]1\n", "2[--all]1\n"]
    );
    assert_has(&sandbox.read("tried/results.csv"), &["\na,succeeded,4.04"]);
    sandbox.fails("batch try jobs.csv --out tried", &["tried is not empty"]);
    sandbox.fails("batch try jobs.csv --only c", &["has no job `c`"]);
    sandbox.fails(
        "batch try jobs.csv --threads 2",
        &["wrong: the server would reject", "broken: the job failed", "2 of 4 jobs succeeded"],
    );
}
