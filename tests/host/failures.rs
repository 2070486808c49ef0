//! What the end of the log says when a task fails.

use boincpack_trial::client::ACCOUNT_KEY;

use super::*;
use crate::support::assert_has;

on_both_systems!(
    a_failure_explains_itself_within_what_the_project_sees,
    a_missing_output_is_named,
    an_unknown_format_is_refused
);

fn a_failure_explains_itself_within_what_the_project_sees(os: Os) {
    let text = "def middle():\n    print('noise\\n' * 50000)\n    print(Path('init_data.xml').read_text())\n\
                \x20   print('RuntimeError: CUDA out of memory')\n    sys.exit(37)\n";
    let slot = Machine::warm_slot(os, text);
    let log = fails(&slot);
    assert!(log.contains("<authenticator>") && !log.contains(ACCOUNT_KEY));
    let end = &log[log.len() - 3000..];
    assert_has(
        end,
        &[
            "task middle exited with status 37",
            "the install is whole",
            "CUDA out of memory",
            "one task per GPU",
        ],
    );
    assert_has(end, &["free disk", "free memory", "Probebeta version 1.00"]);
    assert_eq!(slot.read("started").unwrap(), "first middle ");

    let (crash, told) = match os {
        Os::Linux => ("os.kill(os.getpid(), 11)", "task first was ended by signal 11 (SIGSEGV)"),
        Os::Windows => ("os._exit(-1073741523)", "(0xc000012d)"),
    };
    assert_has(&fails(&Machine::warm_slot(os, crash)), &[told]);
}

fn a_missing_output_is_named(os: Os) {
    assert_has(
        &fails(&Machine::warm_slot(os, "def last():\n    os.remove('result')\n")),
        &["without writing result"],
    );
}

fn an_unknown_format_is_refused(os: Os) {
    let machine = Machine::new(&CHECKED[0], os);
    let slot = machine.slot(0);
    fs::write(slot.folder.join("boincpack.index"), r#"{"format": 99, "unheard_of": []}"#).unwrap();
    assert_has(&fails(&slot), &["boincpack.index has format version 99"]);
}
