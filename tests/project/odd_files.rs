//! Whatever lies in a file's place, in a release or a project, is named, and nothing waits on it.

use std::path::Path;

use super::{build, recipe_and_project};
use crate::support::{BOINCPACK, Sandbox, assert_has, output_of, snapshot};

/// Each makes something odd at `$1`.
const ODDITIES: [&str; 4] = [
    r#"mkfifo "$1""#,
    r#"mkdir "$1""#,
    r#"mkfifo "$PWD/pipe"; ln -s "$PWD/pipe" "$1""#,
    r#"ln -s "${1##*/}" "$1""#,
];

/// Puts each oddity at `path` in turn. Every one of `lines` must then fail and name the file.
fn assert_refused(sandbox: &Sandbox, path: &str, lines: &[&str]) {
    let shell = |script: &str| output_of(sandbox.command("sh").args(["-ec", script, "sh", path]));
    let name = Path::new(path).file_name().unwrap().to_str().unwrap();
    shell(r#"mkdir -p "${1%/*}"; [ ! -e "$1" ] || mv "$1" aside"#);
    for oddity in ODDITIES {
        shell(oddity);
        for line in lines {
            // The limit only keeps a broken build from hanging.
            let mut command = sandbox.command("timeout");
            let output = command.args(["240", BOINCPACK]).args(line.split(' ')).output().unwrap();
            assert_eq!(output.status.code(), Some(1), "`{line}` after `{oddity}` at {path}");
            assert_has(&String::from_utf8_lossy(&output.stderr), &[name]);
        }
        shell(r#"rm -rf "$1" pipe"#);
    }
    shell(r#"[ ! -e aside ] || mv aside "$1""#);
}

#[test]
fn in_a_release() {
    let sandbox = recipe_and_project();
    build(&sandbox, "one", "--platform linux-cuda113");
    for path in snapshot(&sandbox.path("dist")).keys() {
        assert_refused(&sandbox, &format!("dist/{path}"), &["verify dist", "merge dist --out m"]);
    }
    let pack = sandbox.largest_pack("dist", 0);
    let unpack = format!("unpack {} --to e", sandbox.cell("dist", 0));
    let lines = ["publish dist --project p", "sign dist --key p/keys/code_sign_private", &unpack];
    assert_refused(&sandbox, pack.to_str().unwrap(), &lines);

    std::fs::remove_file(&pack).unwrap();
    output_of(sandbox.command("mkfifo").arg(&pack));
    build(&sandbox, "one", "--platform linux-cuda113");
    sandbox.ok("verify dist");
}

#[test]
fn in_a_project() {
    let sandbox = recipe_and_project();
    build(&sandbox, "one", "");
    sandbox.ok("publish dist --project p");
    build(&sandbox, "two", "--version 4.05");
    let pack = sandbox.largest_pack("dist", 0);
    for path in [
        "config.xml",
        "keys/code_sign_public",
        "plan_class_spec.xml",
        "templates/Demobeta_in",
        "boincpack/run.lock",
        "boincpack/step.lock",
        "boincpack/releases/Demobeta/4.04/release.json",
        &format!("download/{}", pack.file_name().unwrap().display()),
    ] {
        assert_refused(&sandbox, &format!("p/{path}"), &["publish dist --project p"]);
    }
    sandbox.ok("publish dist --project p");
}
