//! Nothing is dropped or changed without a word, and what is excluded stops nothing.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;

use super::{LINUX, WINDOWS, ready_folder, release_and_unpack};
use crate::support::{assert_has, output_of, workspace};

#[test]
fn what_is_left_out_is_named_even_with_the_checks_off() {
    let sandbox = ready_folder(LINUX);
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = [\"app\"]");
    for name in "env/model_bak env/a.dll env/a.dll_bak env/conda-meta/history env/bin/conda-unpack \
                 env/share/conda-unpack.txt env/include/a.h app/.git/HEAD app/__pycache__/a.nbi"
        .split(' ')
    {
        sandbox.write(&format!("r/{name}"), "data");
    }
    symlink("include/a.h", sandbox.path("r/env/header")).unwrap();
    symlink("nothing", sandbox.path("r/env/dangling")).unwrap();
    sandbox.write("r/env/etc/conda/activate.d/a.sh", "export A=$(date)");
    let rules = [
        "*.dll_bak",
        "conda-meta",
        "conda-unpack",
        ".git",
        "__pycache__",
        "links to what is left out",
    ];
    let said = sandbox.ok("release r --quick --verbose --no-checks");
    assert_has(&said, &rules);
    assert_has(&said, &["[dangling-link] $ENV/dangling", "[activation-script]"]);
    release_and_unpack(&sandbox, "e");
    assert!(
        sandbox.path("e/model_bak").exists() && sandbox.path("e/share/conda-unpack.txt").exists()
    );
}

#[test]
fn what_cannot_ship_stops_a_release_unless_it_is_excluded() {
    for source in ["env", "env.tar"] {
        for (name, fault) in [
            (&b"Icon\r"[..], "control character"),
            (b"caf\xe9", "not UTF-8"),
            (b"a\\b", "backslash"),
            (b"pipe", "pipe"),
        ] {
            let sandbox = ready_folder(LINUX);
            sandbox.write("r/env/junk/a", "");
            let path = sandbox.path("r/env/junk").join(OsStr::from_bytes(name));
            output_of(sandbox.command(if name == b"pipe" { "mkfifo" } else { "touch" }).arg(path));
            output_of(sandbox.command("tar").args(["-cf", "r/env.tar", "-C", "r/env", "."]));
            sandbox.recipe(LINUX, &format!("from = \"{source}\""), "tool");
            sandbox.fails("release r --quick", &["junk/", fault, "exclude"]);
            sandbox.edit("r/recipe.toml", "[env]", "[env]\nexclude = [\"junk\"]");
            sandbox.ok("release r --quick");
        }
    }
}

#[test]
fn a_link_leads_where_it_led_on_the_builder() {
    for platforms in [LINUX, WINDOWS] {
        let sandbox = ready_folder(platforms);
        sandbox.write("r/env/a/b/other", "");
        sandbox.write("r/env/a/data", "right");
        sandbox.write("r/env/data", "wrong");
        let absolute =
            format!("{}/short/../data", fs::canonicalize(sandbox.path("r/env")).unwrap().display());
        let links = [("short", "a/b"), ("up", "short/../data"), ("bin/absolute", &absolute)];
        links.iter().for_each(|(link, to)| symlink(to, sandbox.path("r/env").join(link)).unwrap());
        release_and_unpack(&sandbox, "e");
        assert_eq!([sandbox.read("e/up"), sandbox.read("e/bin/absolute")], ["right", "right"]);
    }
}

#[test]
fn a_platform_for_another_processor_or_system_is_refused_once_it_is_used() {
    let linux = fs::read_to_string(workspace().join("platforms/linux-cpu.toml")).unwrap();
    for (ours, theirs, is_readable) in [
        ("x86_64-pc-linux-gnu", "aarch64-unknown-linux-gnu", true),
        ("x86_64-pc-linux-gnu", "x86_64-apple-darwin", true),
        ("linux-64", "linux-ppc64le", true),
        ("os = \"linux\"", "os = \"macos\"", false),
        ("_28_x86_64", "_28_aarch64", false),
    ] {
        let sandbox = ready_folder(LINUX);
        sandbox.write("r/platforms/other.toml", &linux);
        sandbox.edit("r/platforms/other.toml", ours, theirs);
        assert_eq!(sandbox.run("lock r").0 == 0, is_readable);
        sandbox.edit("r/recipe.toml", "linux-cuda113", "other");
        sandbox.fails("release r", &["other.toml", "only for Linux and Windows on x86-64"]);
    }
}

#[test]
fn the_wrapper_is_never_given_a_checkpoint_to_delete() {
    let sandbox = ready_folder(LINUX);
    sandbox.edit(
        "r/recipe.toml",
        "run = ",
        "fraction_done = \"state\"\ncheckpoint = \"state\"\nrun = ",
    );
    sandbox.ok("lock r");
    sandbox.add_tables("[wrapper]\nlinux = \"wrapper\"");
    sandbox.fails("lock r", &["`state`", "wrapper deletes"]);
}
