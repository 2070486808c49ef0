use super::{LINUX, ready_folder};
use crate::support::{assert_has, snapshot};

#[test]
fn a_bad_recipe_is_refused_with_the_place_and_the_fix() {
    let sandbox = ready_folder(LINUX);
    let good = sandbox.read("r/recipe.toml");
    for (from, to, message) in [
        (
            "run =",
            "wieght = 2\nrun =",
            &["line 8", "unknown key `wieght`", "Did you mean `weight`?"][..],
        ),
        ("[env]", "[env.when.cuda113]\npipy = []\n[env]", &["line 11", "Did you mean `pypi`?"]),
        ("[env]", "[env.when.cuda14]\n[env]", &["`cuda14` selects no platform"]),
        ("\"4.04\"", "4.10", &["line 3", "in quotes"]),
        ("\"4.04\"", "\"4.1\"", &["line 3", "\"4.01\" or \"4.10\""]),
        ("\"Demo\"", "\"it's\"", &["line 2", "BOINC cannot use the name"]),
        ("[env]", "[plan_classes]\nlinux = \"cuda_dockers\"\n[env]", &["misread `docker`"]),
        ("linux-cuda113", "linux-cuda1133", &["Did you mean `linux-cuda113`?"]),
        ("[env]", "[env]\npypi = [\"numpy=2.2\"]", &["line 11", "write `numpy==2.2`"]),
        ("run =", "weight = 0\nrun =", &["line 8", "out of range"]),
        ("run =", "checkpoint = \"../x\"\nrun =", &["line 8", "not a plain path"]),
        ("[\"tool\"]", "[\"python\"]", &["task `work` runs `python`"]),
        ("[\"tool\"]", "[\"tool\", \"$APP/gone.py\"]", &["$APP/gone.py", "[app] files"]),
        ("[env]", "[check]\nimports = [\"yaml\"]\n[env]", &["`yaml`", "lacks"]),
        ("[env]", "[resources]\ngpu_ram = \"4\"\n[env]", &["line 11", "\"4 GiB\""]),
        ("[\"tool\"]", "[\"tool\", \"-n$NTHREADS\"]", &["only BOINC's wrapper fills in"]),
        ("[app]", "[app]\nfiles = [\"app/*.py\"]", &["line 2", "is a pattern"]),
        ("[app]", "[app]\nfiles = [\"app\\main.py\"]", &["line 2", "write paths with /"]),
        ("\"env\"", "\"old\\tree\"", &["line 11", "write paths with /"]),
        ("[env]", "[env]\nconda = [\"python\"]", &["both `from` and `conda`"]),
        ("\"env\"", "\"gone\"", &["r/gone", "does not exist"]),
    ] {
        sandbox.write("r/recipe.toml", good.replace(from, to));
        sandbox.fails("release r --quick", message);
        assert!(!sandbox.path("dist").exists(), "{to}");
    }
}

#[test]
fn what_would_fail_or_do_harm_on_a_host_is_refused() {
    let sandbox = ready_folder(LINUX);
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = [\"app\"]");
    sandbox.write("r/app/run.sh", "#!/bin/sh\r\n");
    let good = sandbox.read("r/recipe.toml");
    for (run, message) in [
        ("tool\", \"app/run.sh", "write $APP/app/run.sh"),
        ("tool\", \"--script=${APP}/gone", "$APP/gone, which is not shipped"),
        ("$APP/app/run.sh", "Windows line ends"),
    ] {
        sandbox.write("r/recipe.toml", good.replace("tool", run));
        sandbox.fails("release r --quick", &[message]);
        sandbox.ok("release r --quick --no-checks");
    }
    sandbox.write("r/recipe.toml", good);
    sandbox.fails("release r --quick --out r/app/dist", &["lies within `r/app`"]);
    sandbox.ok("keygen r/app/keys");
    sandbox.fails(
        "release r --quick --no-checks",
        &["app/keys/code_sign_private is a private signing key"],
    );
}

#[test]
fn a_recipe_saved_on_windows_gives_the_same_release() {
    let sandbox = ready_folder(LINUX);
    sandbox.ok("release r --quick --out plain");
    let text = format!(
        "\u{feff}{}",
        sandbox.read("r/recipe.toml").replace('\n', " \r\n").replace("linux-", "Linux-")
    );
    sandbox.write(
        "r/recipe.toml",
        text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>(),
    );
    sandbox.ok("release r --quick --locked --out saved");
    assert_eq!(snapshot(&sandbox.path("plain")), snapshot(&sandbox.path("saved")));
}

#[test]
fn a_fifth_platform_is_a_fifth_file() {
    let sandbox = ready_folder(r#"["linux-cpu"]"#);
    let platform =
        "os = \"linux\"\nboinc_platform = \"x86_64-pc-linux-gnu\"\nconda_subdir = \"linux-64\"\n";
    sandbox.write(
        "platforms/linux-cpu.toml",
        format!("{platform}wheel_tag = \"manylinux_2_28_x86_64\"\n"),
    );
    sandbox.ok("release r --quick");
    let classes = sandbox.read("dist/plan_class_spec.xml");
    assert_has(&classes, &["<name>Demobeta_linux_cpu</name>"]);
    assert!(!classes.contains("nvidia"));
}

#[test]
fn a_wrong_call_exits_with_two() {
    let sandbox = ready_folder(LINUX);
    for line in [
        "relase",
        "release r --channel gamma",
        "release r --version 4.1",
        "release r --key k --unsigned",
    ] {
        assert_eq!(sandbox.run(line).0, 2, "{line}");
    }
}

#[test]
fn every_path_may_have_backslashes() {
    let sandbox = ready_folder(LINUX);
    sandbox.write("r/own/app/data", "");
    sandbox.write("r/own/wrapper", b"\x7fELF");
    sandbox.write("r/env/share/unwanted", "");
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = ['own/app']");
    sandbox.edit("r/recipe.toml", "\"env\"", "'./env'\nexclude = ['share/unwanted']");
    sandbox.add_tables("[wrapper]\nlinux = 'own/wrapper'");
    sandbox.ok("release r --quick --out forward");
    sandbox.edit("r/recipe.toml", "/", "\\");
    sandbox.ok("release r --quick --locked --out backward");
    assert_eq!(snapshot(&sandbox.path("forward")), snapshot(&sandbox.path("backward")));
    sandbox.fails("release r --quick --out r/env/dist", &["which is shipped"]);
}

#[test]
fn an_exclusion_that_matches_nothing_is_shown() {
    let sandbox = ready_folder(LINUX);
    sandbox.edit("r/recipe.toml", "[env]", "[env]\nexclude = [\"tool.exe\", \"tool.eze\"]");
    assert_has(&sandbox.ok("release r --quick --verbose"), &["tool.exe 2 B"]);
    let summary = sandbox.ok("release r --quick");
    assert_has(&summary, &["the exclusion `tool.eze` left nothing out"]);
    assert_eq!(summary.matches("left nothing out").count(), 1);
}

#[test]
fn an_apps_name_cannot_make_its_class_look_like_one_for_other_hardware() {
    let sandbox = ready_folder(r#"["linux-cpu", "linux-cuda113"]"#);
    sandbox.edit("r/recipe.toml", "Demo", "simulation");
    let cells = &sandbox.json("release r --dry-run")["cells"];
    assert_eq!(cells[0]["plan_class"], "simula_tionbeta_linux_cpu");
    assert_eq!(cells[1]["plan_class"], "simulationbeta_linux_cuda113");
}
