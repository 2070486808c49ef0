//! The trial run, on shell scripts. Each fault is followed by its mended twin.

use boincpack_binaries::sample::{fat_binary, library_of};

use super::emitting::class;
use super::{LINUX, ready_folder};
use crate::support::{NO_TRIAL, Sandbox, assert_has, noise, snapshot};

pub fn job(tables: &str, script: &str) -> Sandbox {
    let sandbox = ready_folder(LINUX).sharing_cache();
    sandbox.edit("r/recipe.toml", NO_TRIAL, tables);
    sandbox.write("r/env/bin/tool", format!("#!/bin/sh\n{script}\n"));
    sandbox
}

#[test]
fn a_crash_a_timeout_or_a_missing_output_fails_the_release() {
    let tables =
        "[workunit]\noutputs = [\"out\"]\n[check]\narguments = [\"crash\"]\ntime_limit = \"1 h\"";
    let script =
        "case $1 in crash) echo last words; exit 3;; hang) sleep 600;; work) echo >out;; esac";
    let sandbox = job(tables, script);
    sandbox.fails("release r --quick", &["error [trial]", "last words"]);
    sandbox.edit("r/recipe.toml", "[\"crash\"]", "[\"idle\"]");
    sandbox.fails("release r --quick", &["error [trial]", "without writing out"]);
    sandbox.edit(
        "r/recipe.toml",
        "[\"idle\"]\ntime_limit = \"1 h\"",
        "[\"hang\"]\ntime_limit = \"1 s\"",
    );
    sandbox.fails("release r --quick", &["had not finished after 1 s"]);
    assert!(!sandbox.path("dist").exists());

    sandbox.edit("r/recipe.toml", "[\"hang\"]\ntime_limit = \"1 s\"", "[\"work\"]");
    assert_has(&sandbox.ok("release r --quick --verbose"), &["checks passed", "For the recipe"]);
    assert!(sandbox.manifest("dist").cells[0].checks.was_tried);
    sandbox.ok("release r --quick --out again");
    assert_eq!(snapshot(&sandbox.path("dist")), snapshot(&sandbox.path("again")));
}

#[test]
fn a_job_that_writes_into_its_install_is_refused_unless_that_is_waived() {
    let script = "cd $BOINCPACK_ENV; mkdir -p var/cache/fontconfig; ln -sf a var/cache/fontconfig/b; echo >>kept; echo >bin/brief; rm bin/brief";
    let sandbox = job("[check.waive]", script);
    sandbox.fails("release r --quick", &["error [install-write]", "$ENV/kept", "$ENV/bin"]);
    assert!(!sandbox.run("check r").1.contains("fontconfig"));
    let waiver = "[check.waive]\n\"install-write:$ENV/kept\" = \"a count of runs\"";
    sandbox.edit("r/env/bin/tool", "; echo >bin/brief; rm bin/brief", "");
    sandbox.edit("r/recipe.toml", "[check.waive]", waiver);
    sandbox.ok("release r --quick");
    assert!(sandbox.manifest("dist").cells[0].checks.was_tried);
}

#[test]
fn a_task_must_reserve_the_cpus_that_it_uses() {
    let script = "for n in 1 2 3 4 5 6; do while [ ! -e stop ]; do :; done & done\nsleep 7; touch stop; wait";
    let sandbox = job("[resources]\ncpus = 0.987", script);
    sandbox.fails("release r --quick", &["error [cpus]", "reserves 0.987", "warning [progress]"]);
    sandbox.edit("r/recipe.toml", "0.987", "6");
    assert_has(&sandbox.ok("release r --quick --verbose"), &["[resources]", "memory = "]);
    assert_eq!(class(&sandbox, "Demobeta_linux_cuda113", ["avg_ncpus"]), ["6"]);
}

#[test]
fn a_misnamed_checkpoint_or_input_is_named() {
    let sandbox = job("[workunit]\ninputs = []", "echo 1 >progress; : >state.npz");
    let keys = "fraction_done = \"progress\"\ncheckpoint = \"state.json\"\nrun =";
    sandbox.edit("r/recipe.toml", "run =", keys);
    let said = ["left no state.json, which is a task's `checkpoint`; it did write state.npz\n"];
    assert_has(&sandbox.ok("check r"), &said);
    sandbox.edit("r/recipe.toml", "state.json", "state.npz");
    assert!(!sandbox.ok("check r").contains("[progress]"));
    sandbox.edit("r/recipe.toml", "inputs = []", "inputs = [\"config.json\"]");
    let (status, output, errors) = sandbox.run("release r --quick");
    assert_eq!(status, 1);
    assert_has(&(output + &errors), &["error [trial]", "add a small r/sample/config.json"]);
    sandbox.ok("check r --input config.json=r/recipe.toml");
}

#[test]
fn work_that_needs_3_gb_is_kept_from_2_gb_cards() {
    let mut sandbox = job("[resources]\ngpu_ram = \"2 GB\"", "");
    // The task waits until it has been counted. Its number is another outside its host.
    sandbox.write(
        "r/env/bin/tool",
        "#!/bin/sh\n: >on-the-card; until [ -e counted ]; do sleep 0.1; done\n",
    );
    let query = "for slot in /proc/[0-9]*/cwd; do [ -e $slot/on-the-card ] || continue\n\
                 read -r name <${slot%cwd}comm; [ \"$name\" = tool ] || continue\n\
                 id=${slot#/proc/}; echo ${id%/cwd}, 2900; : >$slot/counted; break; done 2>/dev/null";
    sandbox.write_script("bin/nvidia-smi", &format!("#!/bin/sh\n{query}\n"));
    let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
    sandbox.variables.push(("PATH", path));
    sandbox
        .fails("release r --quick", &["error [gpu-memory]", "used 3.04 GB", "hosts with 1.93 GB"]);
    sandbox.edit("r/recipe.toml", "2 GB", "4 GiB");
    sandbox.ok("release r --quick");
    assert_eq!(class(&sandbox, "Demobeta_linux_cuda113", ["min_gpu_ram_mb"]), ["3686"]);
}

#[test]
fn each_memory_tier_has_a_trial_and_the_launcher_tells_a_task_its_own() {
    let tiers = "[resources]\ngpu_tiers = { small = \"2 GiB\", large = \"24 GiB\" }";
    let sandbox = job(tiers, "test $BOINCPACK_GPU_TIER = small");
    sandbox.fails("release r --quick", &["checks failed on linux-cuda113/large;"]);
    sandbox.write("r/env/bin/tool", "#!/bin/sh\necho tier $BOINCPACK_GPU_TIER\n");
    sandbox.ok("release r --quick");
    assert_eq!(sandbox.manifest("dist").cells.len(), 1);
    assert_eq!(class(&sandbox, "Demobeta_linux_cuda113_small", ["min_gpu_ram_mb"]), ["1843"]);
    if boincpack_trial::scheduling::own_card().is_some() {
        skip!("the client would report this machine's card");
    }
    assert_has(&sandbox.ok("try dist --platform linux-cuda113/small"), &["tier small"]);
    assert_has(&sandbox.ok("try dist"), &["tier large"]);
}

#[test]
fn the_largest_files_that_a_job_never_opened_come_as_lines_that_exclude_them() {
    let sandbox = job("", "cat \"$BOINCPACK_ENV/share/read\" >/dev/null");
    for (seed, name) in [(1, "read"), (2, "idle [1] \"b\""), (3, "source.py"), (4, "table.avx2")] {
        sandbox.write(&format!("r/env/share/{name}"), noise(seed, 2_000_000));
    }
    sandbox.write("r/env/lib/libpicked.so", [b"\x7fELF".to_vec(), noise(5, 1_500_000)].concat());
    let report = sandbox.ok("release r --quick --verbose");
    if report.contains("does not show which files") {
        skip!("this disk keeps no access times");
    }
    let has_card = boincpack_trial::scheduling::own_card().is_some();
    assert_eq!(report.contains("This run had no GPU"), !has_card);
    let start = report.find("exclude = [").unwrap();
    let lines = &report[start..][..report[start..].find("\n  ]").unwrap() + 4];
    assert_eq!(lines.lines().count(), 3, "{lines}");
    sandbox.edit("r/recipe.toml", "[env]", &format!("[env]\n{lines}"));
    assert!(!sandbox.ok("release r --quick --verbose").contains("exclude = ["));
    assert_eq!(sandbox.manifest("dist").cells[0].largest_files[0].path, "share/read");
}

#[test]
fn a_builder_with_a_card_tries_that_cards_group_on_it() {
    let mut sandbox = job("[pack]\nsplit_gpu_code = true", "test $CUDA_VISIBLE_DEVICES = 0");
    let code = fat_binary(&["sm_35", "sm_75", "sm_86", "compute_86"], 5000);
    sandbox.write("r/env/gpu.dat", library_of(&code));
    sandbox.write_script("bin/nvidia-smi", "#!/bin/sh\necho 8.6\n");
    let path = format!("{}:{}", sandbox.path("bin").display(), std::env::var("PATH").unwrap());
    sandbox.variables.push(("PATH", path));
    assert_has(
        &sandbox.ok("release r --quick --verbose"),
        &["sm86: checks passed", "this machine's 8.6 card"],
    );
}

#[test]
fn a_failed_trial_names_what_was_written_and_keeps_its_slot_until_a_good_release() {
    let mut sandbox = job(
        "[workunit]\ninputs = [\"in\"]\noutputs = [\"out\"]",
        "mkdir results; echo 7 >results/out; touch ~/lost",
    );
    sandbox.write("r/sample/in", "");
    sandbox.variables.push(("BOINCPACK_CACHE", "cache".to_owned()));
    let (_, report, _) = sandbox.run("release r --quick");
    assert_has(&report, &["It wrote $HOME/lost, results/out. "]);
    let slot =
        report.lines().find_map(|line| line.strip_prefix("  The job's slot is kept in ")).unwrap();
    assert_eq!(sandbox.read(&format!("{slot}/results/out")), "7\n");
    sandbox.edit("r/env/bin/tool", ">results/out", ">out");
    sandbox.ok("release r --quick");
    assert!(!sandbox.path(slot).exists());
}

#[test]
fn a_short_tasks_memory_is_its_true_peak() {
    let sandbox = job("", "dd if=/dev/zero of=/dev/null bs=60000000 count=1");
    let report = sandbox.json("check r");
    let peak = report["trials"]["linux-cuda113"]["tasks"][0]["peak_memory"].as_u64().unwrap();
    assert!((60_000_000..90_000_000).contains(&peak), "{report}");
}

#[test]
fn compilers_that_the_job_never_uses_are_pointed_out() {
    let sandbox = job("", "true");
    sandbox.write("r/env/libexec/gcc/cc1", noise(1, 25_000_000));
    sandbox.edit("r/recipe.toml", "linux-cuda113", "linux-cpu");
    let report = sandbox.ok("check r");
    if report.contains("does not show which files") {
        skip!("this disk keeps no access times");
    }
    assert_has(
        &report,
        &["[unused-compilers]", "25.0 MB", "add \"{lib,libexec}/gcc\" to [env] exclude"],
    );
    sandbox.edit("r/env/bin/tool", "true", "cat $BOINCPACK_ENV/libexec/gcc/cc1 >/dev/null");
    assert!(!sandbox.ok("check r").contains("unused-compilers"));
}
