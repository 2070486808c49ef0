//! Every command that takes a release first checks what it will use.

use serde_json::{Value, json};

use super::{LINUX, ready_folder};
use crate::support::{Sandbox, flip_a_byte, output_of, workspace};

fn commands_on(sandbox: &Sandbox, release: &str) -> Vec<String> {
    let others = [
        "check @",
        "merge @ --out m",
        "promote @ --out p",
        "diff @ @",
        "release r --dry-run --previous @",
    ];
    let unpack = format!("unpack {} --to e", sandbox.cell(release, 0));
    others.iter().map(|line| line.replace('@', release)).chain([unpack]).collect()
}

#[test]
fn damage_and_wrong_signatures_stop_every_command_and_unsigned_releases_still_serve() {
    let sandbox = ready_folder(LINUX);
    sandbox.ok("release r --quick");
    let pack = sandbox.largest_pack("dist", 0);
    let name = pack.file_name().unwrap().to_str().unwrap();
    for damaged in [pack.clone(), pack.with_added_extension("sig")] {
        flip_a_byte(&damaged);
        for line in commands_on(&sandbox, "dist").into_iter().chain(["try dist".to_owned()]) {
            sandbox.fails(&line, &[name]);
        }
        flip_a_byte(&damaged);
    }
    sandbox.ok("release r --quick --unsigned --out unsigned");
    commands_on(&sandbox, "unsigned").iter().for_each(|line| drop(sandbox.ok(line)));

    // A version that was copied out of its release is known by its files' names.
    std::fs::rename(pack.parent().unwrap(), sandbox.path("alone")).unwrap();
    sandbox.ok("unpack alone --to whole");
    flip_a_byte(&sandbox.path("alone").join(name));
    sandbox.fails("unpack alone --to damaged", &[name]);
    sandbox.ok("diff dist unsigned");
}

fn assert_edits_are_refused(sandbox: &Sandbox, release: &str, edits: &[(&str, Value)]) {
    let file = format!("{release}/release.json");
    let original: Value = serde_json::from_str(&sandbox.read(&file)).unwrap();
    for (field, value) in edits {
        let mut edited = original.clone();
        assert_ne!(std::mem::replace(edited.pointer_mut(field).unwrap(), value.clone()), *value);
        sandbox.write(&file, edited.to_string());
        sandbox.fails(&format!("verify {release}"), &["release.json has been edited"]);
    }
    // Saving it in another layout is no edit.
    sandbox.write(&file, format!("\u{feff}{original:#}").replace('\n', "\r\n"));
    sandbox.ok(&format!("verify {release}"));
    sandbox.write(&file, original.to_string());
}

#[test]
fn an_edited_manifest_is_refused() {
    let shown_by_files = [
        ("/cells/0/download_size", json!(1)),
        ("/cells/0/installed_size", json!(1)),
        ("/cells/0/needs/cpus", json!(9.0)),
        ("/cells/0/os", json!("windows")),
        ("/workunit/disk_bound", json!(1)),
        ("/files", json!({})),
    ];
    let sandbox = ready_folder(LINUX);
    output_of(
        sandbox
            .command("cp")
            .arg("-a")
            .arg(workspace().join("tests/fixtures/format-1/release"))
            .arg("old"),
    );
    assert_edits_are_refused(&sandbox, "old", &shown_by_files);

    sandbox.ok("release r --quick --no-checks");
    assert_edits_are_refused(&sandbox, "dist", &shown_by_files);
    assert_edits_are_refused(
        &sandbox,
        "dist",
        &[
            ("/checked", json!(true)),
            ("/cells/0/checks/was_tried", json!(true)),
            ("/signed_with", json!("project_key")),
            ("/signed_with", json!("nothing")),
        ],
    );
    sandbox.write("dist/apps/Demo/9.99/version.xml", "");
    sandbox.fails("verify dist", &["9.99 is not part of the release"]);
}
