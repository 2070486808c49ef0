//! Bad batches, bad hosts and chains, on BOINC's own daemons with twenty played hosts.

use std::time::{Duration, Instant};

use boincpack_classes::{Host, HostCard};
use boincpack_pack::Digest;
use boincpack_target::{ComputeCapability, Os};
use serde_json::{Value, json};

use super::RELEASE;
use super::played_host::{Played, PlayedHost};
use super::project::RealProject;
use crate::builder::ready_folder;
use crate::support::{Sandbox, assert_has};

const SUBMIT: &str = "batch submit jobs --app Demobeta --name b --project p";
const OLD_DRIVER: u32 = 47005;

/// `keys` are more of `[workunit]`.
fn recipe(keys: &str, jobs: usize) -> Sandbox {
    let sandbox = ready_folder(r#"["linux-cuda113"]"#);
    sandbox.add_tables(&format!("[workunit]\ninputs = [\"in\"]\nfpops_estimate = 1e14\n{keys}"));
    sandbox.write("r/sample/in", "0");
    (0..jobs).for_each(|job| sandbox.write(&format!("jobs/{job}"), job.to_string()));
    sandbox
}

/// Publishes, and has twenty hosts call once. Every fifth has an old driver.
fn start(project: &RealProject) -> Vec<PlayedHost> {
    project.sandbox.ok(RELEASE);
    project.sandbox.ok("publish dist --project p --set-up");
    let hosts = (0..20).map(|number| {
        let card = HostCard {
            capability: ComputeCapability::of_architecture([75, 86][number % 2]),
            cuda_version: 11040,
            ram_mib: 8000,
            driver_version: if number % 5 == 2 { OLD_DRIVER } else { 55054 },
        };
        let mut host = PlayedHost::new(
            Os::Linux,
            Host { is_old_windows: false, libc_version: 236, card: Some(card), opencl: None },
        );
        host.account = format!("{number:032}");
        project.add_volunteer(&host.account);
        host.work(project, number, 1, |_| Played::Silence);
        host
    });
    hosts.collect()
}

/// Each host asks in turn, until `is_over` says so of the project's first batch. `play` gets a host's
/// place and a task's input.
fn play(
    project: &RealProject,
    hosts: &mut [PlayedHost],
    play: impl Fn(usize, &str) -> Played,
    mut is_over: impl FnMut(&Value) -> bool,
) {
    let started = Instant::now();
    loop {
        for (number, host) in hosts.iter_mut().enumerate() {
            host.work(project, number, 600, |input| play(number, input));
        }
        let status = &project.sandbox.json("batch status --project p")["batches"][0];
        eprintln!(
            "{:4.0} s: {} tasks sent; {status}",
            started.elapsed().as_secs_f64(),
            tasks_sent(project)
        );
        if is_over(status) {
            return;
        }
        assert!(
            started.elapsed() < Duration::from_secs(900),
            "{}",
            project.sandbox.ok("batch status --project p")
        );
    }
}

fn tasks_sent(project: &RealProject) -> usize {
    project.sql("SELECT COUNT(*) FROM result WHERE sent_time > 0").parse().unwrap()
}

fn failure(exception: &str, host: usize, input: &str) -> Played {
    Played::Failure(format!(
        "boincpack: failed: task main exited with status 1. Its last output:\n      \
         File \"/home/{host}/app/run.py\", line 9, in main\n        step(x)\n    {exception} {input} at 0x7f{host}"
    ))
}

fn double(input: &str) -> Played {
    Played::Output((2 * input.parse::<u64>().unwrap()).to_string())
}

fn has_ended(status: &Value) -> bool {
    assert!(status["stage"]["paused"].is_null(), "{status}");
    status["waiting"] == 0 && status["running"] == 0
}

fn assert_all_doubled(sandbox: &Sandbox, jobs: usize) {
    assert_eq!(sandbox.json("batch fetch b --out out --project p")["fetched"], jobs);
    (0..jobs)
        .for_each(|job| assert_eq!(sandbox.read(&format!("out/{job}/out")), (2 * job).to_string()));
}

fn bad_batch(keys: &str) {
    let sandbox = recipe(keys, 500);
    let Some(project) = RealProject::fresh(&sandbox) else { return };
    let mut hosts = start(&project);
    sandbox.ok(SUBMIT);
    let mut rounds_paused = 0;
    play(
        &project,
        &mut hosts,
        |host, input| failure("TypeError: bad", host, input),
        |status| {
            rounds_paused += usize::from(status["stage"]["paused"].is_string());
            rounds_paused == 4
        },
    );
    eprintln!("{}{}", sandbox.ok("batch status --project p"), sandbox.ok("failures --project p"));
    let cost = tasks_sent(&project);
    eprintln!("500 bad jobs cost {cost} tasks.");
    assert!(cost <= 50);
    let groups = &sandbox.json("failures --project p")["apps"][0]["groups"];
    assert_eq!((groups.as_array().unwrap().len(), &groups[0]["count"]), (1, &json!(cost)));
    assert_has(&sandbox.ok("batch status --project p"), &["TypeError: bad", "run.py:9"]);

    sandbox.ok("batch resume b --project p");
    play(&project, &mut hosts, |_, input| double(input), has_ended);
    assert_all_doubled(&sandbox, 500);
}

#[test]
#[ignore = "needs a BOINC server"]
fn five_hundred_bad_jobs_cost_at_most_50_tasks_and_all_finish_once_resumed() {
    bad_batch("outputs = [\"out\"]");
}

#[test]
#[ignore = "needs a BOINC server"]
fn the_same_holds_with_a_quorum() {
    bad_batch("outputs = [\"out\"]\nquorum = 2");
}

#[test]
#[ignore = "needs a BOINC server"]
fn five_hundred_good_jobs_finish_though_the_first_two_hosts_fail_and_never_report() {
    let sandbox = recipe("outputs = [\"out\"]", 500);
    let Some(project) = RealProject::fresh(&sandbox) else { return };
    let mut hosts = start(&project);
    sandbox.ok(SUBMIT);
    let behaviour = |host, input: &str| match host {
        0 => Played::Silence,
        1 => failure("OSError: broken", host, input),
        _ => double(input),
    };
    play(&project, &mut hosts, behaviour, has_ended);
    assert_all_doubled(&sandbox, 500);
    eprintln!(
        "The two hosts got {} and {} of {} tasks.",
        hosts[0].classes.len(),
        hosts[1].classes.len(),
        tasks_sent(&project)
    );
    assert!(hosts[..2].iter().all(|host| !host.classes.is_empty()));
}

#[test]
#[ignore = "needs a BOINC server"]
fn a_fault_on_one_driver_is_put_down_to_that_driver() {
    let sandbox = recipe("outputs = [\"out\"]", 500);
    let Some(project) = RealProject::fresh(&sandbox) else { return };
    let mut hosts = start(&project);
    sandbox.ok(SUBMIT);
    let behaviour = |host, input: &str| {
        if host % 5 == 2 { failure("RuntimeError: launch", host, input) } else { double(input) }
    };
    play(&project, &mut hosts, behaviour, has_ended);
    assert_all_doubled(&sandbox, 500);
    eprintln!("{}{}", sandbox.ok("failures --project p"), sandbox.ok("status --project p"));
    let shared = &sandbox.json("failures --project p")["apps"][0]["groups"][0]["shared"];
    assert_eq!(
        (shared.as_array().unwrap().len(), &shared[0]["trait"], &shared[0]["values"]),
        (1, &json!("driver"), &json!(["470.05"]))
    );
}

#[test]
#[ignore = "needs a BOINC server"]
fn a_beta_tests_itself_with_few_tasks_and_can_then_be_promoted() {
    let sandbox = recipe("outputs = [\"out\"]", 0);
    let Some(project) = RealProject::fresh(&sandbox) else { return };
    let mut hosts = start(&project);
    let promote = "promote --app Demo --project p --out stable";
    sandbox.fails(promote, &["no successful result"]);
    sandbox.ok("publish dist --project p --test");
    play(&project, &mut hosts, |_, input| double(input), has_ended);
    assert!((5..30).contains(&tasks_sent(&project)));
    sandbox.ok(promote);
}

#[test]
#[ignore = "needs a BOINC server"]
fn ten_chains_of_five_steps_end_right_though_the_daemons_are_killed_at_seeded_moments() {
    let sandbox = recipe("outputs = [\"in\"]\nchain = { in = \"in\" }\nquorum = 2", 10);
    let Some(project) = RealProject::fresh(&sandbox) else { return };
    let mut hosts = start(&project);
    sandbox.ok(&format!("{SUBMIT} --steps 5"));
    let has_finished = std::sync::atomic::AtomicBool::new(false);
    let kills = std::thread::scope(|threads| {
        let killer = threads.spawn(|| {
            let seeds =
                (0usize..).take_while(|_| !has_finished.load(std::sync::atomic::Ordering::Relaxed));
            seeds.map(|seed| kill_a_daemon(&sandbox, seed)).sum::<usize>()
        });
        let playing = std::panic::AssertUnwindSafe(|| {
            play(&project, &mut hosts, |_, input| Played::Output(format!("{input}+")), has_ended)
        });
        let outcome = std::panic::catch_unwind(playing);
        has_finished.store(true, std::sync::atomic::Ordering::Relaxed);
        outcome.unwrap();
        killer.join().unwrap()
    });
    eprintln!("Daemons were killed {kills} times.");
    assert_eq!(sandbox.json("batch fetch b --out out --project p")["fetched"], 50);
    for (chain, step) in (0..50).map(|number| (number / 5, 1 + number % 5)) {
        assert_eq!(
            sandbox.read(&format!("out/{chain}/step-00{step}/in")),
            format!("{chain}{}", "+".repeat(step))
        );
    }
    assert_eq!(project.sql("SELECT COUNT(*) FROM workunit"), "50");
}

/// Kills one, and lets `bin/start` bring it back as BOINC's cron job would. A daemon does its work as it
/// starts, so most kills come within its first moments. Counts the kills.
fn kill_a_daemon(sandbox: &Sandbox, seed: usize) -> usize {
    let [which, moment, is_fresh, ..] = Digest::of_json(&seed).0;
    let name = [
        "boincpack-pace",
        "Demobeta_assimilator",
        "boincpack-pace",
        "Demobeta_validator",
        "transitioner",
    ][usize::from(which) % 5];
    let kill = || {
        let folder = format!(
            "p/pid_{}",
            crate::support::output_of(&mut std::process::Command::new("hostname")).trim()
        );
        let id = sandbox.read(&format!("{folder}/{name}.pid")).trim().parse().unwrap();
        // SAFETY: takes no pointer, and the id is that of a daemon which this test has started.
        unsafe { libc::kill(id, libc::SIGKILL) };
        std::thread::sleep(Duration::from_millis(100));
        let mut start = sandbox.command(sandbox.path("p/bin/start"));
        assert!(
            start
                .current_dir(sandbox.path("p"))
                .stdout(std::process::Stdio::null())
                .status()
                .unwrap()
                .success()
        );
    };
    std::thread::sleep(Duration::from_millis(10 * u64::from(moment)));
    kill();
    if is_fresh % 4 > 0 {
        std::thread::sleep(Duration::from_millis(u64::from(moment) / 2));
        kill();
    }
    1 + usize::from(is_fresh % 4 > 0)
}

/// Its figures are printed and not judged, as no test measures speed.
#[test]
#[ignore = "needs a BOINC server"]
fn bench_reads_a_million_results() {
    let sandbox = recipe("outputs = [\"out\"]", 0);
    let Some(project) = RealProject::fresh(&sandbox) else { return };
    sandbox.ok(RELEASE);
    sandbox.ok("publish dist --project p --set-up");
    project.run("bin/stop");
    eprintln!("{}", sandbox.ok("bench r --results p"));
    assert_eq!(project.sql("SELECT COUNT(*) FROM result"), "1000000");
}
