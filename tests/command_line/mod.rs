//! Snapshots of what each command prints. `INSTA_UPDATE=always` records them anew.

use std::collections::BTreeSet;
use std::fmt::Write;

use boincpack_binaries::sample::{SampleDll, fat_binary, library_of};

use crate::builder::ready_folder;
use crate::project::start_database_for;
use crate::support::{BOTH_SYSTEMS, NO_TRIAL, Sandbox, assert_has, flip_a_byte};

const COMMANDS: &str = "init release lock check lint keygen sign verify hosts matrix merge publish promote \
    rollback retire status try shell unpack patch diff bench launchers clean schema completions";

/// What differs from run to run, and what stands for it.
const UNSTEADY: [(&str, &str); 3] = [
    (r"(?m)^  .*: [0-9.]+ [kMG]?B of [0-9.]+ [kMG]?B\n", ""),
    (r"(?m)^  [0-9.]+%\n", ""),
    (r"boincpack-try-\w+", "boincpack-try-[NAME]"),
];

/// Commands that run in one folder, and all that they print.
struct Transcript {
    sandbox: Sandbox,
    text: String,
}

impl Transcript {
    fn of_two_platforms() -> Self {
        Self::of_platforms(BOTH_SYSTEMS)
    }

    /// With made-up launchers, so that no size or hash follows the compiler.
    fn of_platforms(platforms: &str) -> Self {
        let mut sandbox = ready_folder(platforms);
        sandbox.write("launchers/boincpack-launcher", "\x7fELF");
        sandbox.write("launchers/boincpack-launcher.exe", "MZ");
        sandbox.variables.push(("BOINCPACK_LAUNCHERS", "launchers".to_owned()));
        sandbox.add_tables("[workunit]\noutputs = [\"out\"]");
        Self { sandbox, text: String::new() }
    }

    fn run(&mut self, lines: &[&str]) {
        for line in lines {
            let (status, output, errors) = self.sandbox.run(line);
            let _ = writeln!(self.text, "$ boincpack {line}\n{errors}{output}[exit {status}]\n");
        }
    }

    fn assert_is(self, name: &str, more_filters: &[(&str, &str)]) {
        let text = self.text.replace(self.sandbox.root.to_str().unwrap(), "[FOLDER]");
        let filters = [&UNSTEADY[..], more_filters].concat();
        insta::with_settings!(
            { filters => filters, prepend_module_to_snapshot => false, omit_expression => true },
            { insta::assert_snapshot!(name, text) }
        );
    }
}

#[test]
fn help() {
    let mut transcript = Transcript { sandbox: Sandbox::new(), text: String::new() };
    transcript.run(&["--help", "--version", "relese", "release --channel nightly"]);
    for command in COMMANDS.split(' ') {
        transcript.run(&[&format!("{command} --help")]);
    }
    transcript.assert_is("help", &[]);
}

#[test]
fn building() {
    let mut transcript = Transcript::of_two_platforms();
    transcript.run(&[
        "init new --platform linux-cpu",
        "init new",
        "release r --locked",
        "release r --dry-run",
        "release r --dry-run --json --platform linux-cuda113",
        "lock r",
        "matrix r",
        "check r",
        "release r --quick",
        "release r --quick --verbose --platform linux-cuda113 --out one",
        "release r --quick --version auto --previous dist --dry-run",
        "release r --quick --no-checks --unsigned --platform windows-cuda113 --out part --json",
        "verify dist",
        "check dist --json",
        "unpack dist/apps/Demobeta/4.04/x86_64-pc-linux-gnu__Demobeta_linux_cuda113 --to e",
    ]);
    transcript.sandbox.write("r/env/data", "more");
    transcript.run(&[
        "release r --quick --version auto --previous dist --out next",
        "diff dist next",
        "clean",
    ]);
    transcript.assert_is("building", &[(r"Freed .*;", "Freed [SIZE];"), (r"(?m)^stage=.*\n", "")]);
}

#[test]
fn hosts() {
    let platforms =
        r#"["linux-cuda102", "linux-cuda113", "linux-cuda12", "windows-cuda102", "windows-cpu"]"#;
    let mut transcript = Transcript::of_platforms(platforms);
    transcript
        .sandbox
        .add_tables("[resources]\ncpus = 2\ngpu_tiers = { small = \"4 GiB\", large = \"8 GiB\" }");
    transcript.sandbox.ok("release r --quick --unsigned");
    transcript.run(&["hosts", "hosts r"]);
    transcript.text += &transcript.sandbox.read("dist/announcement.txt");
    transcript.assert_is("hosts", &[]);
}

#[test]
fn gpu_code() {
    let mut transcript = Transcript::of_two_platforms();
    let cards = ["sm_35", "sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "compute_80"];
    let mut unknown = fat_binary(&["sm_60"], 16);
    unknown[16] = 9;
    let containers = [fat_binary(&cards, 5000), unknown].concat();
    transcript.sandbox.write("r/env/Lib/site-packages/gpu.dll", library_of(&containers));
    for path in ["r/env/cudnn64_8.dll", "loose/cudnn64_8.dll"] {
        transcript.sandbox.write(path, SampleDll::AS_NVIDIA_SHIPS.bytes());
    }
    transcript.sandbox.write("loose/cut.dll", &SampleDll::AS_NVIDIA_SHIPS.bytes()[..1100]);
    transcript.run(&[
        "check r --platform windows-cuda113",
        "release r --quick --unsigned --platform windows-cuda113",
        "release r --quick --unsigned --platform windows-cuda113 --split-gpu-code",
        "patch loose",
        "patch loose/cudnn64_8.dll",
    ]);
    transcript.sandbox.add_tables("[pack]\npatch_dlls = \"host\"\nsplit_gpu_code = true");
    transcript.run(&["release r --quick --no-checks --platform windows-cuda113", "verify dist"]);
    for cell in transcript.sandbox.manifest("dist").cells {
        let names = Vec::from_iter(cell.files.keys().map(String::as_str)).join(" ");
        let _ = writeln!(transcript.text, "{}: {names}", cell.name());
    }
    transcript.assert_is("gpu_code", &[]);
}

#[test]
fn publishing() {
    needs!(boincpack_trial::is_installed("mariadb"), "MariaDB");
    let mut transcript = Transcript::of_two_platforms();
    transcript.run(&["keygen p/keys", "keygen p/keys"]);
    let _database = start_database_for(&transcript.sandbox, "Demo");
    // Parts merge only if they come from one lock.
    transcript.sandbox.ok("lock r");
    transcript.run(&[
        "release r --quick --unsigned --platform linux-cuda113 --out a",
        "release r --quick --unsigned --platform windows-cuda113 --out b",
        "merge a a",
        "merge a b",
        "verify dist",
        "publish dist --project p",
        "sign dist",
        "sign dist --key p/keys/code_sign_private",
        "publish dist --project p --dry-run",
        "publish dist --project p",
        "promote dist --out stable --dry-run",
        "promote --app Demo --project p --version auto --out stable",
        "promote --app Demo --project p --version auto --out stable --allow untested",
        "promote stable --out again",
    ]);
    transcript.sandbox.write("r/env/data", "more");
    transcript.run(&[
        "release r --quick --key p/keys/code_sign_private --version auto --project p",
        "publish dist --project p",
        "status --project p",
        "retire --project p",
        "rollback --app Demobeta --to 4.04 --project p",
        "rollback --app Demobeta --to 9.99 --project p",
        "status --project nowhere",
    ]);
    assert_has(&transcript.text, &["Published Demobeta 4.04", "Published Demobeta 4.06"]);
    transcript.assert_is("publishing", &[(r"(?m)^  because: .*cd.*nowhere.*$", "  because: [CD]")]);
}

#[test]
fn failures() {
    let mut transcript = Transcript::of_two_platforms();
    transcript.sandbox.write("app_config.xml", "<app_config><app><nam>A</nam></app></app_config>");
    transcript.run(&["lint app_config.xml", "release nothing", "release r --platform linux-cpu"]);
    transcript.run(&["verify r", "unpack r --to e", "release r --out r/env/dist"]);
    let recipe = transcript.sandbox.read("r/recipe.toml");
    for (from, to) in [
        ("[\"tool\"]", "[\"other\"]"),
        ("[\"tool\"]", "[\"tool\", \"$APP/absent\"]"),
        ("linux-cuda113", "linux-cuda999"),
        ("trial = ", "trail = "),
    ] {
        transcript.sandbox.write("r/recipe.toml", recipe.replace(from, to));
        transcript.run(&["release r --quick --unsigned", "check r --json"]);
    }
    transcript.sandbox.write("r/recipe.toml", &recipe);
    transcript.sandbox.ok("release r --quick");
    flip_a_byte(&transcript.sandbox.largest_pack("dist", 0));
    transcript.run(&["verify dist"]);
    transcript.sandbox.edit("dist/release.json", "\"format\": 3", "\"format\": 99");
    transcript.sandbox.edit("r/recipe.lock", "format = 1", "format = 99");
    transcript.run(&["verify dist", "lock r"]);
    transcript.assert_is("failures", &[]);
}

#[test]
fn diagnostics() {
    let mut transcript = Transcript::of_two_platforms();
    let recipe = transcript.sandbox.read("r/recipe.toml");
    for (from, to) in [
        ("run = ", "rnu = "),
        ("\"4.04\"", "4.04"),
        ("\"env\"", "\"my\\env\\x\""),
        ("run = ", "command = "),
        ("run = ", "run =\u{a0}"),
        ("\"work\"", "\u{201c}work\u{201d}"),
        ("[app]", "```toml\n[app]"),
        ("\"work\"", "\"it\u{2019}s\" x"),
        ("run = ", "run\u{a0}= "),
        ("run = ", "\u{a0}run = "),
    ] {
        transcript.sandbox.write("r/recipe.toml", recipe.replace(from, to));
        transcript.run(&["lock r"]);
    }
    transcript.assert_is("diagnostics", &[]);
}

#[test]
fn trials() {
    needs!(boincpack_trial::is_installed("boinc"), "the BOINC client");
    needs_namespaces!();
    let sandbox = ready_folder(r#"["linux-cpu"]"#);
    sandbox.edit("r/recipe.toml", NO_TRIAL, "[workunit]\noutputs = [\"out\"]");
    let mut transcript = Transcript { sandbox, text: String::new() };
    transcript.run(&["release r --quick"]);
    transcript.sandbox.write("r/env/bin/tool", "#!/bin/sh\necho hello >out\n");
    transcript.run(&["release r --quick", "check dist", "try dist --keep kept"]);
    let measures = [
        // The bare host's parts come once, with as many lines as the network is slow.
        (r"(?m)^(Downloading|Unpacking) .*\n", ""),
        (r"[0-9]+(\.[0-9]+)? (s|[kMG]?B)\b", "[MEASURE]"),
        // On a busy machine, even this task may last long enough to be interrupted.
        (r"(?m)^  (No task was restarted|Killed midway).*$", "  [RESTART]"),
        (r"(?m)^  work .*$", "  work [MEASURES]"),
        (r"(?m)host: system=.*$", "host: system=[SYSTEM]"),
        (r"env-[0-9a-f]{12}|app-[0-9a-f]{12}", "[INSTALL]"),
        (r"\S*/scratch/\S+", "[SCRATCH]"),
        (r"127\.0\.0\.1_[0-9]+", "[PROJECT]"),
        (r" {2,}", "  "),
    ];
    transcript.assert_is("trials", &measures);
}

#[test]
fn verbose_names_each_stage_with_its_cache_hits_and_gives_the_details() {
    let sandbox = Transcript::of_two_platforms().sandbox;
    let line = "release r --quick --platform linux-cuda113";
    let (_, details, first) = sandbox.run(&format!("{line} --verbose"));
    let stages = first.lines().filter_map(|line| line.strip_prefix("stage=")?.split(' ').next());
    assert_eq!(
        Vec::from_iter(stages).join(" "),
        "lock assemble job analyse check transform pack emit trial sign commit"
    );
    let (_, _, second) = sandbox.run(&format!("{line} --verbose"));
    for (errors, counts) in
        [(first, "cache_hits=0 cache_misses=2"), (second, "cache_hits=2 cache_misses=0")]
    {
        let pack = errors.lines().find(|line| line.starts_with("stage=pack")).unwrap();
        assert_has(pack, &["platform=linux-cuda113", "seconds=", counts]);
    }
    let (_, summary, quiet) = sandbox.run(line);
    assert_has(&details, &["largest packages", "bin/create_work", "waived [trial]"]);
    assert!(!summary.contains("create_work") && !quiet.contains("stage="));
}

#[test]
fn a_release_of_four_cells_ends_on_one_screen_and_repeats_no_line() {
    let platforms = r#"["linux-cuda102", "linux-cuda113", "windows-cuda102", "windows-cuda113"]"#;
    let sandbox = Transcript::of_platforms(platforms).sandbox;
    let (_, summary, progress) = sandbox.run("release r --quick");
    assert!(summary.lines().count() <= 24, "{summary}");
    assert_has(&summary, &["warning [estimate]", "windows-cuda102", "Next: boincpack try dist"]);
    let lines =
        Vec::from_iter(progress.lines().chain(summary.lines()).filter(|line| !line.is_empty()));
    assert_eq!(lines.len(), BTreeSet::from_iter(&lines).len(), "{progress}{summary}");
}

#[test]
fn check_packs_only_for_a_trial() {
    let sandbox = Transcript::of_two_platforms().sandbox;
    let has_packed = || sandbox.path("cache/v1/packs").exists();
    assert_has(&sandbox.ok("check r"), &["windows-cuda113: checks passed", "warning [gpu-code]"]);
    assert!(!has_packed());
    sandbox.edit("r/recipe.toml", NO_TRIAL, "");
    sandbox.run("check r --platform linux-cuda113");
    assert!(has_packed());
}
