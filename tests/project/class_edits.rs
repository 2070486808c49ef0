//! What an administrator has written into our plan classes outlives each publication.

use boincpack_boinc::xml::Element;

use super::{build, recipe_and_project, start_database};
use crate::support::{Sandbox, assert_has, snapshot};

const FILE: &str = "p/plan_class_spec.xml";
const CLASS: &str = "Demobeta_linux_cuda113";

fn values<const N: usize>(sandbox: &Sandbox, name: &str, tags: [&str; N]) -> [String; N] {
    let xml = sandbox.read(FILE);
    let mut classes = Element(xml.as_bytes()).children("plan_class");
    let class = classes.find(|class| class.text("name").unwrap() == name).unwrap();
    tags.map(|tag| Vec::from_iter(class.texts(tag)).join(" "))
}

fn add_to_class(sandbox: &Sandbox, xml: &str) {
    sandbox.edit(FILE, &format!("{CLASS}</name>"), &format!("{CLASS}</name>{xml}"));
}

#[test]
fn added_tags_stay_through_a_change_a_retirement_and_a_new_name() {
    let sandbox = recipe_and_project();
    let _database = start_database(&sandbox);
    sandbox.add_tables("[resources]\ngpu_ram = \"8 GiB\"");
    build(&sandbox, "one", "");
    sandbox.ok("publish dist --project p");
    add_to_class(
        &sandbox,
        "<!-- see the forum --><cpu_feature>avx2</cpu_feature><ngpus>0.5</ngpus>",
    );
    let tags = ["cpu_feature", "ngpus", "min_gpu_ram_mb"];

    sandbox.edit("r/recipe.toml", "8 GiB", "2 GiB");
    build(&sandbox, "two", "--version 4.05");
    let notes = sandbox.run("publish dist --project p").2;
    assert_has(&notes, &[&format!("Keeping the project's own <cpu_feature>, <ngpus> in {CLASS}")]);
    assert_eq!(values(&sandbox, CLASS, tags), ["avx2", "0.5", "1843"]);
    let once = snapshot(&sandbox.path("p"));
    sandbox.ok("publish dist --project p");
    assert_eq!(snapshot(&sandbox.path("p")), once);

    sandbox.ok("retire --project p --app Demobeta --version 4.05");
    assert_eq!(values(&sandbox, CLASS, tags), ["avx2", "0.5", "7424"]);
    assert_has(&sandbox.read(FILE), &["<!-- see the forum -->"]);

    sandbox.add_tables("[plan_classes]\nlinux-cuda113 = \"cuda_new\"");
    build(&sandbox, "three", "--version 4.06");
    sandbox.ok("publish dist --project p --retire");
    assert_eq!(values(&sandbox, "cuda_new_beta", tags), ["avx2", "0.5", "1843"]);
    assert_eq!(values(&sandbox, "Demobeta_windows_cuda113", tags), ["", "", "1843"]);
}

#[test]
fn a_changed_value_stays_until_the_recipe_changes_it_too_which_is_refused() {
    let sandbox = recipe_and_project();
    sandbox.add_tables("[resources]\ncpus = 3");
    let next = "--version auto --project p";
    for cpus in ["cpus = 3", "cpus = 2"] {
        sandbox.edit("r/recipe.toml", "cpus = 3", cpus);
        build(&sandbox, "one", next);
        sandbox.ok("publish dist --project p");
    }
    // The administrator goes back to a value that was once ours.
    sandbox.edit(FILE, "<avg_ncpus>2<", "<avg_ncpus>3<");
    build(&sandbox, "two", next);
    sandbox.ok("publish dist --project p");
    assert_eq!(values(&sandbox, CLASS, ["avg_ncpus"]), ["3"]);

    sandbox.edit("r/recipe.toml", "cpus = 2", "cpus = 4");
    build(&sandbox, "three", next);
    let before = snapshot(&sandbox.path("p"));
    sandbox.fails(
        "publish dist --project p",
        &[&format!("<avg_ncpus> in {CLASS}"), "--allow class-edits"],
    );
    assert_eq!(snapshot(&sandbox.path("p")), before);
    sandbox.ok("publish dist --project p --allow class-edits");
    assert_eq!(values(&sandbox, CLASS, ["avg_ncpus"]), ["4"]);
}
