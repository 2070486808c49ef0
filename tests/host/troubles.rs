//! Signals, kills, moves and shortages: what passes must not fail a task, and the log tells the truth.

use std::os::unix::fs::MetadataExt;

use boincpack_boinc::slot::link_to;

use super::*;
use crate::support::{assert_has, can_trace};

on_both_systems!(
    a_tasks_signal_to_its_group_reaches_nothing_else,
    a_killed_task_runs_again_while_it_makes_progress,
    linked_outputs_arrive_after_the_data_directory_has_moved,
    the_log_has_the_tasks_last_bytes_however_it_ends,
    a_progress_file_is_never_removed,
);

fn a_tasks_signal_to_its_group_reaches_nothing_else(os: Os) {
    let signals = match os {
        Os::Linux => "[signal.SIGTERM, signal.SIGUSR1, signal.SIGINT]",
        Os::Windows => "[signal.SIGINT]",
    };
    let send = if os == Os::Linux { "os.kill(0, one)" } else { "os.kill(0, signal.CTRL_C_EVENT)" };
    let text = format!(
        "import signal\ndef first():\n    for one in {signals}:\n        \
         signal.signal(one, lambda *_: append('got', '.'))\n        {send}\n    wait_for('got')\n    time.sleep(1)\n"
    );
    succeeds(&Machine::warm_slot(os, &text));
}

#[test]
fn a_script_that_ends_itself_with_its_group_is_told_so_at_once() {
    let machine = Machine::with_shell();
    let slot = machine.shell_slot(0, "trap 'kill 0' EXIT");
    assert_has(&fails(&slot), &["sent to its own process group", "`kill 0`"]);
    assert_eq!(slot.read("runs").unwrap(), ".");
}

fn a_killed_task_runs_again_while_it_makes_progress(os: Os) {
    let kills = match os {
        Os::Linux => {
            "[lambda: os.kill(os.getpid(), 15), lambda: os.kill(os.getpid(), 9), lambda: os._exit(143)]"
        }
        Os::Windows => {
            "[lambda code=code: os._exit(code) for code in (0x40010004, -0x3ffffec6, -0x3ffffebe, -0x3ffffd95)]"
        }
    };
    let text = format!(
        "def first():\n    runs = len(Path('started').read_text().split())\n    \
         progress(min(runs, 3) / 10)\n    kills = {kills}\n    kills[runs % len(kills)]()\n"
    );
    let slot = Machine::warm_slot(os, &text);
    // Three runs make progress, and the kill that ends the third is the first of five.
    for _ in 0..6 {
        assert_has(&postpones(&slot), &["will run again"]);
    }
    assert_has(&fails(&slot), &["killed 7 times"]);
}

#[test]
fn a_kill_that_takes_the_launcher_too_ends_in_a_failure() {
    let machine = Machine::with_shell();
    for signal in [libc::SIGKILL, libc::SIGTERM] {
        let line = format!("kill -{signal} $(cut -d' ' -f4 /proc/$PPID/stat); sleep 100");
        let slot = machine.shell_slot(signal as usize, &line);
        for _ in 0..95 {
            assert_eq!(exit_of(&mut slot.start().unwrap()), 128 + signal);
        }
        assert_has(&fails(&slot), &["killed 95 times with no progress"]);
    }
}

#[test]
fn a_task_that_ran_out_of_disk_and_cleaned_up_waits_for_room_but_not_for_ever() {
    let machine = Machine::with_shell();
    let slot = machine.shell_slot(0, "cp runs /dev/full");
    for _ in 0..4 {
        assert_has(&postpones(&slot), &["ran out of disk"]);
    }
    assert_has(&fails(&slot), &["the disk is full"]);
}

fn linked_outputs_arrive_after_the_data_directory_has_moved(os: Os) {
    let mut machine = Machine::new(&probe::RELEASE, os);
    let text = "def first():\n    append('running', '.')\n    wait_for('go')\n";
    let slot = machine.python_slot(0, text);
    fs::write(slot.folder.join("result"), link_to(Path::new("../../projects/stand-in/sent")))
        .unwrap();
    let mut task = slot.start().unwrap();
    while_running(&slot, &mut task, "the task runs", |_| slot.read("running").is_some());
    task.request("quit");
    exit_of(&mut task);

    let kept = machine.sandbox.path("kept");
    let moved = machine.sandbox.path("moved");
    fs::rename(&slot.folder, &kept).unwrap();
    fs::rename(std::mem::replace(&mut machine.host.data_dir, moved), &machine.host.data_dir)
        .unwrap();
    let slot = machine.python_slot(0, text);
    fs::remove_dir_all(&slot.folder).unwrap();
    fs::rename(kept, &slot.folder).unwrap();
    touch(&slot, "go");
    assert!(!succeeds(&slot).contains("virus"));
    assert_eq!(fs::read(machine.host.project_dir().join("sent")).unwrap(), b"done");
}

#[test]
fn a_data_directory_may_move_under_a_running_task() {
    let machine = Machine::with_shell();
    let mut slot = machine.shell_slot(0, "until [ -e go ]; do sleep 0.1; done; helper");
    let mut task = slot.start().unwrap();
    while_running(&slot, &mut task, "the task runs", |_| slot.read("runs").is_some());
    fs::rename(&machine.host.data_dir, machine.sandbox.path("moved")).unwrap();
    slot.folder = machine.sandbox.path("moved/slots/0");
    touch(&slot, "go");
    assert_finishes(&slot, &mut task);
    assert_has(&slot.stderr(), &["the data directory has moved", "helped"]);
    assert!(!machine.host.data_dir.exists());
}

#[test]
fn python_and_its_commands_run_from_a_path_with_a_colon() {
    let sandbox = Sandbox::new();
    let data_dir = sandbox.path("disk:2;b");
    let machine = Machine::at(sandbox, data_dir, &probe::WITH_PIP, Os::Linux);
    let text = "for line in ['python -c \"import ssl, sys; assert sys.version_info[1] == 9\"', 'pip --version']:\n    \
                subprocess.run(line, shell=True, check=True)\n";
    assert_has(&succeeds(&machine.python_slot(0, text)), &["(python 3.9)"]);
}

/// Root may remove anything, so the launcher then runs as another user.
#[test]
fn an_unused_install_goes_though_it_has_become_read_only() {
    let mut machine = Machine::new(&CHECKED[0], Os::Linux);
    succeeds(&machine.slot(0));
    let old_root = machine.root();
    let old = machine.upgrade(&SHELL);
    machine.delete_files_of(&old);
    let slot = machine.shell_slot(1, ":");
    let mut as_user: &[&str] = &[];
    if old_root.metadata().unwrap().uid() == 0 {
        output_of(Command::new("chown").args(["-R", "65534"]).arg(&machine.sandbox.root));
        as_user = &["setpriv", "--reuid=65534"];
    }
    output_of(
        Command::new("chmod").args(["-R", "a-w"]).arg(machine.host.project_dir().join("boincpack")),
    );
    assert_eq!(machine.run_alone(&slot, as_user), Some(0), "{}", slot.stderr());
    assert!(!old_root.exists() && machine.installs().len() == 2, "{}", slot.stderr());
}

#[test]
fn a_shortage_is_named_and_no_pack_is_blamed() {
    // Each limit on files is met at another call.
    let on_files = ["--nofile=6", "--nofile=7", "--nofile=8"].map(|limit| (limit, "open files"));
    for (limit, cause) in [("--as=16000000", "short of memory")].into_iter().chain(on_files) {
        let machine = Machine::with_shell();
        let slot = machine.shell_slot(0, ":");
        assert_eq!(machine.run_alone(&slot, &["prlimit", limit]), Some(195), "{}", slot.stderr());
        assert!(
            slot.stderr().contains(cause) && !slot.stderr().contains("damaged"),
            "{}",
            slot.stderr()
        );
        succeeds(&machine.shell_slot(1, ":"));
    }
}

fn the_log_has_the_tasks_last_bytes_however_it_ends(os: Os) {
    let print = "sys.stdout.write('x' * size + 'a\\0b last words'); append('printed', '.')";
    for size in [10, 9 << 20] {
        let start = format!("def first():\n    size = {size}; {print}\n");
        assert_has(&succeeds(&Machine::warm_slot(os, &start)), &["xa\\0b last words\nboincpack: "]);

        let slot = Machine::warm_slot(os, &format!("{start}    wait_for('never')\n"));
        let mut task = slot.start().unwrap();
        while_running(&slot, &mut task, "it has printed", |_| slot.read("printed").is_some());
        task.request("abort");
        assert_eq!(exit_of(&mut task), 194);
        assert_has(&slot.stderr(), &["last words\nboincpack: aborted"]);
        assert_eq!(slot.stderr().contains("left out here"), size > 10);
    }
}

/// The first and the last task share the file, and the last must not start at the first one's figure.
fn a_progress_file_is_never_removed(os: Os) {
    let text = "def first():\n    progress(1)\ndef last():\n    append('kept', Path('progress').read_text())\n    wait_for('go')\n";
    let slot = Machine::warm_slot(os, text);
    let mut task = slot.start().unwrap();
    while_running(&slot, &mut task, "the last task runs", |_| slot.read("kept").is_some());
    let seen = task.reports.len();
    while_running(&slot, &mut task, "more reports", |task| task.reports.len() > seen + 2);
    assert_eq!((figure(&task), slot.read("kept").unwrap().trim()), (0.5, "1"));
}

#[test]
fn a_checkpoint_that_is_also_the_progress_file_survives_a_restart() {
    let machine = Machine::with_shell();
    let slot = machine.shell_slot(0, "cat state && exit; echo 'step 500 0.5' >state; sleep 100");
    let mut task = slot.start().unwrap();
    while_running(&slot, &mut task, "the figure is read", |task| figure(task) > 0.4);
    task.terminate();
    exit_of(&mut task);
    assert_has(&succeeds(&slot), &["step 500"]);
}

#[test]
fn files_in_subfolders_are_on_disk_before_a_task_counts_as_done() {
    needs!(boincpack_trial::is_installed("strace"), "strace");
    if !can_trace() {
        skip!("this machine lets no process trace another");
    }
    let machine = Machine::with_shell();
    let slot = machine.shell_slot(0, "mkdir -p a/b; echo 1 >a/b/out; chmod 444 a/b/out");
    let trace = ["strace", "-f", "-y", "-o", "../trace", "-e", "trace=fsync,rename"];
    assert_eq!(machine.run_alone(&slot, &trace), Some(0));
    let calls = slot.read("../trace").unwrap();
    assert_has(&calls[..calls.rfind("milestones.json").unwrap()], &["/a/b/out>", "/a/b>"]);
}
