//! A task computes from exactly what was released, and work that may not have is done again.

use super::*;
use crate::support::{assert_has, snapshot};

on_both_systems!(
    damage_between_tasks_is_mended_before_the_next_reads_it,
    damage_during_a_job_throws_all_its_work_away,
    a_job_that_always_writes_into_its_install_fails_and_leaves_nothing_there,
    touched_files_bytecode_and_waived_paths_cost_no_work,
    a_job_learns_of_damage_that_was_mended_while_it_was_stopped,
    a_job_that_has_changed_its_input_fails_instead_of_starting_over,
);

const PLACES: &str = "this = Path(os.__file__).with_name('this.py')\napp = Path(__file__).parent\n";
/// At the same size, and with its time put back.
const OVERWRITE: &str =
    "was = this.stat(); this.write_bytes(this.read_bytes().replace(b'Gur', b'Bad'))";

fn with_places(machine: &Machine, number: usize, text: &str) -> StandInSlot {
    machine.python_slot(number, &format!("{PLACES}{text}"))
}

fn damage_between_tasks_is_mended_before_the_next_reads_it(os: Os) {
    let machine = Machine::new(&probe::RELEASE, os);
    succeeds(&machine.python_slot(0, ""));
    let whole = snapshot(&machine.root());
    let library = machine.root().join(if os == Os::Linux { "lib/python3.9" } else { "Lib" });
    let this = fs::File::options().write(true).open(library.join("this.py")).unwrap();
    let time = this.metadata().unwrap().modified().unwrap();
    std::os::unix::fs::FileExt::write_all_at(&this, b"#", 0).unwrap();
    // Wine shows no time of a file's but the one that a writer can put back.
    if os == Os::Linux {
        this.set_modified(time).unwrap();
    }
    drop(this);
    fs::write(library.join("json/added.py"), "").unwrap();
    let check =
        "assert this.read_text()[0] == 's' and not (this.parent / 'json/added.py').exists()";
    let slot = with_places(&machine, 1, check);
    assert_has(&succeeds(&slot), &["json/added.py was added", "restoring 1 "]);
    assert_eq!(slot.read("started").unwrap(), "first middle last ");
    assert_eq!(snapshot(&machine.root()), whole);
}

fn damage_during_a_job_throws_all_its_work_away(os: Os) {
    let machine = Machine::new(&probe::STREAMS, os);
    let text = format!(
        "def first():\n    print('first'); append('early', '.'); append(Path.home() / 'early', '.')\n\
         def last():\n    if is_first_time('damage'):\n        {OVERWRITE}; append('tainted.csv', '.')\n    \
         print(this.read_text()[7:10], len((Path.home() / 'early').read_text())); checkpoint()\n"
    );
    let slot = with_places(&machine, 0, &text);
    assert_has(&succeeds_after_setbacks(&slot), &["running the job again from its start"]);
    assert_eq!(lines_of(&slot, "said"), ["first", "Gur 1"]);
    assert_eq!(slot.read("early").unwrap(), ".");
    assert_eq!(slot.read("tainted.csv"), None);
}

fn a_job_that_always_writes_into_its_install_fails_and_leaves_nothing_there(os: Os) {
    let machine = Machine::new(&probe::RELEASE, os);
    for place in ["state.dat", ".cache/state.dat", "__pycache__/f-1.py39.nbi"] {
        let text = format!(
            "def first():\n    kept = app / '{place}'; assert not kept.exists()\n    \
             kept.parent.mkdir(exist_ok=True); kept.touch()\n"
        );
        let log = fails(&with_places(&machine, 0, &text));
        assert_has(&log, &["no result can be trusted", "each time that the job ran"]);
        assert!(!log.contains("AssertionError") && !log.contains("starting task middle"), "{log}");
    }
}

fn touched_files_bytecode_and_waived_paths_cost_no_work(os: Os) {
    let machine = Machine::new(&probe::STREAMS, os);
    let text = "def first():\n    this.write_bytes(this.read_bytes()); this.chmod(0o444)\n    \
                (app / 'brief').touch(); (app / 'brief').unlink()\n    \
                for name in [app / '__pycache__/new.cpython-39.pyc', app / 'allowed/any', \
                Path(sys.prefix, 'var/cache/fontconfig/a.cache-8')]:\n        \
                name.parent.mkdir(parents=True, exist_ok=True); name.touch()\n";
    let log = succeeds(&with_places(&machine, 0, text));
    assert!(!log.contains("again") && !log.contains("restoring"), "{log}");

    // A folder that came with a cache is watched like any other.
    let stray = machine.root().join("var/cache/stray");
    fs::write(&stray, "").unwrap();
    succeeds(&machine.python_slot(1, ""));
    assert!(!stray.exists());
}

fn a_job_learns_of_damage_that_was_mended_while_it_was_stopped(os: Os) {
    let machine = Machine::new(&probe::RELEASE, os);
    let text = format!(
        "def last():\n    if is_first_time('damage'):\n        {OVERWRITE}\n        \
         append('damaged', '.'); wait_for('never')\n"
    );
    let slot = with_places(&machine, 0, &text);
    quit_at(&slot, "damaged");
    assert_has(&succeeds(&machine.python_slot(1, "")), &["restoring 1 "]);
    assert_has(&succeeds_after_setbacks(&slot), &["running the job again from its start"]);
    assert_eq!(slot.read("started").unwrap(), "first middle last ");
}

fn a_job_that_has_changed_its_input_fails_instead_of_starting_over(os: Os) {
    let text = format!("def first():\n    append('run.py', '#'); {OVERWRITE}\n");
    let slot_log = fails(&with_places(&Machine::new(&probe::RELEASE, os), 0, &text));
    assert_has(&slot_log, &["cannot start over", "its input run.py"]);
}

#[test]
fn a_stopped_job_learns_of_damage_to_an_install_that_was_removed_for_room() {
    struct Quiet;
    impl boincpack_launcher::install::InstallHost for Quiet {}
    let machine = Machine::with_shell();
    let store = InstallStore::new(&machine.host.project_dir());
    for (number, damage, runs) in [(0, "echo >$BOINCPACK_ENV/added", "."), (1, ":", "..")] {
        let line =
            format!("[ -e ../{number}.stop ] && exit; {damage}; : >../{number}.stop; sleep 100");
        let slot = machine.shell_slot(number, &line);
        quit_at(&slot, &format!("../{number}.stop"));
        assert!(store.evict(20 << 20, &Quiet) && !machine.root().exists());
        succeeds_after_setbacks(&slot);
        assert_eq!(slot.read("runs").unwrap(), runs);
    }
}

#[test]
fn an_earlier_launchers_install_is_hashed_once() {
    let machine = Machine::with_shell();
    succeeds(&machine.shell_slot(0, ":"));
    fs::remove_file(machine.state().join("stamps")).unwrap();
    fs::write(machine.root().join("lib/deep/right"), "wrong").unwrap();
    let check = "grep -q right $BOINCPACK_ENV/link";
    assert_has(&succeeds(&machine.shell_slot(0, check)), &["restoring 1 "]);
    // From then on, not even the packs are read.
    for pack in machine.offer.version.index.packs() {
        fs::remove_file(machine.host.project_dir().join(pack.file_name())).unwrap();
    }
    succeeds(&machine.shell_slot(0, check));
}

#[test]
fn a_pipe_in_a_files_place_holds_nothing_up() {
    let machine = Machine::with_shell();
    let pipe_at = |path: &Path| {
        let _ = fs::remove_file(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        output_of(Command::new("mkfifo").arg(path));
    };
    succeeds(&machine.shell_slot(0, "mkfifo state; sleep 0.5"));
    for name in ["ready", "stamps", "repairs", "writer", "pulse", "turn-0", "compiled.lock"] {
        pipe_at(&machine.state().join(name));
        let slot = machine.shell_slot(0, ":");
        let status = exit_of(&mut slot.start().unwrap());
        assert!(status == 0 || slot.stderr().contains("not a plain file"), "{}", slot.stderr());
        let _ = fs::remove_file(machine.state().join(name));
    }
    pipe_at(&machine.host.project_dir().join("bp-stray.index"));
    let slot = machine.shell_slot(0, ":");
    for name in ["milestones.json", "progress.json", "progress.new", "reserve", "unfinished-starts"]
    {
        pipe_at(&slot.folder.join("boincpack-work").join(name));
    }
    succeeds(&slot);
}
