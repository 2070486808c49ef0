//! Small inputs that could cost without end, things in a file's place, and flags that disagree.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use super::{LINUX, WINDOWS, ready_folder, with_packages};
use crate::support::channel::Package;
use crate::support::{Sandbox, assert_has, output_of};

/// Each puts something that is no file at a path.
const STAND_INS: [fn(&Path); 4] = [
    |path| drop(output_of(Command::new("mkfifo").arg(path))),
    |path| symlink("/dev/zero", path).unwrap(),
    |path| symlink(path, path).unwrap(),
    |path| std::fs::create_dir(path).unwrap(),
];

#[test]
fn what_lies_in_a_files_place_is_named() {
    for (file, line) in [
        ("r/recipe.toml", "lock r"),
        ("r/recipe.lock", "lock r"),
        ("r/platforms/own.toml", "lock r"),
        ("r/channel/noarch/repodata.json", "lock r"),
        ("key", "release r --key key"),
        ("job.xml", "lint job.xml"),
        ("new/requirements.txt", "init new"),
        ("new/.python-version", "init new"),
        ("env.tgz", "init new --from env.tgz"),
    ] {
        for put in STAND_INS {
            let sandbox = with_packages(LINUX, "", Vec::new());
            sandbox.write(file, "");
            std::fs::remove_file(sandbox.path(file)).unwrap();
            put(&sandbox.path(file));
            sandbox.fails(line, &[file, "put the file itself there"]);
        }
    }
    for put in &STAND_INS[..2] {
        let sandbox = ready_folder(LINUX);
        sandbox.edit("r/recipe.toml", "\"env\"", "\"env.tgz\"");
        put(&sandbox.path("r/env.tgz"));
        sandbox.fails("lock r", &["env.tgz is a device, pipe or socket"]);
        sandbox.add_tables("[workunit]\ninputs = [\"input\"]\nsample = \"env\"");
        put(&sandbox.path("r/env/input"));
        sandbox.fails("lock r", &["env/input is a device, pipe or socket"]);
    }
}

#[test]
fn what_multiplies_is_read_once_or_refused() {
    let sandbox = ready_folder(LINUX);
    sandbox.write("list8.txt", "numpy");
    sandbox.write("r/level8/file", "");
    for level in 0..8 {
        sandbox
            .write(&format!("list{level}.txt"), format!("-r list{}.txt\n", level + 1).repeat(30));
        sandbox.write(&format!("r/level{level}/file"), "");
        for link in 0..30 {
            symlink(
                format!("../level{}", level + 1),
                sandbox.path(&format!("r/level{level}/{link}")),
            )
            .unwrap();
        }
    }
    sandbox.ok("init new --from list0.txt");
    assert_has(&sandbox.read("new/recipe.toml"), &["pypi = [\"numpy\"]"]);
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = [\"level0\"]");
    sandbox.fails("release r", &["in more than 100 ways"]);

    let tests = (0..50).map(|n| format!("('a{n}' in os_name or 'b{n}' in os_name)"));
    let line = format!("a ; {}", Vec::from_iter(tests).join(" and "));
    sandbox.write("marker.txt", &line);
    sandbox.fails("init other --from marker.txt", &["line 1", "20000 cases"]);
    sandbox.recipe(LINUX, &format!("pypi = [\"{line}\"]"), "tool");
    sandbox.fails("lock r", &["20000 cases"]);
    sandbox.write(
        "e.yml",
        format!("a: &a {}\ndependencies: [{}]", "x".repeat(100_000), "*a,".repeat(90_000)),
    );
    sandbox.fails("init other --from e.yml", &["e.yml", "budget breached"]);
}

#[test]
fn links_that_multiply_as_copies_for_windows_are_refused() {
    let mut package = Package::new("win-64", "data", "1").file("level8/file", "");
    for (level, link) in (0..8).flat_map(|level| (0..10).map(move |link| (level, link))) {
        package = package.link(&format!("level{level}/{link}"), &format!("../level{}", level + 1));
    }
    with_packages(WINDOWS, "\"data\"", vec![package]).fails("release r", &["100 times larger"]);
}

#[test]
fn a_tar_header_of_gigabytes_is_refused_unread() {
    let zeros = zstd::bulk::compress(&vec![0; 1 << 24], 1).unwrap();
    for kind in [tar::EntryType::GNULongName, tar::EntryType::GNULongLink, tar::EntryType::XHeader]
    {
        let sandbox = ready_folder(LINUX);
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(1 << 36);
        header.set_cksum();
        sandbox.write(
            "r/env.tar.zst",
            [zstd::bulk::compress(header.as_bytes(), 1).unwrap(), zeros.repeat(4)].concat(),
        );
        sandbox.edit("r/recipe.toml", "\"env\"", "\"env.tar.zst\"");
        sandbox.fails("lock r", &["env.tar.zst", "a header of more than 16"]);
    }
}

#[test]
fn no_value_on_a_command_line_is_dropped() {
    let sandbox = Sandbox::with_own_cache();
    for (line, cause) in [
        ("--threads 1 lock --threads=2", "--threads is given twice"),
        ("check --input a=1 --input a=2", "gives a twice"),
        ("try --input a=1 --input a=2", "gives a twice"),
        ("shell --input a=1 --input a=2", "gives a twice"),
        ("shell --json", "drop --json"),
        ("lock --upgrade --upgrade a", "both for all packages and for some"),
        ("release --split-gpu-code --without strip,split-gpu-code", "cannot be used with"),
        ("bench --wheels --peers uv", "cannot be used with"),
        ("bench --same-files --no-split", "cannot be used with"),
    ] {
        let (status, _, errors) = sandbox.run(line);
        assert!(status == 2 && errors.contains(cause), "{line}: {errors}");
    }
    ready_folder(LINUX).fails("check r --input a=1", &["the app has no input a"]);
}
