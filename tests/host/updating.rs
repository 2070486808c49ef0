//! New versions beside old ones, and clean-up.

use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use super::*;
use crate::support::{assert_has, flip_a_byte, snapshot};

on_both_systems!(
    a_script_change_keeps_the_environment,
    a_new_environment_copies_what_is_whole_and_the_old_one_goes_when_unused,
    an_idle_install_goes_after_thirty_days_and_nothing_else_does,
    a_write_changes_one_file_even_where_an_earlier_launcher_linked_it,
);

impl Machine {
    /// Downloads another version, and gives the one that it replaces.
    pub(super) fn upgrade(&mut self, release: &Path) -> Offer {
        let offer = offer_of(release, self.offer.cell.os);
        self.host.download(&offer).unwrap();
        std::mem::replace(&mut self.offer, offer)
    }

    /// As a client does once an old version has no task left.
    pub(super) fn delete_files_of(&self, old: &Offer) {
        for name in old.cell.files.keys().filter(|name| !self.offer.cell.files.contains_key(*name))
        {
            fs::remove_file(self.host.project_dir().join(name)).unwrap();
        }
    }
}

fn a_script_change_keeps_the_environment(os: Os) {
    let mut machine = Machine::new(&CHECKED[0], os);
    succeeds(&machine.slot(0));
    let old = machine.upgrade(&CHECKED[1]);
    machine.delete_files_of(&old);
    let log = succeeds(&machine.slot(1));
    assert!(log.contains("removed the unused install app-") && !log.contains("env-"), "{log}");
    assert_eq!(machine.installs().len(), 2);
}

fn a_new_environment_copies_what_is_whole_and_the_old_one_goes_when_unused(os: Os) {
    let mut machine = Machine::new(&CHECKED[0], os);
    let mut running = machine.slot(0);
    running.arguments = vec!["go".into()];
    let mut task = running.start().unwrap();
    let is_ready = |_: &RunningTask| {
        running.stderr().contains("checked") && machine.state().join("ready").exists()
    };
    while_running(&running, &mut task, "the old version runs", is_ready);
    let old_root = machine.root();
    flip_a_byte(&old_root.join("share/p5/f5"));

    let old = machine.upgrade(&CHECKED[2]);
    machine.delete_files_of(&old);
    let log = succeeds(&machine.slot(1));
    assert!(log.contains("checked 122 files") && !log.contains("WRONG FILE"), "{log}");
    assert_has(&log, &["unpacked 15 kB"]);
    assert_eq!(machine.root().join("lib/large").metadata().unwrap().nlink(), 1);

    assert!(old_root.exists());
    task.request("abort");
    exit_of(&mut task);
    succeeds(&machine.slot(2));
    assert!(!old_root.exists() && machine.installs().len() == 2);
}

fn an_idle_install_goes_after_thirty_days_and_nothing_else_does(os: Os) {
    let mut machine = Machine::new(&CHECKED[0], os);
    succeeds(&machine.slot(0));
    let old_root = machine.root();
    let lease = machine.state().with_extension("lease");
    machine.upgrade(&CHECKED[2]);
    let project = machine.host.project_dir();
    for path in ["app_config.xml", "env-0123456789ab/file", "boincpack/notes/file"] {
        crate::support::write(&project.join(path), "theirs");
    }
    let others = || {
        let files = snapshot(&project).into_iter();
        Vec::from_iter(
            files.filter(|(path, _)| !path.starts_with("boincpack/") || path.contains("notes")),
        )
    };
    let before = others();
    let day = Duration::from_secs(24 * 3600);
    for (last_use, stays) in [
        (SystemTime::now() + 99 * day, true),
        (SystemTime::now() - 29 * day, true),
        (SystemTime::now() - 31 * day, false),
    ] {
        fs::File::open(&lease).unwrap().set_modified(last_use).unwrap();
        succeeds(&machine.slot(1));
        assert_eq!(old_root.exists(), stays);
    }
    assert_eq!(others(), before);
}

fn a_write_changes_one_file_even_where_an_earlier_launcher_linked_it(os: Os) {
    let mut machine = Machine::new(&CHECKED[0], os);
    succeeds(&machine.slot(0));
    let old_root = machine.root();
    let old_files = snapshot(&machine.root());
    machine.upgrade(&CHECKED[2]);
    succeeds(&machine.slot(1));
    let linked = machine.root().join("share/p5/f5");
    let never_linked = machine.root().join("share/p6/f6");
    fs::remove_file(&linked).unwrap();
    fs::hard_link(old_root.join("share/p5/f5"), &linked).unwrap();

    let log = succeeds(&machine.slot(2));
    assert!(log.contains("takes 15 kB of disk") && !log.contains("installing"), "{log}");
    [linked, never_linked].iter().for_each(|path| flip_a_byte(path));
    assert_eq!(snapshot(&old_root), old_files);
}

#[test]
fn what_a_project_reset_has_left_of_an_install_goes() {
    let machine = Machine::with_shell();
    let left = machine.host.project_dir().join("boincpack/env-0123456789ab");
    crate::support::write(&left.join("deep/file"), "");
    succeeds(&machine.shell_slot(0, ":"));
    assert!(!left.exists());
}

#[test]
fn a_data_directory_that_has_moved_is_relocated_again() {
    let mut machine = Machine::new(&probe::RELEASE, Os::Linux);
    let text =
        "import sysconfig\nassert sysconfig.get_config_var('LIBDIR') == sys.prefix + '/lib'\n";
    succeeds(&machine.python_slot(0, text));
    let moved = machine.sandbox.path("DATA");
    fs::rename(std::mem::replace(&mut machine.host.data_dir, moved), &machine.host.data_dir)
        .unwrap();
    assert!(!succeeds(&machine.python_slot(1, text)).contains("AssertionError"));
}
