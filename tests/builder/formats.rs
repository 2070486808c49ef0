//! Data stored by earlier versions still opens. The fixtures are never made again: a new format
//! version gets a folder of its own.

use std::fs;

use boincpack_environment::lock::Lock;
use boincpack_launcher::install::{Depth, Host, Install};
use boincpack_release::VersionDir;

use crate::support::{Sandbox, snapshot, workspace};

fn format_1() -> Sandbox {
    let (sandbox, fixtures) =
        (Sandbox::with_own_cache(), workspace().join("tests/fixtures/format-1"));
    for path in snapshot(&fixtures).keys() {
        sandbox.write(path, "");
        fs::remove_file(sandbox.path(path)).unwrap();
        fs::copy(fixtures.join(path), sandbox.path(path)).unwrap();
    }
    sandbox
}

#[test]
fn a_release_verifies_and_unpacks() {
    let sandbox = format_1();
    sandbox.ok("verify release");
    sandbox.ok(&format!("unpack {} --to e", sandbox.cell("release", 0)));
    assert_eq!(
        sandbox.read("e/bin/alias"),
        format!("#!/bin/sh\necho {}\n", sandbox.path("e").display())
    );
    sandbox.edit("release/release.json", "\"format\": 1", "\"format\": 99");
    sandbox.fails("verify release", &["format version 99"]);
}

#[test]
fn a_lock_reads_and_is_still_fresh() {
    let sandbox = format_1();
    assert_eq!(
        Lock::read(&sandbox.path("recipe/recipe.lock")).unwrap().to_text().unwrap(),
        sandbox.read("recipe/recipe.lock")
    );
    assert_eq!(
        sandbox.json("release recipe --locked --dry-run")["cells"][0]["packages"]
            .as_array()
            .unwrap()
            .last()
            .unwrap(),
        "iniconfig-2.0.0-py3-none-any.whl"
    );
    sandbox.edit("recipe/recipe.lock", "format = 1", "format = 99");
    sandbox.fails("lock recipe", &["format version 99"]);
}

#[test]
fn an_installs_list_is_trusted_without_its_packs() {
    struct Quiet;
    impl Host for Quiet {}
    let sandbox = format_1();
    let version = VersionDir::open(&sandbox.path(&sandbox.cell("release", 0))).unwrap();
    let root = sandbox.path("app");
    version.unpack(&version.index.app, &root, crate::support::builder().reporter).unwrap();
    let prefix: String = root.to_str().unwrap().bytes().map(|byte| format!("{byte:02x}")).collect();
    sandbox.edit("state/ready", "\n2f617070\n", &format!("\n{prefix}\n"));
    let (locate, tree) = (|_: &str| sandbox.path("gone"), &version.index.app);
    let install = Install {
        root,
        state: sandbox.path("state"),
        tree,
        os: version.index.os,
        locate: &locate,
        donors: Vec::new(),
    };
    assert_eq!(install.ensure(Depth::Quick, &Quiet).unwrap().longest_path, "notes.txt".len());
}
