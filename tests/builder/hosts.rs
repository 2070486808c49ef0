//! Dividing the hosts among a release's classes, and showing who gets what.

use super::emitting::class;
use super::ready_folder;
use crate::support::{Sandbox, assert_has, snapshot, workspace};

const THREE_TOOLKITS: [&str; 3] = ["linux-cuda102", "linux-cuda113", "linux-cuda12"];

fn class_names(sandbox: &Sandbox) -> Vec<String> {
    sandbox.manifest("dist").cells.into_iter().map(|cell| cell.plan_class).collect()
}

fn finding_names(sandbox: &Sandbox, release: &str) -> Vec<String> {
    let findings = sandbox.json(&format!("hosts {release}"))["findings"].clone();
    findings
        .as_array()
        .unwrap()
        .iter()
        .map(|one| one["name"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn an_older_toolkit_keeps_only_the_hosts_that_no_newer_one_serves() {
    let sandbox = ready_folder(&format!("{THREE_TOOLKITS:?}"));
    sandbox.ok("release r --quick --unsigned");
    let names = ["102", "113", "113_cards35", "113_oldlibc", "12"];
    assert_eq!(class_names(&sandbox), names.map(|name| format!("Demobeta_linux_cuda{name}")));
    let tags = ["min_cuda_version", "max_cuda_version", "min_nvidia_compcap", "max_nvidia_compcap"];
    let bounds = |name: &str| class(&sandbox, &format!("Demobeta_linux_cuda{name}"), tags);
    assert_eq!(bounds("113"), ["11030", "12079", "305", ""]);
    assert_eq!(bounds("113_cards35"), ["12080", "", "305", "409"]);
    assert_eq!(bounds("113_oldlibc"), ["12080", "", "500", ""]);
    assert!(finding_names(&sandbox, "dist").is_empty());
    sandbox.ok("lint dist/plan_class_spec.xml");
    assert_has(
        &sandbox.read("dist/report.html"),
        &["<td>2.17 to 2.27</td><td>5.0 and up</td><td>Demobeta_linux_cuda113_oldlibc</td>"],
    );
    assert_has(&sandbox.read("dist/announcement.txt"), &["Driver: 570.26 or newer"]);

    for platform in THREE_TOOLKITS {
        sandbox.ok(&format!("release r --quick --unsigned --platform {platform} --out {platform}"));
    }
    assert_eq!(finding_names(&sandbox, "linux-cuda102"), ["class-hole"]);
    sandbox.ok("merge linux-cuda12 linux-cuda102 --out two");
    sandbox.ok("merge linux-cuda113 two --out merged");
    assert_eq!(snapshot(&sandbox.path("merged")), snapshot(&sandbox.path("dist")));

    sandbox.ok("promote dist --out stable");
    sandbox.ok("release r --quick --unsigned --channel stable");
    assert_eq!(snapshot(&sandbox.path("stable")), snapshot(&sandbox.path("dist")));
    sandbox.ok("keygen");
    sandbox.ok("sign dist --key keys/code_sign_private");
    sandbox.ok("verify dist");
    let tried = |flags: &str| sandbox.ok(&format!("try dist {flags}"));
    assert_has(&tried("--card 3.5"), &["linux-cuda113 succeeded"]);
    assert_has(&tried("--platform linux-cuda102"), &["linux-cuda102 succeeded"]);
}

#[test]
fn a_rank_decides_and_what_bounds_cannot_divide_is_reported() {
    let sandbox = ready_folder(r#"["linux-cuda113", "linux-cuda12", "linux-cpu"]"#);
    let file = "r/platforms/linux-cuda12.toml";
    sandbox.write(file, std::fs::read(workspace().join("platforms/linux-cuda12.toml")).unwrap());
    sandbox.edit(file, "rank = 1.7", "rank = 1.1");
    assert_has(
        &sandbox.ok("release r --quick --verbose"),
        &["[class-unused]", "no host gets linux-cuda12", "[second-download]"],
    );
    assert_eq!(class(&sandbox, "Demobeta_linux_cuda113", ["max_cuda_version"]), [""]);
    assert_has(&sandbox.read("dist/announcement.txt"), &["turn off \"Use CPU\""]);

    sandbox.edit(file, "rank = 1.1", "rank = 2");
    sandbox.edit(file, "570.26", "575.51");
    assert_has(&sandbox.ok("release r --quick"), &["[class-overlap]", "driver 575.51"]);
    assert_eq!(
        class(&sandbox, "Demobeta_linux_cuda113_olddriver", ["max_driver_version"]),
        ["57550"]
    );
    assert_eq!(class(&sandbox, "Demobeta_linux_cuda12", ["min_driver_version"]), ["57551"]);
}

#[test]
fn systems_share_a_class_only_while_it_is_divided_alike_on_both() {
    let sandbox =
        ready_folder(r#"["linux-cuda102", "linux-cuda113", "windows-cuda102", "windows-cuda113"]"#);
    sandbox.add_tables("[plan_classes]\ncuda113 = \"cuda1131\"");
    sandbox.ok("release r --quick --channel stable");
    assert_eq!(
        class_names(&sandbox),
        ["Demo_linux_cuda102", "cuda1131", "Demo_windows_cuda102", "cuda1131"]
    );
    let [version, regex] = class(&sandbox, "cuda1131", ["min_os_version", "os_regex"]);
    assert!(version.is_empty() && !regex.is_empty());

    sandbox.edit("r/recipe.toml", "platforms = [", "platforms = [\"windows-cuda12\", ");
    sandbox.ok("release r --quick --channel stable");
    let bound = |name| class(&sandbox, name, ["max_cuda_version"]);
    assert_eq!([bound("cuda1131"), bound("cuda1131_windows")], [[""], ["12079"]]);
}

#[test]
fn no_apps_name_makes_its_cpu_class_read_as_a_gpus() {
    let sandbox = ready_folder(r#"["linux-cpu", "linux-cuda12"]"#);
    sandbox.edit("r/recipe.toml", "Demo", "namd");
    sandbox.ok("release r --quick --channel stable");
    assert_eq!(class_names(&sandbox), ["na_md_linux_cpu", "namd_linux_cuda12"]);
    sandbox.add_tables("[plan_classes]\nlinux-cpu = \"amd64\"");
    sandbox.fails("release r --quick", &["would misread `amd`"]);
}
