//! Installing once, resuming and repairing.

use std::os::unix::fs::MetadataExt;

use super::*;
use crate::support::{assert_has, flip_a_byte, snapshot};

on_both_systems!(
    tasks_that_start_together_share_one_install,
    a_killed_install_resumes_and_distrusts_what_a_power_cut_lost,
    a_frozen_installer_is_replaced_and_harms_nothing_when_it_thaws,
    damaged_files_are_restored_by_rename,
    a_task_is_not_blamed_for_damage_that_another_has_repaired,
    a_task_runs_again_only_twice,
    a_file_over_four_gib_installs_in_little_memory,
);

fn tasks_that_start_together_share_one_install(os: Os) {
    let machines = [Machine::new(&CHECKED[0], os), Machine::new(&CHECKED[0], os)];
    let slots: Vec<StandInSlot> = (0..6).map(|number| machines[number % 2].slot(number)).collect();
    let mut tasks: Vec<RunningTask> = slots.iter().map(|slot| slot.start().unwrap()).collect();
    slots.iter().zip(&mut tasks).for_each(|(slot, task)| assert_finishes(slot, task));
    for (number, machine) in machines.iter().enumerate() {
        let logs: String = slots.iter().skip(number).step_by(2).map(StandInSlot::stderr).collect();
        assert_eq!(
            logs.lines()
                .filter(|line| line.contains("installing") && line.contains("env-"))
                .count(),
            1,
            "{logs}"
        );
        assert_eq!(machine.installs().len(), 2);
    }
}

fn a_killed_install_resumes_and_distrusts_what_a_power_cut_lost(os: Os) {
    for loses_data in [false, true] {
        let machine = Machine::new(&CHECKED[0], os);
        let slot = machine.slot(0);
        drop(machine.freeze_in_mid_install(&slot));
        if loses_data {
            for path in snapshot(&machine.root()).keys().map(|path| machine.root().join(path)) {
                fs::write(&path, vec![0; path.metadata().unwrap().len() as usize]).unwrap();
            }
        }
        let log = succeeds(&slot);
        let resumed = log.lines().find(|line| line.contains("done before")).unwrap();
        assert_eq!(resumed.contains("; 0 frames"), loses_data, "{log}");

        // As if the power had gone after the last write and before the flush.
        fs::rename(machine.state().join("ready"), machine.state().join("written")).unwrap();
        flip_a_byte(&machine.root().join("lib/large"));
        let log = succeeds(&machine.slot(1));
        assert!(log.contains("restoring 1 ") && !log.contains("WRONG FILE"), "{log}");
    }
}

fn a_frozen_installer_is_replaced_and_harms_nothing_when_it_thaws(os: Os) {
    let machine = Machine::new(&CHECKED[0], os);
    let first = machine.slot(0);
    let mut second = machine.slot(1);
    let mut frozen = machine.freeze_in_mid_install(&first);
    second.arguments = vec!["go".into()];
    let mut waiter = second.start().unwrap();
    while_running(&second, &mut waiter, "the waiter shows the install's progress", |task| {
        figure(task) > 0.0
    });
    assert!(!machine.is_committed() && second.stderr().contains("waiting for it"));
    while_running(&second, &mut waiter, "the waiter's task runs", |_| {
        second.stderr().contains("checked 121 files")
    });
    assert_has(&second.stderr(), &["taking over"]);

    // The client would take a checkpoint for work of the task's own.
    assert!(waiter.reports.iter().all(|report| report.checkpoint_cpu_time == 0.0));

    let before = snapshot(&machine.root());
    frozen.thaw();
    assert_finishes(&first, &mut frozen);
    touch(&second, "go");
    assert_finishes(&second, &mut waiter);
    assert_eq!(snapshot(&machine.root()), before);
}

#[test]
fn a_suspended_installer_pauses_and_a_waiter_waits_for_it() {
    let machine = Machine::new(&CHECKED[0], Os::Linux);
    let first = machine.slot(0);
    let second = machine.slot(1);
    let mut installer = machine.freeze_in_mid_install(&first);
    let mut waiter = second.start().unwrap();
    while_running(&second, &mut waiter, "it waits", |_| second.stderr().contains("waiting for it"));
    installer.request("suspend");
    pause(0.2);
    installer.thaw();
    let seen = waiter.reports.len();
    while_running(&second, &mut waiter, "more reports", |task| task.reports.len() > seen + 4);
    assert!(!machine.is_committed() && !second.stderr().contains("taking over"));
    installer.request("resume");
    assert_finishes(&first, &mut installer);
    assert_finishes(&second, &mut waiter);
}

#[test]
fn a_program_that_a_frozen_installer_holds_open_still_starts() {
    let machine = Machine::new(&CHECKED[0], Os::Linux);
    let program = machine.root().join("bin/check");
    crate::support::write(&program, "half");
    boincpack_support::files::set_mode(&program, 0o755).unwrap();
    crate::support::write(&machine.state().join("turn-0"), "");
    let turn = fs::File::open(machine.state().join("turn-0")).unwrap();
    turn.lock().unwrap();
    let _held = fs::File::options().write(true).open(&program).unwrap();
    assert_has(&succeeds(&machine.slot(0)), &["taking over", "checked 121 files"]);
}

fn damaged_files_are_restored_by_rename(os: Os) {
    let machine = Machine::new(&CHECKED[0], os);
    succeeds(&machine.slot(0));
    let whole = snapshot(&machine.root());
    let cut = machine.root().join("share/p5/f5");
    let witness = machine.sandbox.path("witness");
    fs::remove_dir_all(machine.root().join("share/p3")).unwrap();
    fs::write(&cut, "cut").unwrap();
    fs::hard_link(&cut, &witness).unwrap();
    let untouched = machine.root().join("lib/large").metadata().unwrap().ino();
    let log = succeeds(&machine.slot(1));
    assert!(log.contains("restoring 11 ") && !log.contains("WRONG FILE"), "{log}");
    assert_eq!(fs::read(witness).unwrap(), b"cut");
    assert_eq!(machine.root().join("lib/large").metadata().unwrap().ino(), untouched);

    // A failing disk changes no time, so the task fails first.
    flip_a_byte(&cut);
    let stamps = fs::read(machine.state().join("stamps")).unwrap();
    let lines = String::from_utf8(stamps).unwrap();
    let others = lines.lines().filter(|line| !line.ends_with("share/p5/f5"));
    fs::write(machine.state().join("stamps"), Vec::from_iter(others).join("\n") + "\n").unwrap();
    assert_has(
        &succeeds(&machine.slot(2)),
        &["WRONG FILE share/p5/f5", "restoring 1 ", "running the job again"],
    );
    assert_eq!(snapshot(&machine.root()), whole);
}

fn a_task_is_not_blamed_for_damage_that_another_has_repaired(os: Os) {
    let machine = Machine::new(&probe::RELEASE, os);
    let text = "def first():\n    import this\n    os.remove(this.__file__)\n    append('broken', '.')\n    wait_for('go')\n    sys.exit(1)\n\
                if not is_first_time('damage'):\n    del first\n";
    let slot = machine.python_slot(0, text);
    let mut task = slot.start().unwrap();
    while_running(&slot, &mut task, "a file is gone", |_| slot.read("broken").is_some());
    assert_has(&succeeds(&machine.python_slot(1, "")), &["restoring 1 "]);
    touch(&slot, "go");
    assert_ends_well(&slot, &mut task);
}

fn a_task_runs_again_only_twice(os: Os) {
    let machine = Machine::new(&probe::RELEASE, os);
    let slot = machine.python_slot(0, "import this\nos.remove(this.__file__)\nsys.exit(1)\n");
    let log = fails(&slot);
    assert_has(&log, &["damaged again"]);
    assert_eq!(log.matches("starting task first").count(), 3);
}

fn a_file_over_four_gib_installs_in_little_memory(os: Os) {
    const SIZE: u64 = (4 << 30) + 4;
    static RELEASE: LazyLock<PathBuf> = LazyLock::new(|| {
        let sandbox = Sandbox::lasting("huge");
        sandbox.recipe(BOTH_SYSTEMS, "from = \"env\"", "check");
        sandbox.edit("r/recipe.toml", "[app]", "[app]\nfiles = [\"sums\"]");
        for name in ["check", "check.exe"] {
            sandbox.write(
                &format!("r/env/bin/{name}"),
                fs::read(CHECKED[0].with_file_name("r/env/bin").join(name)).unwrap(),
            );
        }
        sandbox.write("r/sums", format!("huge {SIZE} 10\n"));
        let file = fs::File::create(sandbox.path("r/env/huge")).unwrap();
        std::os::unix::fs::FileExt::write_all_at(&file, &[1, 2, 3, 4], SIZE - 4).unwrap();
        sandbox.ok("release r --quick");
        sandbox.path("dist")
    });
    let machine = Machine::new(&RELEASE, os);
    let mut slot = machine.slot(0);
    slot.arguments = vec!["go".into()];
    let mut task = slot.start().unwrap();
    while_running(&slot, &mut task, "the file is checked", |_| {
        slot.stderr().contains("checked 1 files")
    });
    let install_share = 1.0 / 101.0;
    assert!(
        task.reports
            .iter()
            .any(|report| (0.0001..install_share * 0.99).contains(&report.fraction_done)),
        "{:?}",
        task.reports
    );
    assert!(os == Os::Windows || task.peak_memory().unwrap() < 400_000_000);
    touch(&slot, "go");
    assert_finishes(&slot, &mut task);
}
