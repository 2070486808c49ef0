//! `shell`, on both systems.

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use super::ready_folder;
use crate::support::{BOINCPACK, BOTH_SYSTEMS, NO_TRIAL, Sandbox, assert_has, wait_until};

fn two_tasks() -> Sandbox {
    let mut sandbox = ready_folder(BOTH_SYSTEMS).sharing_cache();
    sandbox.add_tables(
        "[[task]]\nname = \"second\"\nrun = [\"tool\"]\nvariables.OWN = \"two words é\"\n[workunit]\ninputs = [\"in\"]",
    );
    sandbox.write("r/sample/in", "the sample");
    sandbox.variables.push(("PYTHONPATH", "/poison".to_owned()));
    sandbox
}

#[test]
fn a_command_gets_the_slot_and_exactly_the_variables_of_a_task() {
    let mut sandbox = two_tasks();
    sandbox.variables.push(("BOINCPACK_CACHE", "cache".to_owned()));
    let shell = |flags: &str, script: &str| {
        let mut command = sandbox.command(BOINCPACK);
        let output = command
            .arg("shell")
            .args(flags.split(' '))
            .args(["--", "sh", "-c", script])
            .output()
            .unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    let script = "cat in; tool; echo $OWN >$TMPDIR/own; cat $TMPDIR/own; exit 7";
    assert_eq!(shell("r --task second", script), (7, "the samplehello\ntwo words é\n".to_owned()));
    assert!(!sandbox.path("r/recipe.lock").exists());

    // The trial shows which variables a real task has.
    let names = "tr '\\0' '\\n' </proc/$$/environ | cut -d= -f1";
    sandbox.write(
        "r/env/bin/tool",
        format!("#!/bin/sh\n[ -n \"$OWN\" ] || {names} >of-first; exit 1\n"),
    );
    sandbox.ok("release r --quick --platform linux-cuda113");
    sandbox.edit("r/recipe.toml", NO_TRIAL, "");
    let (_, report, _) = sandbox.run("check r --platform linux-cuda113 --json");
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    let slot = report["trials"]["linux-cuda113"]["kept_slot"].as_str().unwrap();
    let set = |text: String| BTreeSet::from_iter(text.lines().map(str::to_owned));
    assert_eq!(set(shell("dist", names).1), set(sandbox.read(&format!("{slot}/of-first"))));
    sandbox.fails("shell dist --task third", &["no task third; it has: work, second"]);
    sandbox.fails("shell dist -- missing", &["cannot start missing"]);
}

#[test]
fn a_windows_cell_opens_under_wine() {
    needs!(boincpack_trial::is_installed("wine"), "Wine");
    let sandbox = two_tasks();
    let script = "type in & set & exit 7";
    let mut command = sandbox.command(BOINCPACK);
    command
        .args("shell r --platform windows-cuda113 --task second -- cmd /c".split(' '))
        .args(script.split(' '));
    // Wine's server would hold a pipe open.
    let out = std::fs::File::create(sandbox.path("out")).unwrap();
    command.stdin(Stdio::null()).stdout(out).stderr(Stdio::null());
    assert_eq!(command.status().unwrap().code(), Some(7));
    let written =
        String::from_utf8_lossy(&std::fs::read(sandbox.path("out")).unwrap()).into_owned();
    assert_has(&written, &["the sample", "OWN=two words", "BOINCPACK_ENV=Z:", "boincpack-work"]);
    assert!(!written.contains("poison"));
}

#[test]
fn a_signal_is_left_to_the_command_and_nothing_stays_behind() {
    let mut sandbox = two_tasks();
    sandbox.variables.push(("BOINCPACK_CACHE", "cache".to_owned()));
    std::fs::remove_file(sandbox.path("r/sample/in")).unwrap();
    let script = r#"trap 'touch "$TMPDIR/mark"; echo interrupted' INT; trap 'exit 9' TERM
        echo ready; while :; do sleep 0.1; done"#;
    let mut command = sandbox.command(BOINCPACK);
    command.args(["shell", "r", "--", "sh", "-c", script]);
    command.stdout(std::fs::File::create(sandbox.path("said")).unwrap());
    let shell = command.process_group(0).stderr(Stdio::piped()).spawn().unwrap();
    // SAFETY: takes no pointer, and the process and its group are those of our own child.
    let send = |to: i32, signal| unsafe { libc::kill(to, signal) };
    wait_until("the command runs", || sandbox.read("said").contains("ready"));
    send(-(shell.id() as i32), libc::SIGINT);
    wait_until("the command has seen Ctrl-C", || sandbox.read("said").contains("interrupted"));
    send(shell.id() as i32, libc::SIGTERM);
    let output = shell.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(9));
    let errors = String::from_utf8(output.stderr).unwrap();
    assert!(errors.contains("the slot lacks in") && !errors.contains("touch:"), "{errors}");
    assert_eq!(std::fs::read_dir(sandbox.path("cache/v1/scratch")).unwrap().count(), 0);
}
