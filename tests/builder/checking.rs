//! The checks that run nothing. Each fault is followed by its mended twin.

use std::process::Command;

use boincpack_binaries::sample::{fat_binary, library_of, library_with_data};

use super::emitting::class;
use super::{LINUX, WINDOWS, ready_folder, with_packages};
use crate::support::channel::Package;
use crate::support::{BOTH_SYSTEMS, Sandbox, assert_has, output_of, snapshot};

#[test]
fn a_library_must_be_where_the_loader_looks_and_its_glibc_goes_in_the_class() {
    let sandbox = ready_folder(LINUX);
    sandbox.write("r/env/lib/deep/.keep", "");
    sandbox.write("a.c", "#include <unistd.h>\nint a(void) { return gettid() < 0; }");
    sandbox.write("main.c", "int a(void); int main(void) { return a(); }");
    let cc =
        |line: &str| output_of(Command::new("cc").args(line.split(' ')).current_dir(&sandbox.root));
    cc("-D_GNU_SOURCE -shared -fPIC a.c -o r/env/lib/deep/liba.so");
    cc("main.c -Lr/env/lib/deep -la -o r/env/bin/tool");
    sandbox.fails(
        "release r --quick",
        &["[missing-library] $ENV/bin/tool", "liba.so", "it is in $ENV/lib/deep"],
    );
    assert!(!sandbox.path("dist").exists());
    assert_eq!(sandbox.json("release r --quick --no-checks")["checked"], false);

    cc("main.c -Lr/env/lib/deep -la -Wl,-rpath,$ORIGIN/../lib/deep -o r/env/bin/tool");
    assert_eq!(sandbox.json("release r --quick")["checked"], true);
    let [glibc] = class(&sandbox, "Demobeta_linux_cuda113", ["min_libc_version"]);
    assert!(
        glibc.parse::<u32>().unwrap() >= 230,
        "gettid came with 2.30, and the class has {glibc}"
    );
}

#[test]
fn a_class_admits_only_cards_that_the_main_library_serves() {
    let sandbox = ready_folder(WINDOWS);
    sandbox.write("r/env/tool.exe", library_of(&fat_binary(&["sm_60", "sm_75", "sm_80"], 8)));
    sandbox.fails(
        "check r",
        &["[gpu-code] $ENV/tool.exe", "3.5, 3.7, 5.0, 5.2, 7.0, 9.0", "GPU code (* main)"],
    );
    sandbox.add_tables("[resources]\nmin_compute_capability = \"6.0\"");
    sandbox.write("r/env/tool.exe", library_of(&fat_binary(&["sm_60", "sm_75", "compute_60"], 8)));
    let table = sandbox.ok("check r");
    let row: Vec<&str> = table
        .lines()
        .find(|line| line.contains("tool.exe *"))
        .unwrap()
        .split_whitespace()
        .collect();
    assert_eq!(row[4..9], ["code", "code", "PTX", "code", "PTX"]);
    assert_has(&table, &["warning [gpu-memory]"]);
}

#[test]
fn code_among_a_librarys_data_counts_and_so_does_a_narrowing_flag() {
    let sandbox = ready_folder(r#"["windows-cuda12"]"#);
    let stub = fat_binary(&["sm_52"], 8);
    let kernels = fat_binary(&["compute_50"], 8);
    sandbox.write("r/env/tool.exe", library_with_data(&stub, &kernels));
    assert!(!sandbox.ok("check r").contains("[gpu-code]"));

    sandbox.add_tables("[resources]\nmin_compute_capability = \"9.0\"");
    sandbox.write("r/env/tool.exe", library_of(&fat_binary(&["sm_100a", "compute_90a"], 8)));
    sandbox.fails("check r", &["error [gpu-code]", "capability 10.3, 12.0"]);
}

#[test]
fn a_cpu_only_pytorch_gets_a_warning_beside_other_gpu_code_and_is_refused_alone() {
    let sandbox = ready_folder(LINUX);
    sandbox.write("r/env/lib/other.dat", library_of(&fat_binary(&["compute_35"], 8)));
    for (line, warns) in [
        ("cuda: Optional[str] = None", true),
        ("cuda = None\r", true),
        ("cuda: Optional[str] = '11.3'\nhip: Optional[str] = None", false),
    ] {
        sandbox
            .write("r/env/lib/site-packages/torch/version.py", format!("debug = False\n{line}\n"));
        assert_eq!(sandbox.ok("check r").contains("CPU-only build of PyTorch"), warns, "{line}");
    }
    std::fs::remove_file(sandbox.path("r/env/lib/other.dat")).unwrap();
    sandbox.write("r/env/lib/site-packages/torch/version.py", "cuda = None\n");
    sandbox.fails("check r", &["error [gpu-code]", "CPU-only build of PyTorch"]);
}

#[test]
fn a_gpu_cell_without_gpu_code_gets_a_warning() {
    let warns = |sandbox: &Sandbox| sandbox.ok("check r").contains("warning [gpu-code]");
    assert!(!warns(&ready_folder(r#"["linux-cpu"]"#)));
    let sandbox = ready_folder(LINUX);
    assert!(warns(&sandbox));
    sandbox.write("r/env/kernels.ptx", ".version 7.0");
    assert!(!warns(&sandbox));
}

#[test]
fn a_runtime_newer_than_the_classs_driver_is_refused() {
    let runtime = |version: &str| {
        Package::new("linux-64", "cudatoolkit", version)
            .file(&format!("lib/libcudart.so.{version}"), "")
    };
    let sandbox =
        with_packages(LINUX, "\"cudatoolkit=12.1\"", vec![runtime("12.1.55"), runtime("11.3.109")]);
    sandbox.fails("check r", &["[cuda-runtime]", "driver for CUDA 12.1", "drivers for 11.3"]);
    sandbox.edit("r/recipe.toml", "12.1", "11.3");
    sandbox.ok("check r");
}

#[test]
fn what_hosts_cannot_honour_is_reported() {
    let package = Package::new("linux-64", "odd", "1")
        .file("bin/.odd-post-link.sh", "ln -s a b\n")
        .file("etc/conda/activate.d/odd.sh", "export ODD=$(uname)\n")
        .link("lib/gone.so", "nothing.so");
    let sandbox = with_packages(LINUX, "\"odd\"", vec![package]);
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = [\"settings\"]");
    sandbox.write("r/settings", format!("\ndata = {}\n", sandbox.path("r/data").display()));
    sandbox.fails("check r", &["error [builder-path] $APP/settings, line 2"]);
    sandbox.write("r/settings", "data = data\n");
    assert_has(
        &sandbox.ok("check r"),
        &["[post-link-script]", "[activation-script]", "[dangling-link]"],
    );
}

#[test]
fn an_estimate_of_198_days_is_refused_and_settings_reach_the_template() {
    let sandbox = ready_folder(LINUX);
    sandbox.add_tables("[workunit]\nfpops_estimate = 1.711e19\ndeadline = \"5 days\"\ncredit = 500\n[resources]\nmemory = \"2 GB\"");
    sandbox.fails("release r --quick", &["[estimate]", "198.0 days"]);
    sandbox.edit("r/recipe.toml", "1.711e19", "1e17");
    assert_has(&sandbox.ok("release r --quick"), &["warning [estimate]", "50 GFLOPS", "23.4 days"]);
    sandbox.edit("r/recipe.toml", "fpops_estimate = 1e17", "# none");
    assert_has(&sandbox.ok("release r --quick"), &["warning [estimate]", "neither", "73 s"]);
    let five_days_at_a_petaflop = format!("<rsc_fpops_bound>{}<", 432_000.0 * 1e15);
    assert_has(&sandbox.read("dist/templates/Demobeta_in"), &[&five_days_at_a_petaflop]);
    sandbox.edit("r/recipe.toml", "# none", "fpops_estimate = 1e15");
    assert!(!sandbox.ok("release r --quick").contains("[estimate]"));
    assert_has(
        &sandbox.ok("release r --quick --verbose"),
        &[
            "fraction_done_exact=1",
            "bin/create_work --appname Demobeta --wu_template templates/Demobeta_in",
            "--credit 500",
        ],
    );
    assert_has(
        &sandbox.read("dist/templates/Demobeta_in"),
        &[
            "<rsc_fpops_est>1000000000000000<",
            "<rsc_fpops_bound>50000000000000000<",
            "<rsc_memory_bound>2000000000<",
            "<delay_bound>432000<",
            "<max_error_results>1<",
        ],
    );
}

#[test]
fn a_waiver_needs_a_known_name_and_a_reason_and_is_recorded() {
    let sandbox = ready_folder(r#"["linux-cpu"]"#);
    sandbox.add_tables("[workunit]\nfpops_estimate = 1e20");
    sandbox.edit("r/recipe.toml", "[check.waive]", "[check.waive]\nestimat = \"\"");
    sandbox.fails("release r --quick", &["`estimat`", "`estimate`"]);
    sandbox.edit("r/recipe.toml", "estimat =", "estimate =");
    sandbox.fails("release r --quick", &["no reason"]);
    sandbox.edit("r/recipe.toml", "\"\"", "\"only fast cards\"");
    let release = sandbox.json("release r --quick");
    assert_eq!(release["waivers"]["estimate"], "only fast cards");
    assert_eq!(release["cells"][0]["checks"]["findings"][0]["severity"], "waived");
}

#[test]
fn boincs_limits_are_checked_before_packing() {
    let sandbox = ready_folder(LINUX);
    let inputs: Vec<String> = (0..100).map(|number| format!("input{number}")).collect();
    sandbox.add_tables(&format!("[workunit]\ninputs = {inputs:?}"));
    sandbox.edit("r/recipe.toml", "Demo", "An_app_whose_name_goes_on_and_on_and_onx");
    let (_, findings, progress) = sandbox.run("release r --quick");
    assert_has(&findings, &["error [boinc-limit]", "100 inputs", "shorten [app] name"]);
    assert!(!progress.contains("Packing"), "{progress}");
}

#[test]
fn all_our_xml_passes_lint_and_a_volunteers_slip_does_not() {
    let sandbox = ready_folder(BOTH_SYSTEMS);
    sandbox.add_tables("[workunit]\ninputs = [\"a\"]\noutputs = [\"b\"]\nfpops_estimate = 1e15\n[resources]\ncpus = 3");
    sandbox.ok("release r --quick");
    let paths = snapshot(&sandbox.path("dist")).into_keys();
    let files = paths.filter(|path| path.ends_with(".xml") || path.starts_with("templates/"));
    let files: Vec<String> = files.map(|path| format!("dist/{path}")).collect();
    assert_eq!(files.len(), 8);
    assert_eq!(
        sandbox.json(&format!("lint {}", files.join(" ")))["findings"],
        serde_json::json!([])
    );
    assert_has(&sandbox.read("dist/app_config.xml"), &["<gpu_usage>0.5<", "<cpu_usage>3<"]);
    sandbox.edit("dist/app_config.xml", "exact/>", "exact>");
    sandbox.fails(
        "lint dist/app_config.xml",
        &["app_config.xml, line 4", "write <fraction_done_exact/>"],
    );
}

#[test]
fn a_tasks_paths_may_stand_in_lists_and_shell_lines() {
    let sandbox = ready_folder(LINUX);
    sandbox.write("r/app/go.sh", "");
    sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = [\"app\"]");
    sandbox.edit(
        "r/recipe.toml",
        "\"tool\"",
        "\"tool\", \"$APP/./app/go.sh --fast\", \"--path=$APP/app:$APP/\"",
    );
    sandbox.ok("check r");
    sandbox.edit("r/recipe.toml", "go.sh", "gone.sh");
    sandbox.fails("check r", &["[task-path]", "gone.sh"]);
}
