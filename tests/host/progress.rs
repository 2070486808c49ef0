//! The figure, CPU time and checkpoints that the client is told.

use super::*;

on_both_systems!(
    weights_hold_and_a_restart_neither_repeats_a_task_nor_loses_a_checkpoints_figure,
    a_task_creeps_to_its_time_limit_which_counts_only_running_time,
    cpu_time_covers_the_whole_tree_and_checkpoints_are_reported,
);

fn weights_hold_and_a_restart_neither_repeats_a_task_nor_loses_a_checkpoints_figure(os: Os) {
    let text = "def first():\n    progress(0.5)\n    wait_for('go')\n\
                def last():\n    progress(0.1 if os.path.exists('again') else 0.8)\n    checkpoint()\n    wait_for('end')\n";
    let slot = Machine::warm_slot(os, text);
    let mut task = slot.start().unwrap();
    // The install was there, and so has no share.
    while_running(&slot, &mut task, "half of 30%", |task| is_about(figure(task), 0.15));
    touch(&slot, "go");
    while_running(&slot, &mut task, "50% and most of the rest", |task| is_about(figure(task), 0.9));
    let seen = task.reports.len();
    while_running(&slot, &mut task, "more reports", |task| task.reports.len() > seen + 1);
    drop(task);

    touch(&slot, "again");
    let mut task = slot.start().unwrap();
    while_running(&slot, &mut task, "the task reports less", |_| {
        slot.read("progress").is_some_and(|text| text.starts_with("0.1"))
    });
    let seen = task.reports.len();
    while_running(&slot, &mut task, "more reports", |task| task.reports.len() > seen + 2);
    assert!(
        task.reports.iter().all(|report| is_about(report.fraction_done, 0.9)),
        "{:?}",
        task.reports
    );
    touch(&slot, "end");
    assert_finishes(&slot, &mut task);
    assert_eq!(
        (slot.read("started").unwrap().as_str(), figure(&task)),
        ("first middle last last ", 1.0)
    );
}

fn a_task_creeps_to_its_time_limit_which_counts_only_running_time(os: Os) {
    let slot = Machine::warm_slot(os, "def middle():\n    wait_for('never')\n");
    let mut task = slot.start().unwrap();
    while_running(&slot, &mut task, "the figure creeps", |task| figure(task) > 0.31);
    task.request("suspend");
    while_running(&slot, &mut task, "the figure stands still", |task| {
        task.reports.iter().rev().take(4).all(|report| report.fraction_done == figure(task))
    });
    task.request("resume");
    assert_finishes(&slot, &mut task);
    assert!(slot.stderr().contains("task middle has reached its time limit"));
}

fn cpu_time_covers_the_whole_tree_and_checkpoints_are_reported(os: Os) {
    let text = "def last():\n    spawn('burn_then_wait')\n    wait_for('go')\n    checkpoint()\n    os.utime('checkpoint', (1e9, 1e9))\n    wait_for('end')\n";
    let mut slot = Machine::warm_slot(os, text);
    slot.init_overrides = "<wu_cpu_time>100</wu_cpu_time>".into();
    let mut task = slot.start().unwrap();
    while_running(&slot, &mut task, "the grandchild has worked", |_| slot.read("burnt").is_some());
    let seen = task.reports.len();
    while_running(&slot, &mut task, "more reports", |task| task.reports.len() > seen + 2);
    let before = *task.reports.last().unwrap();
    assert!(task.reports.iter().all(|report| report.checkpoint_cpu_time >= 100.0));
    // Wine keeps no account of a job's CPU time.
    assert!(os == Os::Windows || before.cpu_time > 101.4, "{before:?}");
    touch(&slot, "go");
    while_running(&slot, &mut task, "the checkpoint is reported", |task| {
        task.reports.last().unwrap().checkpoint_cpu_time > before.checkpoint_cpu_time
    });
    touch(&slot, "end");
    assert_finishes(&slot, &mut task);
    assert!(task.reports.is_sorted_by_key(|report| report.cpu_time));
}
