//! Jobs as projects have them: a script for each system, files as streams, archives, and BOINC's API.

use std::io::Read;

use super::*;
use crate::support::assert_has;

on_both_systems!(
    a_script_reads_and_writes_files_and_its_folder_becomes_one_archive,
    an_archive_with_nothing_in_it_fails_the_job_and_an_optional_output_does_not,
    a_program_that_talks_to_the_client_decides_how_the_job_ends
);

const SCRIPTED: &str = r#"
[app]
name = "Demo"
version = "1.00"
platforms = ["linux-cuda113", "windows-cuda113"]

[env]
from = "env"

[[task]]
name = "prepare"
run = ["shell", "-c", "echo first"]
stdout = "logs/said"
when.windows.skip = true

[[task]]
name = "work"
when.linux.run = ["shell", "run.sh"]
when.windows.run = ["cmd", "/c", "run.bat"]
stdin = "question"
stdout = "logs/said"

[workunit]
inputs = ["run.sh", "run.bat", "question"]
outputs = ["all.zip", "rare", "rare.zip"]
optional = ["rare", "rare.zip"]
archives = { "all.zip" = ["out", "*.csv"], "rare.zip" = ["rare*"] }
"#;

fn release_of(name: &str, recipe: &str) -> PathBuf {
    let sandbox = Sandbox::lasting(name);
    sandbox.write("r/recipe.toml", format!("{recipe}\n{}", crate::support::NO_TRIAL));
    sandbox.write("r/env/bin/shell", "#!/bin/sh\nexec sh \"$@\"\n");
    let lines = "read word\necho $word\necho complaint >&2\nmkdir -p out/deep\nseq 9999 >out/deep/b\necho >a.csv\necho >c.txt\n";
    sandbox.write("r/sample/run.sh", lines);
    let lines = "@echo off\nset /p word=\necho %word%\necho complaint 1>&2\nmkdir out\\deep\necho b>out\\deep\\b\necho a>a.csv\necho c>c.txt\n";
    sandbox.write("r/sample/run.bat", lines.replace('\n', "\r\n"));
    sandbox.write("r/sample/question", "asked\n");
    sandbox.ok("release r --quick");
    sandbox.path("dist")
}

pub static WITH_ARCHIVES: LazyLock<PathBuf> = LazyLock::new(|| release_of("archives", SCRIPTED));
static WITH_API: LazyLock<PathBuf> = LazyLock::new(|| {
    release_of("handed-over", &SCRIPTED.replace("stdin =", "boinc_api = true\nstdin ="))
});

fn sample_slot(machine: &Machine, number: usize) -> StandInSlot {
    machine.host.slot(number, &machine.offer, &machine.offer.workunit(&[]).unwrap()).unwrap()
}

fn with_scripts(machine: &Machine, number: usize, linux: &str, windows: &str) -> StandInSlot {
    let slot = sample_slot(machine, number);
    fs::write(slot.folder.join("run.sh"), linux).unwrap();
    fs::write(slot.folder.join("run.bat"), windows.replace('\n', "\r\n")).unwrap();
    slot
}

/// The names of its members, each of which is read to its checksum.
pub fn members(archive: &[u8]) -> Vec<String> {
    let mut zip = zip::ZipArchive::new(std::io::Cursor::new(archive)).unwrap();
    let count = zip.len();
    let name = |number| {
        let mut member = zip.by_index(number).unwrap();
        member.read_to_end(&mut Vec::new()).unwrap();
        member.name().unwrap().into_owned()
    };
    (0..count).map(name).collect()
}

fn a_script_reads_and_writes_files_and_its_folder_becomes_one_archive(os: Os) {
    let machine = Machine::new(&WITH_ARCHIVES, os);
    let archives = [0, 1].map(|number| {
        let slot = sample_slot(&machine, number);
        let log = succeeds(&slot);
        assert!(log.contains("complaint") && !log.contains("asked"), "{log}");
        let said = slot.read("logs/said").unwrap();
        assert_eq!(said, if os == Os::Linux { "first\nasked\n" } else { "asked\r\n" });
        assert!(slot.read("rare.zip").is_none());
        fs::read(slot.folder.join("all.zip")).unwrap()
    });
    assert_eq!(members(&archives[0]), ["a.csv", "out/deep/b"]);
    assert!(archives[0] == archives[1] && archives[0].len() < 30_000);
}

fn an_archive_with_nothing_in_it_fails_the_job_and_an_optional_output_does_not(os: Os) {
    let machine = Machine::new(&WITH_ARCHIVES, os);
    assert_has(
        &fails(&with_scripts(&machine, 0, "mkdir out", "mkdir out")),
        &["without writing out or *.csv, for all.zip"],
    );
    let slot = with_scripts(&machine, 1, "echo >a.csv; echo >rare", "echo a>a.csv\necho r>rare");
    succeeds(&slot);
    assert_eq!(members(&fs::read(slot.folder.join("rare.zip")).unwrap()), ["rare"]);
    let slot = sample_slot(&machine, 2);
    fs::remove_file(slot.folder.join("question")).unwrap();
    assert_has(&fails(&slot), &["has question as its stdin"]);
}

/// The scripts end as BOINC's API does: with a file if they have finished, and without one if they quit.
fn a_program_that_talks_to_the_client_decides_how_the_job_ends(os: Os) {
    let machine = Machine::new(&WITH_API, os);
    let finish = "echo a>a.csv\necho 0 >boinc_finish_called\n";
    for (number, (lines, status, has_finished)) in
        [(finish, 0, true), ("", 0, false), (finish, 7, true), ("", 194, false)]
            .into_iter()
            .enumerate()
    {
        let script = format!("{lines}exit {status}\n");
        let slot = with_scripts(&machine, number, &script, &script);
        assert_eq!(exit_of(&mut slot.start().unwrap()), status, "{}", slot.stderr());
        assert_eq!(slot.read("boinc_finish_called"), has_finished.then(|| format!("{status}\n")));
        assert_eq!(slot.read("all.zip").is_some(), has_finished && status == 0);
    }
}

/// A release whose one task is linked with the system's BOINC API.
pub fn with_real_api() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.recipe(r#"["linux-cuda113"]"#, "from = \"env\"", "count");
    sandbox.edit("r/recipe.toml", "run = ", "boinc_api = true\nrun = ");
    sandbox.add_tables("[workunit]\noutputs = [\"result\"]");
    sandbox.write("count.cpp", include_str!("../fixtures/api_program.cpp"));
    fs::create_dir_all(sandbox.path("r/env/bin")).unwrap();
    // Debian's static libraries have no symbols, so the shared ones ship beside the program.
    for library in ["libboinc_api.so.7", "libboinc.so.7"] {
        let path = output_of(sandbox.command("c++").arg(format!("-print-file-name={library}")));
        sandbox.write(&format!("r/env/lib/{library}"), fs::read(path.trim()).unwrap());
    }
    let flags = [
        "-I/usr/include/boinc",
        "-lboinc_api",
        "-lboinc",
        "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../lib",
    ];
    output_of(sandbox.command("c++").args(["count.cpp", "-o", "r/env/bin/count"]).args(flags));
    sandbox.ok("release r --quick");
    sandbox
}

#[test]
fn a_program_with_boincs_api_takes_the_clients_requests_itself() {
    needs!(Path::new("/usr/include/boinc/boinc_api.h").exists(), "libboinc-app-dev");
    let sandbox = with_real_api();
    let machine = Machine::new(&sandbox.path("dist"), Os::Linux);
    let slot = machine.slot(0);
    touch(&slot, "hold");
    let mut task = slot.start().unwrap();
    while_running(&slot, &mut task, "it reports half", |task| figure(task) == 0.5);
    assert!(task.request("quit"));
    assert_eq!((exit_of(&mut task), slot.read("boinc_finish_called")), (0, None));
    assert_has(&slot.stderr(), &["quitting, as the task's program has"]);

    fs::remove_file(slot.folder.join("hold")).unwrap();
    assert_eq!(exit_of(&mut slot.start().unwrap()), 0);
    assert_has(&slot.stderr(), &["resumed", "called boinc_finish(0)"]);
    assert_eq!(slot.read("result").unwrap(), "10 with a client");
}
