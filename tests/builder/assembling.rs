use std::fs;

use super::{LINUX, WINDOWS, release_and_unpack, with_packages};
use crate::support::channel::{PLACEHOLDER, Package};
use crate::support::snapshot;

#[test]
fn placeholders_become_the_install_folder() {
    let package = Package::new("linux-64", "a", "1")
        .relocated("etc/a.conf", "text", "home=@\ndata=@/share\n")
        .relocated("lib/a.so", "binary", "head\0@/lib:@/lib64\0tail");
    let sandbox = with_packages(LINUX, "\"a\"", vec![package]);
    release_and_unpack(&sandbox, "e");
    let prefix = sandbox.path("e").display().to_string();
    assert_eq!(sandbox.read("e/etc/a.conf"), format!("home={prefix}\ndata={prefix}/share\n"));
    let padding = "\0".repeat(2 * (PLACEHOLDER.len() - prefix.len()));
    assert_eq!(
        sandbox.read("e/lib/a.so"),
        format!("head\0{prefix}/lib:{prefix}/lib64{padding}\0tail")
    );

    let long = "x".repeat(100);
    let lengths =
        [sandbox.path(&long).as_os_str().len(), PLACEHOLDER.len()].map(|len| len.to_string());
    sandbox.fails(
        &format!("unpack {} --to {long}", sandbox.cell("dist", 0)),
        &["lib/a.so", &lengths[0], &lengths[1]],
    );
    assert!(!sandbox.path(&long).join("etc").exists());
}

#[test]
fn two_owners_of_a_path_must_agree_or_be_chosen_between() {
    let owner = |name, text| {
        Package::new("noarch", name, "1").file("share/same", "same").file("share/x", text)
    };
    let sandbox = with_packages(
        LINUX,
        "\"first\", \"second\"",
        vec![owner("first", "1"), owner("second", "2")],
    );
    sandbox
        .fails("release r --quick", &["first 1 (conda)", "second 1 (conda)", "share/x", "prefer"]);
    sandbox.edit("r/recipe.toml", "[env]", "[env]\nprefer = { \"share/x\" = \"second\" }");
    release_and_unpack(&sandbox, "e");
    assert_eq!(sandbox.read("e/share/x"), "2");
}

#[test]
fn a_windows_tree_has_no_links_and_one_spelling_of_each_name() {
    let first = Package::new("win-64", "first", "1")
        .file("Lib/a.txt", "a")
        .link("b.txt", "Lib/a.txt")
        .link("Alias", "Lib");
    let second = Package::new("noarch", "second", "1").file("lib/c.txt", "c");
    let clash = Package::new("noarch", "clash", "1").file("LIB/A.TXT", "other");
    let device = Package::new("noarch", "device", "1").file("Lib/aux.py", "");
    let sandbox =
        with_packages(WINDOWS, "\"first\", \"second\"", vec![first, second, clash, device]);
    release_and_unpack(&sandbox, "e");
    let paths: Vec<String> = snapshot(&sandbox.path("e")).into_keys().collect();
    assert_eq!(
        paths,
        ["Alias/a.txt", "Alias/c.txt", "Lib/a.txt", "Lib/c.txt", "b.txt", "tool.exe"]
    );
    assert!(!sandbox.path("e/b.txt").is_symlink() && sandbox.read("e/b.txt") == "a");

    sandbox.edit("r/recipe.toml", "\"second\"", "\"clash\"");
    sandbox.fails("release r --quick", &["clash 1", "first 1", "different bytes"]);
    sandbox.edit("r/recipe.toml", "\"clash\"", "\"device\"");
    sandbox.fails("release r --quick", &["Windows cannot hold the name `aux.py`", "device 1"]);
}

#[test]
fn links_stay_inside_a_linux_tree() {
    let first = Package::new("linux-64", "first", "1")
        .file("share/info2/a", "a")
        .link("lib/info2", "../share/./info2");
    let through = Package::new("linux-64", "through", "1").file("lib/info2/b", "b");
    let outside = Package::new("linux-64", "outside", "1").link("lib/passwd", "/etc/passwd");
    let sandbox = with_packages(LINUX, "\"first\", \"through\"", vec![first, through, outside]);
    release_and_unpack(&sandbox, "e");
    assert_eq!(
        fs::read_link(sandbox.path("e/lib/info2")).unwrap().to_str(),
        Some("../share/info2")
    );
    assert_eq!(sandbox.read("e/share/info2/b"), "b");
    sandbox.edit("r/recipe.toml", "\"through\"", "\"outside\"");
    sandbox.fails("release r --quick", &["lib/passwd in outside 1", "/etc/passwd"]);
}

#[test]
fn exclusions_are_shown_and_can_be_overridden() {
    let paths = [
        "include/a.h",
        "include/b.h",
        "lib/a.a",
        "lib/a.so",
        "share/a/protein.pdb",
        "share/doc/a/LICENSE",
        "share/doc/a/guide",
        "tests/deep/t",
    ];
    let package = paths
        .iter()
        .fold(Package::new("linux-64", "a", "1"), |package, path| package.file(path, "12345"));
    let sandbox = with_packages(LINUX, "\"a\"", vec![package]);
    sandbox.edit(
        "r/recipe.toml",
        "[env]",
        "[env]\nexclude = [\"tests\"]\nkeep = [\"include/b.h\"]",
    );
    release_and_unpack(&sandbox, "e");
    let shipped: Vec<String> = snapshot(&sandbox.path("e")).into_keys().collect();
    assert_eq!(
        shipped,
        ["bin/tool", "include/b.h", "lib/a.so", "share/a/protein.pdb", "share/doc/a/LICENSE"]
    );
    crate::support::assert_has(
        &sandbox.ok("release r --quick --verbose"),
        &["headers 5 B", "static libraries 5 B", "tests 5 B"],
    );

    sandbox.edit("r/recipe.toml", "[env]", "[env]\ndefault_excludes = false");
    release_and_unpack(&sandbox, "all");
    assert_eq!(snapshot(&sandbox.path("all")).len(), 8);
}
