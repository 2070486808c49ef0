//! The workflows, and the scripts that they call.

use boincpack_tools::Tool;

use crate::builder::ready_folder;
use crate::support::{BOINCPACK, Sandbox, assert_has, builder, output_of, workspace};

#[test]
fn the_pipeline_goes_from_cells_to_a_stable_release() {
    let mut sandbox = ready_folder(r#"["linux-cuda102", "linux-cuda113"]"#);
    sandbox.variables.extend([("BOINCPACK", BOINCPACK.to_owned()), ("WORK", "work".to_owned())]);
    sandbox.ok("lock r");
    let script = |name: &str, arguments: &[&str]| {
        output_of(sandbox.command(workspace().join("ci").join(name)).args(arguments))
    };
    let log = script("pipeline", &["r", "--quick"]);
    assert_has(
        &log,
        &[
            "Published Demobeta 4.04",
            "too few results from linux-cuda102, linux-cuda113",
            "linux-cuda102 succeeded under boinc",
            "Published Demo 4.04",
            "retire Demo 0.01",
        ],
    );
    assert_eq!(log.matches(" offered ").count(), 4, "{log}");

    script("publish-beta", &["r"]);
    sandbox.fails("verify work/beta/r", &["not signed"]);
}

#[test]
fn workflows_and_scripts_pass_their_linters() {
    let [actionlint, shellcheck] = ["actionlint", "shellcheck"]
        .map(|name| boincpack_tools::install(builder(), Tool::Named(name)).unwrap().program(name));
    let files = |folder: &str| {
        std::fs::read_dir(workspace().join(folder)).unwrap().map(|entry| entry.unwrap().path())
    };
    let passes = |command: &mut std::process::Command| {
        let output = command.current_dir(workspace()).output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat())
        );
    };
    let sandbox = Sandbox::new();
    sandbox.ok("init app");
    passes(sandbox.command(&actionlint).arg(sandbox.path("app/.github/workflows/boincpack.yml")));
    passes(
        sandbox
            .command(actionlint)
            .arg("-shellcheck")
            .arg(&shellcheck)
            .args(files(".github/workflows")),
    );
    passes(
        sandbox
            .command(&shellcheck)
            .args(files("ci").filter(|path| path.extension().is_none_or(|ending| ending != "txt"))),
    );
}
