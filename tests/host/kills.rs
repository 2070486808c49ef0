//! Seeded kills during installs. `BOINCPACK_KILLS` and `BOINCPACK_SEED` set how many and which.

use std::time::Instant;

use boincpack_pack::Digest;

use super::*;
use crate::support::snapshot;

on_both_systems!(kills_leave_no_wrong_byte_no_hang_and_no_second_copy);

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

fn kills_leave_no_wrong_byte_no_hang_and_no_second_copy(os: Os) {
    let wanted = setting("BOINCPACK_KILLS", 30);
    let seed = setting("BOINCPACK_SEED", 1);
    let mut draws = 0;
    let mut below = |limit: u64| {
        draws += 1;
        u64::from_le_bytes(*Digest::of_json(&(seed, draws)).0.first_chunk().unwrap()) % limit
    };
    let machine = Machine::new(&CHECKED[0], os);
    let slot = machine.slot(0);
    let mut task = slot.start().unwrap();
    let started = Instant::now();
    wait_until("an undisturbed install ends", || machine.is_committed());
    let install_time = started.elapsed();
    assert_finishes(&slot, &mut task);
    let whole = snapshot(&machine.root());

    let mut kills = 0;
    let mut rounds = 0;
    while kills < wanted {
        rounds += 1;
        fs::remove_dir_all(machine.host.project_dir().join("boincpack")).unwrap();
        let slots: Vec<StandInSlot> =
            (0..=below(8)).map(|number| machine.slot(number as usize)).collect();
        let mut tasks: Vec<RunningTask> = slots.iter().map(|slot| slot.start().unwrap()).collect();
        for _ in 0..20 {
            std::thread::sleep(install_time * below(100) as u32 / 300);
            if machine.is_committed() {
                break;
            }
            // Half the time, the one that last began to install; else any.
            let logs: Vec<String> = slots.iter().map(StandInSlot::stderr).collect();
            let worker = logs
                .iter()
                .position(|log| log.lines().last().is_some_and(|line| line.contains("installing")));
            let victim =
                worker.filter(|_| below(2) == 0).unwrap_or(below(slots.len() as u64) as usize);
            tasks[victim].kill();
            exit_of(&mut tasks[victim]);
            kills += 1;
            fs::write(slots[victim].folder.join("stderr.txt"), format!("{}killed\n", logs[victim]))
                .unwrap();
            tasks[victim] = slots[victim].start().unwrap();
        }
        for (slot, task) in slots.iter().zip(&mut tasks) {
            assert_finishes(slot, task);
            let log = slot.stderr();
            assert!(
                ["WRONG FILE", "restoring", "taking over"].iter().all(|sign| !log.contains(sign)),
                "round {rounds}:\n{log}"
            );
        }
        assert_eq!(snapshot(&machine.root()), whole, "round {rounds}");
        assert_eq!(machine.installs().len(), 2);
        let in_state = boincpack_support::files::tree_size(&machine.state());
        assert!(in_state < 100_000, "round {rounds} left {in_state} bytes of state");
    }
    println!("{os}: {kills} kills in {rounds} installs, seed {seed}");
}
