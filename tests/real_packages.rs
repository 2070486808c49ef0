//! Releases of real packages, unpacked and run.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use boincpack_pack::Root;
use boincpack_tools::Tool;

use crate::split::real::assert_cuobjdump_agrees;
use crate::support::channel::{publish_wheel, serve};
use crate::support::{
    BOINCPACK, BOTH_SYSTEMS, LITTLE_OF_PYTHON, Sandbox, WINE, assert_has, builder, output_of,
    snapshot, workspace,
};

/// All four cells of our own recipe.
pub static XGBOOST: LazyLock<PathBuf> = LazyLock::new(|| {
    let sandbox = Sandbox::lasting("xgboost");
    sandbox.ok("release --locked --quick");
    sandbox.path("dist")
});

pub fn trains(release: &Path, platform: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let outcome = &sandbox.json(&format!(
        "try {} --platform {platform} --keep kept --timeout 10min",
        release.display()
    ))["cells"][0];
    let metrics: serde_json::Value =
        serde_json::from_str(&sandbox.read(&format!("kept/{platform}/outputs/metrics.json")))
            .unwrap();
    // The noise in the data is 1, and a model that learned nothing scores about 5.
    assert!(metrics["rmse"].as_f64().unwrap() < 1.3 && metrics["rounds"] == 120, "{metrics}");
    assert_has(
        &sandbox.read(&format!("kept/{platform}/outputs/model.json")),
        &["gradient_booster"],
    );
    let progress: Vec<f64> = serde_json::from_value(outcome["progress"].clone()).unwrap();
    assert!(!progress.is_empty() && progress.is_sorted(), "{progress:?}");
    sandbox
}

fn trains_with_its_patched_dll(platform: &str) {
    let objdump = boincpack_tools::install(builder(), Tool::WindowsCompiler)
        .unwrap()
        .program("x86_64-w64-mingw32-objdump");
    let sandbox = trains(&XGBOOST, platform);
    let files = walkdir::WalkDir::new(&sandbox.root).into_iter().flatten();
    let dll = files.into_iter().find(|file| file.file_name() == "xgboost.dll").unwrap();
    let read = |flag| output_of(Command::new(&objdump).arg(flag).arg(dll.path()));
    let sections = read("-h");
    assert_has(
        sections.lines().skip_while(|line| !line.contains(".nv_fatb")).nth(1).unwrap(),
        &["READONLY"],
    );
    let headers = read("-p");
    assert!(
        headers.contains("NX_COMPAT")
            && !headers.contains("DYNAMIC_BASE")
            && !headers.contains("HIGH_ENTROPY_VA")
    );
}

#[test]
#[ignore = "it takes minutes; run ci/full-size"]
fn a_real_model_loads_by_its_id_on_both_systems_and_a_change_of_script_costs_little() {
    needs_namespaces!();
    let sandbox = Sandbox::new();
    output_of(sandbox.command("cp").arg("-r").arg(workspace().join("recipes/embed")).arg("r"));
    // With a quorum, the trial holds the two systems' results against the rules.
    sandbox.ok("release r --locked --quick --out first");
    assert!(sandbox.manifest("first").cells.iter().all(|cell| cell.checks.was_tried));
    sandbox.ok("try first --platform linux-cpu --keep kept --timeout 10min");
    let table = sandbox.read("kept/linux-cpu/outputs/nearest.csv");
    let likeness =
        Vec::from_iter(table.lines().skip(1).map(|row| row[2..].parse::<f64>().unwrap()));
    // The first two sentences say the same.
    assert!(likeness[0] > 0.5 && likeness[0] == likeness[1] && likeness[2] < 0.2, "{table}");

    sandbox.edit("r/app/embed.py", "256", "128");
    sandbox.ok("release r --locked --quick --no-checks");
    let cells = sandbox.json("diff first dist")["cells"].clone();
    assert!(
        cells.as_array().unwrap().iter().all(|cell| cell["download_size"].as_u64() < Some(100_000)),
        "{cells}"
    );
}

#[test]
fn xgboost_trains_under_the_real_client() {
    trains(&XGBOOST, "linux-cuda113");
}

#[test]
fn xgboost_trains_under_wine_with_its_patched_dll() {
    trains_with_its_patched_dll("windows-cuda113");
}

#[test]
#[ignore = "it takes minutes; run ci/full-size"]
fn xgboost_trains_on_both_systems_with_the_older_cuda() {
    trains(&XGBOOST, "linux-cuda102");
    trains_with_its_patched_dll("windows-cuda102");
}

fn split_xgboost_keeps_its_cards_code_and_trains(platform: &str, library: &str) {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!("release --locked --quick --split-gpu-code --platform {platform}"));
    let groups = [("sm75", "sm_75.cubin"), ("sm90", "sm_80.ptx")];
    assert_cuobjdump_agrees(&XGBOOST, &sandbox.path("dist"), platform, &[library], &groups);
    trains(&sandbox.path("dist"), platform);
}

#[test]
fn split_xgboost_keeps_its_cards_code_and_trains_on_linux() {
    split_xgboost_keeps_its_cards_code_and_trains("linux-cuda113", "libxgboost.so");
}

#[test]
fn split_xgboost_keeps_its_cards_code_and_trains_under_wine() {
    split_xgboost_keeps_its_cards_code_and_trains("windows-cuda113", "xgboost.dll");
}

#[test]
fn xgboost_resumes_and_never_hides_broken_cuda() {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!(
        "unpack {} --to env --app-to app",
        sandbox.cell(XGBOOST.to_str().unwrap(), 1)
    ));
    let run = |script: &str| {
        let mut python = Command::new(sandbox.path("env/bin/python"));
        python
            .arg(format!("app/app/{script}"))
            .current_dir(&sandbox.root)
            .env("CUDA_VISIBLE_DEVICES", "");
        python
    };
    sandbox.write(
        "config.yaml",
        "{seed: 1, rows: 500, features: 5, rounds: 20, checkpoint_every: 10, allow_cpu: true}",
    );
    output_of(&mut run("prepare.py"));
    output_of(&mut run("train.py"));
    sandbox.edit("config.yaml", "rounds: 20", "rounds: 30");
    assert_has(&output_of(&mut run("train.py")), &["resuming after round 20", "'rounds': 30"]);
    sandbox.edit("config.yaml", ", allow_cpu: true", "");
    let refused = run("train.py").output().unwrap();
    assert!(!refused.status.success());
    assert_has(&String::from_utf8_lossy(&refused.stderr), &["allow_cpu is off"]);
}

#[test]
fn another_python_with_scipy_needs_only_a_recipe_and_gives_the_same_bytes_twice() {
    let sandbox = Sandbox::new();
    sandbox.recipe(r#"["linux-cuda113"]"#, "conda = [\"python=3.10\", \"scipy\"]", "python");
    sandbox.ok("release r --quick");
    sandbox.ok("verify dist");
    sandbox.ok(&format!("unpack {} --to env", sandbox.cell("dist", 0)));
    let before = snapshot(&sandbox.path("env"));
    let script =
        "import scipy.linalg, sys; print(scipy.linalg.det([[1, 2], [3, 4]]).round(), sys.version)";
    assert_has(
        &output_of(Command::new(sandbox.path("env/bin/python")).args(["-c", script])),
        &["-2.0 3.10"],
    );
    let compiled: Vec<String> = snapshot(&sandbox.path("env"))
        .into_keys()
        .filter(|path| !before.contains_key(path))
        .collect();
    assert!(
        compiled.iter().all(|path| path.contains("_sysconfigdata") || path.contains("__config__")),
        "{compiled:?}"
    );
    assert!(!before.keys().any(|path| path.contains("__pycache__/_sysconfigdata__linux")));

    let other = Sandbox::with_own_cache();
    for name in ["r/recipe.toml", "r/recipe.lock"] {
        other.write(name, sandbox.read(name));
    }
    other.ok("release r --quick --locked --threads 3");
    assert_eq!(sandbox.manifest("dist").cells[0].files, other.manifest("dist").cells[0].files);
}

#[test]
fn bytecode_is_the_same_whatever_else_refers_to_a_name() {
    let script = r#"
import runpy, sys
to_pyc = runpy.run_path(sys.argv[1])["to_pyc"]
source = b"def rare_0(rare_1): return rare_2, ('rare_3', 1), rare_4 in {'rare_5', 2}"
alone = to_pyc("a.py", source)
held = [sys.intern(f"rare_{number}") for number in range(6)]
print(len(alone) > 0, to_pyc("a.py", source) == alone)
"#;
    let compiler = workspace().join("crates/environment/src/compile_bytecode.py");
    let python =
        boincpack_tools::install(builder(), Tool::Named("python=3.10")).unwrap().program("python");
    let output = output_of(Command::new(python).args(["-B", "-c", script]).arg(compiler));
    assert_eq!(output, "True True\n");
}

#[test]
fn wheels_from_an_extra_index_install_whole_and_leave_condas_packages_alone() {
    let mut sandbox = Sandbox::new();
    let index = sandbox.path("index");
    let files = [
        ("bpdemo.py", "import yaml\ndef main():\n    print('demo', yaml.__name__)\n"),
        (
            "bpdemo-1.0+cu113.dist-info/entry_points.txt",
            "[console_scripts]\nbpdemo = bpdemo:main\n",
        ),
        ("bpdemo-1.0+cu113.data/data/share/bpdemo.txt", "data"),
        (
            "bpdemo-1.0+cu113.data/scripts/bpscript",
            "#!python\n'''Docs.'''\nfrom __future__ import annotations\nprint('script')\n",
        ),
    ];
    let needs = "Requires-Dist: PyYAML>=5\nRequires-Dist: bpwindows; sys_platform == 'win32'\n";
    publish_wheel(&index, "bpdemo", "1.0+cu113", "py3-none-any", needs, &files);
    publish_wheel(&index, "bpwindows", "1.0", "cp39-cp39-win_amd64", "", &[]);
    publish_wheel(&index, "bpold", "1.0", "py3-none-any", "Requires-Dist: PyYAML<4\n", &[]);
    let server = serve(&index, |_| None);
    sandbox.variables.push(("TEST_INDEX", server.url()));
    let env =
        "conda = [\"python=3.9\", \"pyyaml\"]\nindexes = [\"${TEST_INDEX}\"]\npypi = [\"bpdemo\"]";
    sandbox.recipe(BOTH_SYSTEMS, &format!("{env}\n{LITTLE_OF_PYTHON}"), "bpdemo");
    sandbox.ok("release r --quick");
    let lock = &sandbox.json("lock r")["platforms"];
    let wheels = |platform: &str| {
        Vec::from_iter(
            lock[platform]["pypi"].as_array().unwrap().iter().map(|pin| pin["name"].clone()),
        )
    };
    assert_eq!(wheels("linux-cuda113"), ["bpdemo"]);
    assert_eq!(wheels("windows-cuda113"), ["bpdemo", "bpwindows"]);
    assert!(!sandbox.read("r/recipe.lock").contains("://"));

    for (cell, folder) in [(0, "it's a\tlinux"), (1, "windows é")] {
        let version =
            boincpack_release::VersionDir::open(&sandbox.path(&sandbox.cell("dist", cell)))
                .unwrap();
        version
            .unpack(&version.index.trees[&Root::Env], &sandbox.path(folder), builder().reporter)
            .unwrap();
        assert_eq!(sandbox.read(&format!("{folder}/share/bpdemo.txt")), "data");
        for (name, printed) in [("bpdemo", "demo yaml"), ("bpscript", "script")] {
            let output = match cell {
                0 => output_of(&mut Command::new(sandbox.path(&format!("{folder}/bin/{name}")))),
                _ => output_of(
                    WINE.command().arg(sandbox.path(&format!("{folder}/Scripts/{name}.exe"))),
                ),
            };
            assert_eq!(output.trim(), printed);
        }
    }

    sandbox.edit("r/recipe.toml", "pypi = [\"bpdemo\"]", "pypi = [\"bpwindows\"]");
    sandbox.fails("lock r", &["bpwindows", "linux-cuda113", "wheel"]);
    sandbox.edit("r/recipe.toml", "bpwindows", "bpold");
    sandbox.fails("lock r", &["bpold", "pyyaml<4"]);
}

#[test]
#[ignore = "it takes minutes; run ci/full-size"]
fn conda_packs_archive_is_adopted_and_runs_a_script_sent_as_an_input() {
    let sandbox = Sandbox::new();
    let program = |name| boincpack_tools::install(builder(), Tool::Named(name)).unwrap();
    let mut create = Command::new(program("micromamba").program("micromamba"));
    create.args([
        "create",
        "--yes",
        "--quiet",
        "--no-rc",
        "--channel",
        "conda-forge",
        "python=3.9",
        "pyyaml",
        "--prefix",
    ]);
    output_of(
        create.arg(sandbox.path("r/installed")).env("MAMBA_ROOT_PREFIX", sandbox.path("mamba")),
    );
    let mut pack = Command::new(program("conda-pack").program("python"));
    pack.args([
        "-m",
        "conda_pack.cli",
        "--quiet",
        "--compress-level",
        "1",
        "--prefix",
        "installed",
        "--output",
        "old.tar.gz",
    ]);
    output_of(pack.current_dir(sandbox.path("r")));

    sandbox.write("r/sample/run.py", include_str!("fixtures/adopted_run.py"));
    for source in ["old.tar.gz", "installed"] {
        let env = format!(
            "from = \"{source}\"\npypi = [\"iniconfig\", \"pyyaml\"]\n[workunit]\ninputs = [\"run.py\"]"
        );
        sandbox.recipe(r#"["linux-cuda113"]"#, &env, "python\", \"run.py");
        sandbox.ok("release r --quick");
        let packages = sandbox.manifest("dist").cells.remove(0).packages;
        let owners: Vec<String> =
            packages.iter().map(|package| package.owner.to_string()).collect();
        assert!(
            owners.iter().any(|owner| owner.starts_with("pyyaml") && owner.ends_with("(conda)")),
            "{owners:?}"
        );
        assert_has(&sandbox.ok("try dist --timeout 10min"), &["all paths lead into the install"]);
    }
}

#[test]
fn our_locks_are_fresh() {
    let sandbox = Sandbox::new();
    sandbox.ok(
        "release pythongpu --locked --dry-run --platform linux-cuda102 --platform linux-cuda113",
    );
    assert!(
        !std::fs::read_to_string(workspace().join("recipes/pythongpu/recipe.lock"))
            .unwrap()
            .contains("cpu_py")
    );
}

#[test]
fn pip_installs_into_a_venv_in_the_slot() {
    let sandbox = Sandbox::new();
    sandbox.recipe(r#"["linux-cpu"]"#, "conda = [\"python=3.9\"]\nbytecode = false", "python");
    let wheel = "own-1-py3-none-any.whl";
    sandbox.add_tables(&format!("[workunit]\ninputs = [\"{wheel}\"]"));
    sandbox.ok("release r --quick");
    publish_wheel(&sandbox.root, "own", "1", "py3-none-any", "", &[("own.py", "")]);
    let line = "python -m venv v && v/bin/pip install --no-index *.whl && v/bin/python -c 'import own; print(own)'";
    let shell =
        ["shell", "dist", "--input", &format!("{wheel}=own/{wheel}"), "--", "sh", "-c", line];
    let said = output_of(sandbox.command(BOINCPACK).args(shell));
    assert_has(&said, &["/v/lib/python3.9/site-packages/own.py"]);
}
