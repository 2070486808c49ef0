//! Too little room, and files that another program holds.

use super::*;
use crate::support::assert_has;

on_both_systems!(
    a_short_allowance_postpones_for_a_day_and_then_fails,
    a_full_disk_postpones_and_the_install_resumes
);

/// Gives the notice.
#[track_caller]
fn assert_postpones(slot: &Slot, task: &mut Task) -> String {
    assert_eq!((exit_of(task), slot.read("boinc_finish_called")), (0, None), "{}", slot.stderr());
    let request = slot.read("boinc_temporary_exit").unwrap();
    let lines: Vec<&str> = request.lines().collect();
    assert_eq!([lines[0], lines[2]], ["1200", "notice"]);
    lines[1].to_owned()
}

fn a_short_allowance_postpones_for_a_day_and_then_fails(os: Os) {
    let machine = Machine::new(&CHECKED[0], os);
    let mut slot = machine.slot(0);
    slot.init_overrides =
        "<global_preferences><disk_max_used_gb>0.05</disk_max_used_gb></global_preferences>".into();
    let notice = assert_postpones(&slot, &mut slot.start().unwrap());
    assert_has(&notice, &["needs 92.", "MB", "computing preferences"]);
    assert!(!machine.root().exists());
    for _ in 1..72 {
        assert_postpones(&slot, &mut slot.start().unwrap());
    }
    assert_has(&fails(&slot), &["no room for a day", "computing preferences"]);
}

fn a_full_disk_postpones_and_the_install_resumes(os: Os) {
    let sandbox = Sandbox::new();
    let data_dir = sandbox.path("data");
    let Some(mount) = Mount::new(&data_dir, "50m") else {
        skip!("mounting a file system needs root")
    };
    let machine = Machine::at(sandbox, data_dir, &CHECKED[0], os);
    let slot = machine.slot(0);
    assert_has(&assert_postpones(&slot, &mut slot.start().unwrap()), &["needs 93.", "is free"]);
    assert!(!machine.root().exists());

    mount.resize("200m");
    let mut task = machine.freeze_in_mid_install(&slot);
    let filler = machine.host.data_dir.join("filler");
    assert!(fs::write(&filler, vec![0; 200 << 20]).is_err());
    task.thaw();
    assert_has(&assert_postpones(&slot, &mut task), &["MB of disk"]);
    fs::remove_file(filler).unwrap();
    assert!(
        !succeeds(&slot)
            .lines()
            .find(|line| line.contains("done before"))
            .unwrap()
            .contains("; 0 frames")
    );
}

#[test]
fn a_file_that_a_scanner_holds_is_waited_for_but_not_for_ever() {
    let machine = Machine::new(&CHECKED[0], Os::Windows);
    let pack = machine
        .host
        .project_dir()
        .join(machine.offer.version.index.environment.packs[0].file_name());
    let hold = "import _winapi\ndef first():\n    _winapi.CreateFile(sys.argv[2], _winapi.GENERIC_READ, 0, 0, 3, 0, 0)\n    append('held', '.')\n    wait_for('go')\n";
    let mut scanner = Machine::warm_slot(Os::Windows, hold);
    scanner.arguments = vec![boincpack_trial::wine::Wine::path(&pack)];
    let mut scanning = scanner.start().unwrap();
    while_running(&scanner, &mut scanning, "the pack is held", |_| scanner.read("held").is_some());

    let name = pack.file_name().unwrap().to_str().unwrap();
    assert_has(&fails(&machine.slot(0)), &["cannot read", name]);

    let slot = machine.slot(0);
    let mut task = slot.start().unwrap();
    while_running(&slot, &mut task, "the launcher has tried for a while", |task| {
        task.reports.len() > 5
    });
    assert!(!machine.is_committed());
    touch(&scanner, "go");
    assert_finishes(&slot, &mut task);
    assert_finishes(&scanner, &mut scanning);
}
