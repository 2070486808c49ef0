//! An output is whole, and is the task's own work.

use super::jobs::members;
use super::*;
use crate::support::assert_has;

on_both_systems!(
    an_archive_holds_all_of_the_tasks_files_and_no_others,
    nothing_that_was_in_the_slot_passes_for_a_result
);

fn an_archive_holds_all_of_the_tasks_files_and_no_others(os: Os) {
    let machine = Machine::new(&probe::STREAMS, os);
    let own = ["boinc_stats.csv", "boincpack.csv", "bp-100.csv", "changed.csv"];
    let slot = machine.python_slot(
        0,
        &format!("def first():\n    for name in {own:?}:\n        Path(name).write_text('2')\n"),
    );
    for name in ["changed.csv", "given.csv"] {
        fs::write(slot.folder.join(name), "1").unwrap();
    }
    succeeds(&slot);
    assert_eq!(members(&fs::read(slot.folder.join("all.zip")).unwrap()), own);
}

fn nothing_that_was_in_the_slot_passes_for_a_result(os: Os) {
    let machine = Machine::new(&probe::STREAMS, os);
    let slot = machine.python_slot(0, "");
    for name in ["given.csv", "all.zip", "said", "checkpoint"] {
        fs::write(slot.folder.join(name), "stale").unwrap();
    }
    succeeds(&slot);
    assert_eq!(["all.zip", "checkpoint"].map(|name| slot.read(name)), [None, None]);
    assert_eq!(slot.read("said").unwrap(), "");

    let slot = machine.python_slot(2, "sys.exit(0)\n");
    fs::write(slot.folder.join("result"), "stale").unwrap();
    assert_has(&fails(&slot), &["without writing result"]);
}

#[test]
fn what_links_lead_to_is_delivered() {
    let machine = Machine::new(&probe::STREAMS, Os::Linux);
    let text = "def last():\n    os.mkdir('ninth'); append('ninth/weights', '9'); os.mkdir('more'); append('more/notes', '.'); os.remove('result')\n    \
                for target, link in [('ninth/weights', 'result'), ('ninth', 'best'), ('.', 'ninth/loop'), \
                (sys.prefix, 'ninth/install'), ('../more', 'ninth/more')]:\n        os.symlink(target, link)\n";
    let slot = machine.python_slot(0, text);
    succeeds(&slot);
    assert!(!slot.folder.join("result").is_symlink());
    assert_eq!(slot.read("result").unwrap(), "9");
    assert_eq!(
        members(&fs::read(slot.folder.join("all.zip")).unwrap()),
        ["best/more/notes", "best/weights"]
    );
}
