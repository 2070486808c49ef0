//! The client's requests reach every descendant, and none outlives its task.

use super::*;
use crate::support::assert_has;

on_both_systems!(
    suspend_and_resume_reach_every_descendant,
    no_descendant_outlives_its_task,
    tasks_keep_the_clients_priority
);

const FAMILY: &str = "def first():\n    spawn('beat', 'child')\n    spawn('orphan', 'orphan')\n    wait_for('go')\ndef last():\n    wait_for('never')\n";

fn beats(slot: &StandInSlot) -> [usize; 2] {
    ["child", "orphan"].map(|name| slot.read(name).unwrap_or_default().len())
}

fn start_family(os: Os) -> (StandInSlot, RunningTask) {
    let slot = Machine::warm_slot(os, FAMILY);
    let mut task = slot.start().unwrap();
    while_running(&slot, &mut task, "both descendants run", |_| !beats(&slot).contains(&0));
    (slot, task)
}

/// Allows the second that is promised, and then expects no sign of life.
#[track_caller]
fn assert_still(slot: &StandInSlot, after: &str) {
    pause(1.0);
    let before = beats(slot);
    pause(0.7);
    assert_eq!(beats(slot), before, "after {after}");
}

fn suspend_and_resume_reach_every_descendant(os: Os) {
    let (slot, mut task) = start_family(os);
    task.request("suspend");
    assert_still(&slot, "suspend");
    let before = beats(&slot);
    task.request("resume");
    while_running(&slot, &mut task, "both run again", |_| {
        beats(&slot).iter().zip(before).all(|(now, then)| *now > then)
    });
    task.request("suspend");
    pause(0.5);
    task.request("quit");
    assert_eq!(exit_of(&mut task), 0);
}

fn no_descendant_outlives_its_task(os: Os) {
    let summary = ["Probebeta version 1.00", "GPU 0", "threads 1", "progress last moved"];
    for (request, status) in [("quit", 0), ("abort", 194)] {
        let (slot, mut task) = start_family(os);
        task.request(request);
        assert_still(&slot, request);
        assert_eq!((exit_of(&mut task), slot.read("boinc_finish_called")), (status, None));
        assert_has(&slot.stderr(), &summary);
    }
    let (slot, mut task) = start_family(os);
    task.end_client();
    assert_still(&slot, "the client's death");
    assert_has(&slot.stderr(), &["the client is gone", summary[3]]);

    let (slot, mut task) = start_family(os);
    task.kill();
    assert_still(&slot, "the launcher's death");

    let (slot, mut task) = start_family(os);
    touch(&slot, "go");
    while_running(&slot, &mut task, "the next task starts", |_| {
        slot.stderr().contains("starting task middle")
    });
    assert_still(&slot, "the task's own end");
}

#[test]
fn a_shutdown_is_logged_and_the_client_sees_the_signal() {
    let (slot, mut task) = start_family(Os::Linux);
    task.terminate();
    assert_still(&slot, "SIGTERM");
    assert_eq!((exit_of(&mut task), slot.read("boinc_finish_called")), (128 + libc::SIGTERM, None));
    assert_has(&slot.stderr(), &["quitting on signal 15", "progress last moved"]);
}

fn tasks_keep_the_clients_priority(os: Os) {
    let (text, expected) = match os {
        Os::Linux => (
            "print('priority', os.nice(0))",
            format!("priority {}", output_of(Command::new("nice").arg("nice")).trim()),
        ),
        Os::Windows => (
            "import ctypes\nprint('priority', ctypes.windll.kernel32.GetPriorityClass(ctypes.c_void_p(-1)))",
            "priority 16384".into(),
        ),
    };
    assert_has(&succeeds(&Machine::warm_slot(os, text)), &[&expected]);
}
