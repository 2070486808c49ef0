//! Downloads that were damaged after the client had verified them.

use super::*;
use crate::support::{assert_has, flip_a_byte};

on_both_systems!(every_damaged_download_is_removed_and_the_task_waits_for_it);

fn every_damaged_download_is_removed_and_the_task_waits_for_it(os: Os) {
    let machine = Machine::new(&CHECKED[0], os);
    let named = |ending: &str| {
        let names = machine.offer.cell.files.keys().filter(|name| name.ends_with(ending));
        Vec::from_iter(names.take(2).map(|name| machine.host.project_dir().join(name)))
    };
    for (number, damaged) in [".pack", ".index", ".xml"].map(named).into_iter().enumerate() {
        damaged.iter().for_each(|path| flip_a_byte(path));
        let slot = machine.slot(number);
        let (_, reason, is_notice) = postponement(&slot, &mut slot.start().unwrap());
        assert!(is_notice && reason.contains("Restart BOINC"), "{reason}");
        assert!(damaged.iter().all(|path| !path.exists()), "{}", slot.stderr());
        machine.host.download(&machine.offer).unwrap();
        succeeds(&slot);
    }
}

#[test]
fn a_download_in_progress_and_a_file_that_no_client_fetched_are_never_removed() {
    let machine = Machine::with_shell();
    let packs = machine.offer.version.index.packs();
    let name = packs.max_by_key(|pack| pack.size).unwrap().file_name();
    let pack = machine.host.project_dir().join(&name);
    fs::File::options().write(true).open(&pack).unwrap().set_len(100).unwrap();
    let slot = machine.shell_slot(0, ":");
    assert_has(&postpones(&slot), &[&name, "Restart BOINC"]);
    assert_eq!(pack.metadata().unwrap().len(), 100);

    fs::copy(machine.offer.version.folder.join(&name), &pack).unwrap();
    flip_a_byte(&pack);
    fs::remove_file(slot.folder.join("init_data.xml")).unwrap();
    fs::remove_file(slot.folder.join("boinc_mmap_file")).unwrap();
    assert_eq!(machine.run_alone(&slot, &[]), Some(195));
    assert_has(&slot.stderr(), &[&format!("{name} is damaged")]);
    assert!(pack.exists());
}
