//! A restart gives the result of one run.

use super::*;
use crate::support::assert_has;

on_both_systems!(
    a_task_with_no_checkpoint_starts_over_with_none_of_its_old_output,
    stdout_goes_back_to_the_checkpoint_however_closely_more_follows_it,
    a_task_whose_checkpoint_is_gone_starts_over,
    progress_goes_back_to_the_checkpoint_and_no_further,
    time_that_a_restart_threw_away_does_not_count_against_the_limit,
    a_task_may_replace_its_progress_file_as_often_as_it_likes,
);

fn a_task_with_no_checkpoint_starts_over_with_none_of_its_old_output(os: Os) {
    // It would skip the lines that it has printed, if its own note of them were still there.
    let text = "def first():\n    for line in range(len(Path('note').read_text()) if os.path.exists('note') else 0, 4):\n        \
                print(line); append('note', '.')\n        \
                if line == 1 and is_first_time('stop'):\n            append('stop', '.'); wait_for('never')\n";
    let machine = Machine::new(&probe::STREAMS, os);
    let slot = machine.python_slot(0, text);
    quit_at(&slot, "stop");
    succeeds(&slot);
    assert_eq!(lines_of(&slot, "said"), ["0", "1", "2", "3"]);
}

#[test]
fn an_output_that_is_appended_to_starts_empty_unless_the_task_may_be_resuming() {
    let sandbox = Sandbox::new();
    sandbox.recipe(r#"["linux-cuda113"]"#, "from = \"env\"", "work");
    sandbox.add_tables("[workunit]\noutputs = [\"out\"]");
    sandbox.write("r/env/bin/work", "#!/bin/sh\neval \"$1\"\n");
    sandbox.ok("release r --quick");
    let machine = Machine::new(&sandbox.path("dist"), Os::Linux);
    for (number, start) in
        ["mktemp; echo 1 >>out", "[ -e own ] || { echo 1 >>out; : >own; }"].iter().enumerate()
    {
        let stop = format!("[ -e ../{number}.stop ] || {{ : >../{number}.stop; sleep 100; }}");
        let slot = machine.shell_slot(number, &format!("{start}; {stop}; echo 2 >>out"));
        quit_at(&slot, &format!("../{number}.stop"));
        succeeds(&slot);
        assert_eq!(lines_of(&slot, "out"), ["1", "2"], "{start}");
    }
}

#[test]
fn a_task_that_has_written_over_its_input_starts_over_from_the_first_bytes() {
    let sandbox = Sandbox::new();
    sandbox.recipe(r#"["linux-cuda113"]"#, "from = \"env\"", "work");
    sandbox.add_tables("[workunit]\ninputs = [\"state\"]\noutputs = [\"state\"]\noptional = [\"state\"]\nchain = { state = \"state\" }");
    sandbox.write("r/env/bin/work", "#!/bin/sh\neval \"$1\"\n");
    sandbox.ok("release r --quick");
    let machine = Machine::new(&sandbox.path("dist"), Os::Linux);
    for (number, lines) in [&["2"][..], &["1", "2"]].into_iter().enumerate() {
        let stop = format!("[ -e ../{number}.stop ] || {{ : >../{number}.stop; sleep 100; }}");
        let slot = machine.shell_slot(number, &format!("echo 2 >>state; {stop}"));
        if lines.len() > 1 {
            std::fs::write(slot.folder.join("state"), "1\n").unwrap();
        }
        quit_at(&slot, &format!("../{number}.stop"));
        succeeds(&slot);
        assert_eq!(lines_of(&slot, "state"), lines);
    }
}

fn stdout_goes_back_to_the_checkpoint_however_closely_more_follows_it(os: Os) {
    let text = "def first():\n    print('first')\n\
                def last():\n    done = int(Path('checkpoint').read_text()) if os.path.exists('checkpoint') else 0\n    \
                for line in range(done, 12):\n        print('line', end=' ')\n        \
                if line == 3:\n            time.sleep(1)\n        print(line)\n        \
                if line in (2, 6):\n            Path('checkpoint').write_text(str(line + 1))\n        \
                if line == 8:\n            time.sleep(1)\n        \
                if line in (5, 10) and is_first_time(f'stop{line}'):\n            \
                append(f'stop{line}', '.'); wait_for('never')\n";
    let machine = Machine::new(&probe::STREAMS, os);
    let slot = machine.python_slot(0, text);
    quit_at(&slot, "stop5");
    let mut task = slot.start().unwrap();
    while_running(&slot, &mut task, "it stops again", |_| slot.read("stop10").is_some());
    task.kill();
    exit_of(&mut task);
    pause(1.0);
    succeeds(&slot);
    let lines = (0..12).map(|line| format!("line {line}"));
    assert_eq!(
        lines_of(&slot, "said"),
        Vec::from_iter(["first".to_owned()].into_iter().chain(lines))
    );
}

fn a_task_whose_checkpoint_is_gone_starts_over(os: Os) {
    let text = "def last():\n    print(1); checkpoint(); time.sleep(1); print(2); os.remove('checkpoint')\n    \
                if is_first_time('stop'):\n        append('stop', '.'); wait_for('never')\n";
    let machine = Machine::new(&probe::STREAMS, os);
    let slot = machine.python_slot(0, text);
    quit_at(&slot, "stop");
    succeeds_after_setbacks(&slot);
    assert_eq!(lines_of(&slot, "said"), ["1", "2"]);
}

#[test]
fn stdout_is_never_cut_under_a_task_that_keeps_its_place_in_an_input() {
    let text = "def first():\n    print(1); append('run.py', '#'); append('stop', '.'); wait_for('never')\n";
    let machine = Machine::new(&probe::STREAMS, Os::Linux);
    let slot = machine.python_slot(0, text);
    quit_at(&slot, "stop");
    assert_has(&fails(&slot), &["no checkpoint for its stdout", "cannot start over"]);
}

#[test]
fn a_task_that_answers_a_shutdown_with_status_0_has_not_finished() {
    let machine = Machine::with_shell();
    for _ in 0..10 {
        let slot = machine.shell_slot(0, "kill $(cut -d' ' -f4 /proc/$PPID/stat); exit 0");
        assert_eq!(exit_of(&mut slot.start().unwrap()), 128 + libc::SIGTERM);
        slot.start().map(|mut task| exit_of(&mut task)).unwrap();
        assert_eq!(slot.read("runs").unwrap(), "..");
    }
}

fn progress_goes_back_to_the_checkpoint_and_no_further(os: Os) {
    let text = "def first():\n    if is_first_time('first'):\n        progress(0.9); wait_for('never')\n    \
                append('first-again', '.'); wait_for('go')\n\
                def last():\n    if is_first_time('last'):\n        progress(0.4); checkpoint(); wait_for('on')\n        \
                progress(0.8); wait_for('never')\n    append('last-again', '.'); wait_for('end')\n";
    let slot = Machine::warm_slot(os, text);
    let reach = |task: &mut RunningTask, expected: f64| {
        while_running(&slot, task, "the figure rises", |task| is_about(figure(task), expected));
    };
    let restart = |mut task: RunningTask, sign: &str, expected: f64| {
        task.request("quit");
        exit_of(&mut task);
        let mut task = slot.start().unwrap();
        while_running(&slot, &mut task, "it runs again", |_| slot.read(sign).is_some());
        let seen = task.reports.len();
        while_running(&slot, &mut task, "more reports", |task| task.reports.len() > seen + 2);
        let reports = &task.reports;
        assert!(
            reports.iter().all(|report| is_about(report.fraction_done, expected)),
            "{reports:?}"
        );
        task
    };
    let mut task = slot.start().unwrap();
    reach(&mut task, 0.27);
    let mut task = restart(task, "first-again", 0.0);
    touch(&slot, "go");
    reach(&mut task, 0.7);
    pause(0.5);
    touch(&slot, "on");
    reach(&mut task, 0.9);
    let mut task = restart(task, "last-again", 0.7);
    touch(&slot, "end");
    assert_finishes(&slot, &mut task);
    assert_eq!(slot.read("started").unwrap(), "first first middle last last ");
}

/// The figure creeps with the same clock, so it shows how much of the limit is spent.
fn time_that_a_restart_threw_away_does_not_count_against_the_limit(os: Os) {
    let slot = Machine::warm_slot(os, "def middle():\n    wait_for('never')\n");
    let mut task = slot.start().unwrap();
    while_running(&slot, &mut task, "half the limit is spent", |task| figure(task) > 0.38);
    task.request("quit");
    exit_of(&mut task);
    let mut task = slot.start().unwrap();
    assert_finishes(&slot, &mut task);
    let figures = Vec::from_iter(task.reports.iter().map(|report| report.fraction_done));
    assert!(figures.iter().any(|figure| (0.301..0.37).contains(figure)), "{figures:?}");
    assert_has(&slot.stderr(), &["has reached its time limit"]);
}

fn a_task_may_replace_its_progress_file_as_often_as_it_likes(os: Os) {
    let text = "def first():\n    end = time.time() + 6\n    while time.time() < end:\n        \
                Path('new').write_text('0.5'); os.replace('new', 'progress')\n";
    let slot = Machine::warm_slot(os, text);
    let mut task = slot.start().unwrap();
    assert_finishes(&slot, &mut task);
    assert!(task.reports.iter().any(|report| is_about(report.fraction_done, 0.15)));
}
