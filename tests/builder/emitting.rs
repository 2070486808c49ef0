use std::process::Command;

use boincpack_boinc::job;
use boincpack_boinc::xml::Element;
use boincpack_release::VersionDir;

use super::{LINUX, ready_folder};
use crate::support::{BOTH_SYSTEMS, LAUNCHERS, Sandbox, assert_has, output_of, snapshot};

const ALL: &str = r#"["linux-cuda102", "linux-cuda113", "windows-cuda102", "windows-cuda113"]"#;

/// The values of `tags` in one plan class.
pub fn class<const N: usize>(sandbox: &Sandbox, name: &str, tags: [&str; N]) -> [String; N] {
    let xml = sandbox.read("dist/plan_class_spec.xml");
    let class = Element(xml.as_bytes())
        .children("plan_class")
        .find(|class| class.text("name").unwrap() == name);
    tags.map(|tag| {
        class.unwrap_or_else(|| panic!("no {name} in {xml}")).text(tag).unwrap_or_default()
    })
}

#[test]
fn plan_classes_state_what_each_cell_needs() {
    let sandbox = ready_folder(ALL);
    sandbox.edit("r/recipe.toml", "[env]", "[resources]\ncpus = 3\ngpu_ram = \"4 GiB\"\n[env]");
    sandbox.ok("release r --quick");
    let tags = [
        "avg_ncpus",
        "min_gpu_ram_mb",
        "min_cuda_version",
        "min_driver_version",
        "max_nvidia_compcap",
        "min_libc_version",
        "max_cuda_version",
        "min_os_version",
        "projected_flops_scale",
    ];
    assert_eq!(
        class(&sandbox, "Demobeta_linux_cuda102", tags),
        ["3", "3686", "10020", "44033", "705", "217", "11029", "", ""]
    );
    assert_eq!(
        class(&sandbox, "Demobeta_windows_cuda113", tags),
        ["3", "3686", "11030", "44122", "", "", "", "1000000000", ""]
    );

    sandbox.edit("r/recipe.toml", "[env]", "[plan_classes]\ncuda113 = \"cuda1131\"\n[env]");
    sandbox.ok("release r --quick --channel stable --platform linux-cuda113");
    assert_eq!(
        class(&sandbox, "cuda1131", ["min_driver_version", "min_libc_version"]),
        ["46589", ""]
    );
    assert_eq!(sandbox.cell("dist", 0), "dist/apps/Demo/4.04/x86_64-pc-linux-gnu__cuda1131");
    assert!(!sandbox.path("dist/apps/Demobeta").exists());
    assert_eq!(sandbox.json("release r --dry-run")["cells"][1]["plan_class"], "cuda1131_beta");
}

#[test]
fn job_and_templates_follow_the_recipe() {
    let sandbox = ready_folder(LINUX);
    let tables = "[workunit]\ninputs = [\"in&.txt\"]\noutputs = [\"out.bin\"]\n[resources]\nslot_disk = \"2 MB\"\n[env]";
    sandbox.edit(
        "r/recipe.toml",
        "[env]",
        &format!("weight = 50\nfraction_done = \"progress\"\n{tables}"),
    );
    sandbox.ok("release r --quick");
    let version = VersionDir::open(&sandbox.path(&sandbox.cell("dist", 0))).unwrap();
    let file = version.files.iter().find(|file| file.logical_name == "job.xml").unwrap();
    let steps =
        job::parse(&std::fs::read(version.folder.join(&file.physical_name)).unwrap()).unwrap();
    let steps: Vec<_> =
        steps.iter().map(|step| (step.command_line.as_str(), step.weight)).collect();
    assert_eq!(steps, [("--boincpack-install", 0.5), ("--boincpack-task work", 50.0)]);

    assert_has(
        &sandbox.read("dist/templates/Demobeta_in"),
        &["<open_name>in&amp;.txt<", "<copy_file/>", "<rsc_disk_bound>2000000<"],
    );
    assert_has(
        &sandbox.read("dist/templates/Demobeta_out"),
        &["<OUTFILE_0/>", "<open_name>out.bin<"],
    );
}

#[test]
fn a_failed_release_changes_nothing_and_no_release_touches_other_files() {
    let sandbox = ready_folder(BOTH_SYSTEMS);
    sandbox.write("dist/apps/Other/1.00/keep", "");
    sandbox.ok("release r --quick");
    let before = snapshot(&sandbox.path("dist"));
    assert!(before.contains_key("apps/Other/1.00/keep"));
    // This fails only when the second cell is being written.
    sandbox.edit("r/recipe.toml", "[env]", "[wrapper]\nwindows = \"gone.exe\"\n[env]");
    sandbox.fails("release r --quick --version 4.05", &["windows-cuda113", "gone.exe"]);
    assert_eq!(snapshot(&sandbox.path("dist")), before);

    sandbox.write("project/plan_class_spec.xml", "theirs");
    sandbox.fails(
        "release r --quick --out project",
        &["plan_class_spec.xml is not from an earlier release"],
    );
    assert_eq!(sandbox.read("project/plan_class_spec.xml"), "theirs");
}

#[test]
fn the_launchers_are_small_static_and_hold_no_build_path() {
    let home = std::env::var("HOME").unwrap() + "/";
    for name in ["boincpack-launcher", "boincpack-launcher.exe"] {
        let bytes = std::fs::read(LAUNCHERS.join(name)).unwrap();
        assert!(bytes.len() < 3_000_000, "{name} has {} bytes", bytes.len());
        let text = String::from_utf8_lossy(&bytes);
        assert!(
            !text.contains(&home) && !text.contains(crate::support::workspace().to_str().unwrap()),
            "{name}"
        );
    }
    assert!(
        !output_of(Command::new("readelf").arg("-ld").arg(LAUNCHERS.join("boincpack-launcher")))
            .contains("INTERP")
    );
}

#[test]
fn the_first_of_msys2s_folders_is_searched_for_programs() {
    let sandbox = ready_folder(r#"["windows-cpu"]"#);
    std::fs::remove_file(sandbox.path("r/env/tool.exe")).unwrap();
    for kind in ["mingw64", "ucrt64"] {
        sandbox.write(&format!("r/env/Library/{kind}/bin/tool.exe"), "MZ");
    }
    sandbox.ok("release r --quick");
    let job = VersionDir::open(&sandbox.path(&sandbox.cell("dist", 0))).unwrap().index.job;
    assert_eq!(job.tasks[0].run, ["$ENV/Library/ucrt64/bin/tool.exe"]);
    assert_eq!(job.path[1..3], ["$ENV/Library/ucrt64/bin", "$ENV/Library/mingw-w64/bin"]);
}

#[test]
fn a_task_varies_by_platform_and_must_have_a_program_on_each() {
    let sandbox = ready_folder(BOTH_SYSTEMS);
    let varied = "variables = { A = \"all\", B = \"all\" }\nwhen.linux.run = [\"tool\", \"l\"]\n\
                  [task.when.windows]\nrun = [\"tool\", \"w\"]\nweight = 7\nvariables.B = \"w\"";
    sandbox.edit("r/recipe.toml", "run = [\"tool\"]", varied);
    sandbox.ok("release r --quick");
    let task = |cell: usize| {
        let version = VersionDir::open(&sandbox.path(&sandbox.cell("dist", cell))).unwrap();
        let file = version.files.iter().find(|file| file.logical_name == "job.xml").unwrap();
        let steps = job::parse(&std::fs::read(version.folder.join(&file.physical_name)).unwrap());
        let task = &version.index.job.tasks[0];
        let weight = steps.unwrap()[1].weight;
        format!("{} {} {} {weight}", task.run[1], task.variables["A"], task.variables["B"])
    };
    assert_eq!([task(0), task(1)], ["l all all 1", "w all w 7"]);

    sandbox.edit("r/recipe.toml", "when.linux.", "when.linus.");
    sandbox.fails("release r --quick", &["`linus` selects no platform"]);
    sandbox.edit("r/recipe.toml", "when.linus.", "when.cpu.");
    sandbox.fails("release r --quick", &["task `work` on linux-cuda113", "it has no `run`"]);
}

#[test]
fn sticky_inputs_and_a_quorum_reach_the_template_unless_they_contradict_it() {
    let sandbox = ready_folder(LINUX);
    sandbox
        .add_tables("[workunit]\ninputs = [\"own\", \"table\"]\nsticky = [\"table\"]\nquorum = 4");
    sandbox.ok("release r --quick");
    sandbox.ok("lint dist/templates/Demobeta_in");
    let template = sandbox.read("dist/templates/Demobeta_in");
    assert_has(&template, &["<min_quorum>4<", "<target_nresults>4<", "<max_success_results>8<"]);
    let (own, table) = template.split_once("<number>1<").unwrap();
    assert!(!own.contains("<sticky/>") && table.contains("<sticky/>"), "{template}");
    let good = sandbox.read("r/recipe.toml");
    for (from, to, fix) in [
        ("quorum = 4", "quorum = 4000000000", "more results than BOINC can count"),
        ("= 4", "= 4\nreplication = 3", "raise replication"),
        ("= 4", "= 4\nmax_total_results = 3", "raise max_success_results"),
        ("[\"table\"]", "[\"other\"]", "list it under inputs"),
    ] {
        sandbox.write("r/recipe.toml", good.replace(from, to));
        sandbox.fails("release r --quick", &[fix]);
    }
}
