//! The checks of Python apps, on a real Python. Each fault is followed by its mended twin.

use crate::support::channel::publish_wheel;
use crate::support::{BOTH_SYSTEMS, LITTLE_OF_PYTHON, NO_TRIAL, Sandbox, assert_has};

fn app(platforms: &str, env: &str, main: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.recipe(platforms, env, "python\", \"$APP/app/main.py");
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = [\"app\"]");
    sandbox.write("r/app/main.py", main);
    sandbox
}

#[test]
fn a_version_without_yaml_is_refused_in_every_cell() {
    let main = "import os.path, sys\ntry:\n    import optional\nexcept ImportError:\n    pass\nimport settings\n";
    let sandbox = app(BOTH_SYSTEMS, "conda = [\"python=3.9\"]", main);
    sandbox.write("r/app/settings.py", "\nimport yaml\n");
    sandbox.fails(
        "release r --quick",
        &[
            "[missing-import] $APP/app/settings.py, line 2",
            "add `pyyaml`",
            "failed on linux-cuda113, windows-cuda113",
        ],
    );
    assert!(!sandbox.path("dist").exists());
    sandbox.edit("r/recipe.toml", "\"python=3.9\"", "\"python=3.9\", \"pyyaml\"");
    sandbox.write("r/app/main.py", format!("{main}import fcntl\n"));
    sandbox
        .fails("check r", &["Python on windows has no such module", "failed on windows-cuda113;"]);
    sandbox.write("r/app/main.py", "match 1:\n    case 1: pass\n");
    sandbox.fails("check r", &["[syntax] $APP/app/main.py, line 1", "Python 3.9"]);
    sandbox.write("r/app/main.py", main);
    // These cells take a GPU, so a sound app has code for one.
    sandbox.write("r/app/kernels.ptx", ".version 7.0");
    sandbox.add_tables("[workunit]\nfpops_estimate = 1e13");
    let report = sandbox.ok("check r");
    assert!(!report.contains("warning ["), "{report}");
}

#[test]
fn a_batch_with_a_type_error_is_refused_before_it_is_submitted() {
    let sandbox = Sandbox::new();
    let env = format!("conda = [\"python=3.9\"]\n{LITTLE_OF_PYTHON}");
    sandbox.recipe(BOTH_SYSTEMS, &env, "python\", \"run.py");
    sandbox.edit(
        "r/recipe.toml",
        NO_TRIAL,
        "[workunit]\ninputs = [\"run.py\"]\noutputs = [\"out\"]",
    );
    sandbox.write("r/sample/run.py", "open('out', 'w').write('1')\n");
    sandbox.ok("release r --quick");
    sandbox.write("batch.py", "open('out', 'w').write(1)\n");
    let check = "check dist --input run.py=batch.py";
    sandbox.fails(check, &["TypeError", "failed on linux-cuda113, windows-cuda113"]);
    sandbox.write("batch.py", "import yaml\n");
    sandbox.fails(check, &["[missing-import] $SLOT/run.py, line 1"]);
    sandbox.write("batch.py", "open('out', 'w').write(str(1))\n");
    assert_has(
        &sandbox.ok(check),
        &["linux-cuda113: checks passed", "windows-cuda113: checks passed"],
    );
}

#[test]
fn unmet_requirements_and_paths_that_lead_outside_are_refused() {
    let env = "conda = [\"python=3.9\"]\nindexes = [\"./index/bpouter\", \"./index/bpinner\"]\npypi = [\"bpouter\"]\nexclude = [\"**/bpinner*\"]";
    let sandbox = app(r#"["linux-cuda113"]"#, env, "");
    let index = sandbox.path("r/index");
    let link = [("bpouter.pth", "/home/engineer/src\n")];
    publish_wheel(&index, "bpouter", "1.0", "py3-none-any", "Requires-Dist: bpinner>=2\n", &link);
    publish_wheel(&index, "bpinner", "2.0", "py3-none-any", "", &[]);
    sandbox.fails(
        "check r",
        &["error [unmet-requirement]", "needs bpinner>=2", "[outside-path]", "/home/engineer/src"],
    );
    sandbox.edit("r/recipe.toml", "bpinner*", "bpouter.pth");
    sandbox.ok("check r");
}
