//! Data stored by earlier versions still opens. The fixtures are never made again: a new format
//! version gets a folder of its own.

use boincpack_classes::plan_class_spec;
use boincpack_launcher::install::{Depth, Install, Unwatched};
use boincpack_model::Manifest;
use boincpack_pack::{Index, Root};
use boincpack_recipe::Lock;
use boincpack_release::VersionDir;
use boincpack_target::MajorMinor;

use crate::support::{Sandbox, output_of, workspace};

fn copy_of_format(number: u32) -> Sandbox {
    let sandbox = Sandbox::with_own_cache();
    let fixtures = workspace().join(format!("tests/fixtures/format-{number}/."));
    output_of(sandbox.command("cp").arg("-a").arg(fixtures).arg("."));
    sandbox
}

/// A field that is absent reads as one that is null.
fn assert_holds_all_of(manifest: &Manifest, text: &str) {
    let written = serde_json::to_string_pretty(manifest).unwrap();
    assert!(written.lines().eq(text.lines().filter(|line| line.trim() != "\"tier\": null,")));
}

#[test]
fn a_release_verifies_and_unpacks() {
    let sandbox = copy_of_format(1);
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
    let sandbox = copy_of_format(1);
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
fn a_lock_with_a_newer_cuda_and_a_manifest_with_newer_findings_open() {
    let fixtures = workspace().join("tests/fixtures/format-2");
    let lock = fixtures.join("recipe.lock");
    let text = |path| std::fs::read_to_string(path).unwrap();
    let read = Lock::read(&lock).unwrap();
    assert_eq!(read.platform["linux-cuda12"].cuda, Some(MajorMinor(12, 9)));
    assert_eq!(read.to_text().unwrap(), text(lock));
    let manifest = Manifest::parse("release.json", &text(fixtures.join("release.json"))).unwrap();
    let kinds = manifest.cells[0].checks.findings.iter().map(|finding| finding.kind.name());
    assert!(kinds.eq(["executable-stack", "gpu-compiler"]) && manifest.format == 2);
}

#[test]
fn a_lock_with_built_wheels_and_an_index_with_archives_and_streams_open() {
    let fixtures = workspace().join("tests/fixtures/format-2/built");
    let bytes = |name| std::fs::read(fixtures.join(name)).unwrap();
    let lock = Lock::read(&fixtures.join("recipe.lock")).unwrap();
    assert_eq!(lock.to_text().unwrap().into_bytes(), bytes("recipe.lock"));
    let Index { os, trees, job, .. } = Index::read(&fixtures.join("job.index")).unwrap();
    assert!(job.tasks[1].boinc_api && job.archives["all.zip"] == ["out", "*.csv"]);
    assert_eq!(Index::new(os, trees, job).to_bytes(), bytes("job.index"));
}

#[test]
fn a_manifest_with_twins_and_tiers_opens_and_gives_the_same_classes() {
    let read = |name: &str| {
        std::fs::read_to_string(workspace().join("tests/fixtures/format-2/divided").join(name))
            .unwrap()
    };
    let manifest = Manifest::parse("release.json", &read("release.json")).unwrap();
    assert_holds_all_of(&manifest, &read("release.json"));
    assert_eq!(plan_class_spec(&manifest.classes()), read("plan_class_spec.xml"));
}

#[test]
fn a_manifest_with_a_waived_password_opens_whole() {
    let path = workspace().join("tests/fixtures/format-3/release.json");
    let text = std::fs::read_to_string(path).unwrap();
    let manifest = Manifest::parse("release.json", &text).unwrap();
    assert_eq!(manifest.cells[0].checks.findings[0].kind.name(), "credentials");
    assert_holds_all_of(&manifest, &text);
}

#[test]
fn a_manifest_with_a_host_and_raised_floors_opens_whole() {
    let path = workspace().join("tests/fixtures/format-3/floors/release.json");
    let text = std::fs::read_to_string(path).unwrap();
    let manifest = Manifest::parse("release.json", &text).unwrap();
    let cell = &manifest.cells[0];
    assert!(
        cell.needs_network()
            && cell.checks.lacked_bare_host
            && cell.checks.raised_floors.len() == 1
    );
    assert_holds_all_of(&manifest, &text);
}

#[test]
fn an_installs_list_is_trusted_and_its_files_are_hashed_only_once() {
    let sandbox = copy_of_format(1);
    let version = VersionDir::open(&sandbox.path(&sandbox.cell("release", 0))).unwrap();
    let root = sandbox.path("app");
    version
        .unpack(&version.index.trees[&Root::App], &root, crate::support::builder().reporter)
        .unwrap();
    let prefix: String = root.to_str().unwrap().bytes().map(|byte| format!("{byte:02x}")).collect();
    sandbox.edit("state/ready", "\n2f617070\n", &format!("\n{prefix}\n"));
    let listed = sandbox.read("state/ready");
    for packs in [version.folder.clone(), sandbox.path("gone")] {
        let install = Install {
            root: root.clone(),
            state: sandbox.path("state"),
            tree: &version.index.trees[&Root::App],
            os: version.index.os,
            locate: &|name| packs.join(name),
            donors: Vec::new(),
        };
        let ready = install.ensure(Depth::Quick, &Unwatched).unwrap();
        assert_eq!((ready.longest_path, ready.repairs.all), ("notes.txt".len(), 0));
    }
    assert_eq!(sandbox.read("state/ready"), listed);
}

#[test]
fn an_index_with_a_least_gpu_memory_and_writable_paths_opens() {
    let path = workspace().join("tests/fixtures/format-3/job.index");
    let Index { os, trees, job, .. } = Index::read(&path).unwrap();
    assert!(job.least_gpu_mib == Some(7424) && job.writable == ["$ENV/share/cache"]);
    assert_eq!(Index::new(os, trees, job).to_bytes(), std::fs::read(path).unwrap());
}

#[test]
fn a_projects_split_release_opens_and_rolls_back() {
    for format in [1, 2] {
        let sandbox = copy_of_format(format);
        let release = "project/boincpack/releases/Splitbeta/1.00";
        sandbox.ok(&format!("verify {release} --key project/keys/code_sign_public"));
        sandbox.ok(&format!("unpack {} --to e", sandbox.cell(release, 1)));
        let library = std::fs::read(sandbox.path("e/gpu.dat")).unwrap();
        let text = String::from_utf8_lossy(&library);
        assert!(text.contains("sm_80sm_80") && !text.contains("sm_35"));
        let rolled_back = sandbox.json("rollback --project project --app Splitbeta --to 1.00");
        assert_eq!(rolled_back["version"], "1.00");
    }
}
