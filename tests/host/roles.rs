//! Running with no client, and as the tasks of BOINC's stock wrapper.

use super::*;
use crate::support::assert_has;

on_both_systems!(
    with_no_client_the_launcher_runs_alone_and_waits_for_room,
    under_a_wrapper_each_step_checks_the_install
);

fn with_no_client_the_launcher_runs_alone_and_waits_for_room(os: Os) {
    let machine = Machine::new(&CHECKED[0], os);
    let mut slot = machine.slot(0);
    slot.has_client = false;
    slot.init_overrides = "<disk_max_used_gb>0.2</disk_max_used_gb>".into();
    let filler = machine.host.data_dir.join("filler");
    fs::write(&filler, vec![1; 200 << 20]).unwrap();
    let mut task = slot.start().unwrap();
    while_running(&slot, &mut task, "it waits", |_| slot.stderr().contains("waiting for room"));
    fs::remove_file(filler).unwrap();
    assert_finishes(&slot, &mut task);
    assert!(
        slot.stderr().contains("checked 121 files") && slot.read("boinc_temporary_exit").is_none()
    );

    let mut bare = machine.slot(1);
    bare.has_client = false;
    assert_has(&succeeds(&bare), &["checked 121 files", "GPU none"]);
}

#[test]
fn under_a_wrapper_a_last_task_that_is_killed_at_its_limit_is_checked_too() {
    let sandbox = Sandbox::new();
    sandbox.recipe(r#"["linux-cuda113"]"#, "from = \"env\"", "work");
    sandbox.edit("r/recipe.toml", "run = ", "time_limit = \"1 h\"\nrun = ");
    sandbox.add_tables("[wrapper]\nlinux = 'wrapper'");
    sandbox.add_tables("[workunit]\noutputs = ['all.zip']\narchives = { 'all.zip' = ['out'] }");
    sandbox.write("r/env/bin/work", "#!/bin/sh\neval \"$1\"; echo >out; sleep 100\n");
    // It plays the wrapper's part for the steps of `job.xml`, with a limit of its own.
    sandbox.write("r/wrapper", fs::read("/bin/sh").unwrap());
    let steps = r#"real() { sed 's/<[^>]*>//g' $1; }
        sed -n 's/.*<command_line>\(.*\)<.*/\1/p' $(real job.xml) | while read step; do
            $(real boincpack) $step "$0" & launcher=$!
            case $step in
                *task*) until [ -e out ]; do sleep 0.1; done; kill -9 $launcher;;
                *) wait $launcher || exit;;
            esac
        done"#;
    sandbox.ok("release r --quick");
    let machine = Machine::new(&sandbox.path("dist"), Os::Linux);
    for (line, status) in [(":", 0), ("touch $BOINCPACK_ENV/added", 195)] {
        let mut slot = machine.slot(0);
        slot.arguments = ["-c", steps, line].map(str::to_owned).into();
        assert_eq!(exit_of(&mut slot.start().unwrap()), status, "{}", slot.stderr());
        assert_eq!(slot.read("all.zip").is_some(), status == 0);
    }
}

/// Plays the wrapper's part, which is to run the launcher with each step's command line.
fn under_a_wrapper_each_step_checks_the_install(os: Os) {
    let machine = Machine::new(&CHECKED[0], os);
    let mut slot = machine.slot(0);
    let step = |slot: &mut StandInSlot, line: &str| {
        slot.arguments = line.split(' ').map(str::to_owned).collect();
        let mut task = slot.start().unwrap();
        let status = exit_of(&mut task);
        assert!(task.reports.is_empty(), "the shared memory is the wrapper's");
        assert!(
            ["boinc_lockfile", "boinc_finish_called", "boinc_temporary_exit"]
                .iter()
                .all(|name| slot.read(name).is_none())
        );
        status
    };
    slot.init_overrides = "<disk_max_used_gb>0.01</disk_max_used_gb>".into();
    assert_eq!(step(&mut slot, "--boincpack-install"), 195);
    slot.init_overrides.clear();
    assert_eq!(step(&mut slot, "--boincpack-install"), 0);
    assert_eq!(slot.read("boincpack-progress").unwrap(), "1.000000\n");
    fs::remove_file(machine.root().join("lib/large")).unwrap();
    assert_eq!(step(&mut slot, "--boincpack-task work"), 0);
    // In Wine the launcher's standard error is not the file, as no wrapper has made it so.
    if os == Os::Linux {
        assert_has(&slot.stderr(), &["wrapper cannot postpone", "restoring 1 "]);
    }
}
