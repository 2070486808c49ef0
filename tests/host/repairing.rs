//! A repair makes the install equal to its listing, and earns the job another run.

use std::os::unix::fs::PermissionsExt;

use super::*;
use crate::support::{assert_has, snapshot};

on_both_systems!(
    whatever_differs_is_repaired_and_the_task_runs_again,
    caches_are_no_damage_and_go_only_when_tasks_keep_failing,
    a_task_that_ends_well_without_its_output_gets_a_repair_too,
);

/// Each name with its type and mode, and each file's hash.
fn likeness(root: &Path) -> impl PartialEq + std::fmt::Debug + use<> {
    let entries = walkdir::WalkDir::new(root).sort_by_file_name().into_iter().map(Result::unwrap);
    let modes = entries
        .map(|entry| (entry.path().to_owned(), entry.metadata().unwrap().permissions().mode()));
    (Vec::from_iter(modes), snapshot(root))
}

/// Another mode changes no result, and so costs no finished work.
fn what_runs_again(damage: &str) -> &'static str {
    if damage.contains("chmod") { "running the task again" } else { "running the job again" }
}

fn whatever_differs_is_repaired_and_the_task_runs_again(os: Os) {
    let machine = Machine::new(&probe::RELEASE, os);
    succeeds(&machine.python_slot(0, ""));
    let whole = likeness(&machine.root());
    let damages = [
        "(lib / 'added.py').touch()",
        "(lib / 'added/deep').mkdir(parents=True); (lib / 'added/deep/f').touch(0o444)",
        "os.remove(lib / 'this.py'); os.makedirs(lib / 'this.py/deep')",
        "shutil.rmtree(lib / 'sqlite3'); (lib / 'sqlite3').touch()",
        "os.chmod(lib / 'this.py', 0o444)",
    ];
    for (number, damage) in damages.into_iter().enumerate() {
        let text = format!(
            "import shutil\nlib = Path(os.__file__).parent\n\
             if is_first_time('{number}'):\n    {damage}; sys.exit(1)\n"
        );
        assert_has(&succeeds(&machine.python_slot(1, &text)), &[what_runs_again(damage)]);
        assert_eq!(likeness(&machine.root()), whole, "{damage}");
    }
}

#[test]
fn links_folders_and_modes_are_repaired() {
    let machine = Machine::with_shell();
    succeeds(&machine.shell_slot(0, ":"));
    let whole = likeness(&machine.root());
    let outside = machine.sandbox.path("outside");
    crate::support::write(&outside.join("right"), "theirs");
    for damage in [
        "rmdir empty",
        "ln -sfn lib/large link",
        "rm link; mkdir link",
        "rm lib/deep/right; mkfifo lib/deep/right",
        &format!("rm -r lib/deep; ln -s {} lib/deep", outside.display()),
        "chmod 755 lib/large",
        "chmod 555 lib/deep",
        "chmod 777 lib/deep",
        &format!("cd ..; rm -r $BOINCPACK_ENV; ln -s {} $BOINCPACK_ENV", outside.display()),
        "touch \"$(printf 'caf\\351')\"",
    ] {
        let line =
            format!("rm ../mark && exit; touch ../mark; cd $BOINCPACK_ENV; {damage}; exit 1");
        assert_has(&succeeds(&machine.shell_slot(1, &line)), &[what_runs_again(damage)]);
        assert_eq!(likeness(&machine.root()), whole, "{damage}");
    }
    assert_eq!(fs::read(outside.join("right")).unwrap(), b"theirs");
}

fn caches_are_no_damage_and_go_only_when_tasks_keep_failing(os: Os) {
    let machine = Machine::new(&probe::RELEASE, os);
    let text =
        "(Path(os.__file__).parent / '__pycache__/own.cpython-39.pyc').touch()\nsys.exit(1)\n";
    let has_cache =
        || snapshot(&machine.root()).keys().any(|path| path.ends_with("/own.cpython-39.pyc"));
    for stays in [true, false] {
        let slot = machine.python_slot(0, text);
        assert_has(&fails(&slot), &["the install is whole"]);
        assert_eq!((slot.read("started").unwrap().as_str(), has_cache()), ("first ", stays));
    }
}

fn a_task_that_ends_well_without_its_output_gets_a_repair_too(os: Os) {
    let text = "def last():\n    if is_first_time('damage'):\n        \
                (Path(os.__file__).parent / 'added.py').touch(); os.remove('result')\n";
    let log = succeeds_after_setbacks(&Machine::new(&probe::RELEASE, os).python_slot(0, text));
    assert_has(&log, &["without writing result", "running the job again"]);
}
