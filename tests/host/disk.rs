//! Too little room, and files that another program holds.

use boincpack_pack::Root;

use super::*;
use crate::support::assert_has;

on_both_systems!(
    a_short_allowance_postpones_for_a_day_and_then_fails,
    a_full_disk_postpones_and_the_install_resumes,
    only_what_the_client_counts_uses_up_the_allowance,
    a_disk_with_no_free_block_gives_up_an_install_that_no_task_uses,
);

/// Gives the notice.
#[track_caller]
fn assert_postpones(slot: &StandInSlot, task: &mut RunningTask) -> String {
    let (seconds, reason, is_notice) = postponement(slot, task);
    assert_eq!((seconds, is_notice), (1200, true));
    reason
}

fn a_short_allowance_postpones_for_a_day_and_then_fails(os: Os) {
    let machine = Machine::new(&CHECKED[0], os);
    let short_slot = |number| {
        let mut slot = machine.slot(number);
        slot.init_overrides =
            "<global_preferences><disk_max_used_gb>0.05</disk_max_used_gb></global_preferences>"
                .into();
        slot
    };
    let slot = short_slot(0);
    let notice = assert_postpones(&slot, &mut slot.start().unwrap());
    assert_has(&notice, &["needs 93.", "MB", "computing preferences"]);
    assert!(!machine.root().exists());
    for _ in 1..72 {
        let_the_delay_pass(&slot);
        assert_postpones(&slot, &mut slot.start().unwrap());
    }
    let_the_delay_pass(&slot);
    assert_has(&fails(&slot), &["waited a day for room", "computing preferences"]);

    // Restarts that come early make no day, and we have the last word before the client has.
    let slot = short_slot(1);
    for _ in 0..95 {
        let mut task = slot.start().unwrap();
        assert_postpones(&slot, &mut task);
    }
    assert_has(&fails(&slot), &["postponed 95 times", "computing preferences"]);
}

fn only_what_the_client_counts_uses_up_the_allowance(os: Os) {
    let machine = Machine::new(&CHECKED[0], os);
    let mut slot = machine.slot(0);
    slot.init_overrides = "<disk_max_used_gb>0.2</disk_max_used_gb>".into();
    let mut filler = machine.host.data_dir.join("filler");
    fs::write(&filler, vec![1; 200 << 20]).unwrap();
    for folder in ["projects/other", "slots/7", ".local/share"] {
        assert_postpones(&slot, &mut slot.start().unwrap());
        let moved = machine.host.data_dir.join(folder).join("filler");
        fs::create_dir_all(moved.parent().unwrap()).unwrap();
        fs::rename(std::mem::replace(&mut filler, moved), &filler).unwrap();
    }
    succeeds(&slot);
}

fn let_the_delay_pass(slot: &StandInSlot) {
    let name = "boincpack-work/milestones.json";
    let mut milestones: serde_json::Value =
        serde_json::from_str(&slot.read(name).unwrap()).unwrap();
    let start = &mut milestones["setbacks"]["last_wait"]["start"];
    *start = (start.as_u64().unwrap() - 1200).into();
    fs::write(slot.folder.join(name), milestones.to_string()).unwrap();
}

fn a_disk_with_no_free_block_gives_up_an_install_that_no_task_uses(os: Os) {
    needs!(Path::new("/usr/sbin/mkfs.ext4").exists(), "mkfs.ext4");
    for is_still_offered in [false, true] {
        let sandbox = Sandbox::new();
        let data_dir = sandbox.path("data");
        let Some(mount) = Mount::ext4(&data_dir, &sandbox.path("image"), 200 << 20) else {
            skip!("mounting a file system needs root")
        };
        let mut machine = Machine::at(sandbox, data_dir, &CHECKED[0], os);
        succeeds(&machine.slot(0));
        let old_root = machine.root();
        let old = machine.upgrade(&probe::RELEASE);
        if !is_still_offered {
            machine.delete_files_of(&old);
        }
        let slot = machine.python_slot(1, "");
        // What a client writes for each start must have room.
        for name in ["stderr.txt", "init_data.xml", "boinc_mmap_file"] {
            fs::write(
                slot.folder.join(name),
                if name == "stderr.txt" { vec![b'\n'] } else { vec![0; 8192] },
            )
            .unwrap();
        }
        mount.fill();
        assert_has(&succeeds(&slot), &["removed the unused install env-"]);
        assert!(!old_root.exists());
    }
}

#[test]
fn an_unused_install_goes_when_no_new_file_can_be_made() {
    let sandbox = Sandbox::new();
    let data_dir = sandbox.path("data");
    let Some(_mount) = Mount::new(&data_dir, "300m,nr_inodes=1000") else {
        skip!("mounting a file system needs root")
    };
    let mut machine = Machine::at(sandbox, data_dir, &CHECKED[0], Os::Linux);
    succeeds(&machine.slot(0));
    let old = machine.upgrade(&SHELL);
    machine.delete_files_of(&old);
    let slot = machine.shell_slot(1, ":");
    for name in ["stderr.txt", "init_data.xml", "boinc_mmap_file"] {
        touch(&slot, name);
    }
    let fillers = (0..).map(|number| machine.host.data_dir.join(format!("filler-{number}")));
    assert!(fillers.take_while(|path| fs::write(path, "").is_ok()).count() > 0);
    assert_has(&succeeds(&slot), &["removed the unused install env-"]);
}

#[test]
fn a_task_that_finds_the_disk_full_runs_again_when_there_is_room() {
    let sandbox = Sandbox::new();
    let data_dir = sandbox.path("data");
    let Some(mount) = Mount::new(&data_dir, "60m") else {
        skip!("mounting a file system needs root")
    };
    let machine = Machine::at(sandbox, data_dir, &SHELL, Os::Linux);
    let slot = machine.shell_slot(0, "head -c 50000000 /dev/zero >large");
    assert_has(&assert_postpones(&slot, &mut slot.start().unwrap()), &["of disk"]);
    mount.resize("200m");
    succeeds(&slot);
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
fn a_file_that_a_scanner_holds_is_waited_for_and_then_postpones_the_task() {
    let machine = Machine::new(&CHECKED[0], Os::Windows);
    let pack = machine
        .host
        .project_dir()
        .join(machine.offer.version.index.trees[&Root::Env].packs[0].file_name());
    let hold = "import _winapi\ndef first():\n    _winapi.CreateFile(sys.argv[2], _winapi.GENERIC_READ, 0, 0, 3, 0, 0)\n    append('held', '.')\n    wait_for('go')\n";
    let mut scanner = Machine::warm_slot(Os::Windows, hold);
    scanner.arguments = vec![boincpack_trial::wine::Wine::path(&pack)];
    let mut scanning = scanner.start().unwrap();
    while_running(&scanner, &mut scanning, "the pack is held", |_| scanner.read("held").is_some());

    let name = pack.file_name().unwrap().to_str().unwrap();
    assert_has(&postpones(&machine.slot(0)), &["virus scanner", "cannot read", name]);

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
