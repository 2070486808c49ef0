//! Batches on BOINC's own daemons, from a project as `make_project` leaves it.

use std::time::{Duration, Instant};

use boincpack_classes::Host;
use boincpack_target::Os;
use boincpack_trial::client::{ACCOUNT_KEY, RealClient};

use super::RELEASE;
use super::played_host::{Played, PlayedHost};
use super::project::RealProject;
use crate::builder::ready_folder;
use crate::project::kills::{kill_fetch, kill_submit};
use crate::project::publishing::start_sshd;
use crate::support::{BOINCPACK, Sandbox, assert_has, output_of, wait_until};

const JOBS: usize = 200;
const ARGUMENT: &str = "it's <a> & \"é\"";

/// A job's right result is its input, followed by `.1234567`.
fn recipe() -> Sandbox {
    let sandbox = ready_folder(r#"["linux-cpu"]"#);
    sandbox.write("r/env/bin/tool", "#!/bin/sh\necho \"given [$*]\" $(ls same empty) >&2\necho \"energy,$(cat in).1234567\" >energy.csv\n");
    sandbox.add_tables(
        "[workunit]\ninputs = [\"in\", \"same\", \"empty\"]\noptional = [\"same\", \"empty\"]\noutputs = [\"energy.csv\"]\n\
         quorum = 2\nfpops_estimate = 1e13\n[validate]\n\"energy.csv\" = { relative = 1e-6 }",
    );
    sandbox
}

/// Twelve hosts work until the batch `b` has ended. Two of them return wrong numbers, and the
/// others differ in the ninth digit. Gives the ids of those two.
fn play_until_done(project: &RealProject, between_rounds: impl Fn()) -> Vec<u64> {
    let mut hosts = Vec::from_iter((0..12).map(|number| {
        let mut host = PlayedHost::new(
            Os::Linux,
            Host { is_old_windows: false, libc_version: 236, card: None, opencl: None },
        );
        host.account = format!("{number:032}");
        project.add_volunteer(&host.account);
        host
    }));
    let started = Instant::now();
    while project.sandbox.json("batch status b --project p")["batches"][0]["succeeded"] != JOBS {
        assert!(
            started.elapsed() < Duration::from_secs(900),
            "{}",
            project.sandbox.ok("batch status --project p")
        );
        for (number, host) in hosts.iter_mut().enumerate() {
            host.work(project, number, 2500, |input| {
                Played::Output(match number {
                    0 => format!("energy,{input}.124\n"),
                    6 if input.ends_with('0') => "energy,nan\n".to_owned(),
                    6 => format!("energy,{input}.122\n"),
                    _ => format!("energy,{input}.12345{}7\r\n", number % 10),
                })
            });
        }
        between_rounds();
    }
    eprintln!("The batch took {:.0} s.", started.elapsed().as_secs_f64());
    vec![hosts[0].id, hosts[6].id]
}

fn write_jobs(sandbox: &Sandbox) {
    for number in 100..100 + JOBS {
        sandbox.write(&format!("jobs/molécule {number}/in"), number.to_string());
        sandbox.write(&format!("jobs/molécule {number}/same"), number.to_string());
    }
    sandbox.write("jobs/empty", "");
}

#[test]
#[ignore = "needs a BOINC server"]
fn three_commands_bring_back_200_right_results_though_some_hosts_return_wrong_ones() {
    let sandbox = recipe();
    let Some(project) = RealProject::fresh(&sandbox) else { return };
    sandbox.ok(RELEASE);
    eprintln!("{}", sandbox.ok("publish dist --project p --set-up"));
    write_jobs(&sandbox);
    let submit = "batch submit jobs --app Demobeta --name b --project p --".split(' ');
    assert_has(
        &output_of(sandbox.command(BOINCPACK).args(submit).arg(ARGUMENT)),
        &["no host has contacted"],
    );

    project.add_volunteer(ACCOUNT_KEY);
    let count = |condition: &str| {
        project
            .sql(&format!("SELECT COUNT(*) FROM result WHERE {condition}"))
            .parse::<usize>()
            .unwrap()
    };
    wait_until("the first wave's tasks are made", || count("TRUE") == 8);
    let client =
        RealClient::start_for_port(&sandbox.path("host"), project.web.port, None, &[]).unwrap();
    wait_until("the real client has finished tasks", || {
        // A client that has got no work waits for minutes.
        std::thread::sleep(Duration::from_secs(7));
        client.update().unwrap();
        count("outcome > 0") >= 3
    });
    let wrong_hosts = play_until_done(&project, || {
        client.update().unwrap();
        eprintln!("{}", sandbox.ok("batch status b --project p").lines().nth(1).unwrap());
    });

    eprintln!("{}", sandbox.ok("batch fetch b --out out --project p"));
    for number in 100..100 + JOBS {
        let text = sandbox.read(&format!("out/molécule {number}/energy.csv"));
        let energy: f64 = text.trim().strip_prefix("energy,").unwrap().parse().unwrap();
        assert!((energy - number as f64 - 0.123_456_7).abs() < 1e-5, "{number}: {text}");
    }
    let of_wrong_hosts = format!("hostid IN ({}, {})", wrong_hosts[0], wrong_hosts[1]);
    let rejected = count(&format!("validate_state = 2 AND {of_wrong_hosts}"));
    assert!(rejected >= JOBS / 6, "{rejected}");
    assert_eq!(count(&format!("validate_state = 1 AND {of_wrong_hosts}")), 0);
    assert_eq!(count(&format!("(validate_state = 2 OR outcome = 3) AND NOT {of_wrong_hosts}")), 0);
    let logs = project.sql("SELECT stderr_out FROM result WHERE hostid = 1 AND validate_state = 1");
    assert!(logs.lines().count() >= 3);
    logs.lines().for_each(|log| assert_has(log, &["given [it", "<a> & \"", "\"] empty same"]));
    eprintln!(
        "{rejected} wrong results were rejected, and the real client gave {} valid ones.",
        logs.lines().count()
    );

    // BOINC's own code for its web pages.
    let page = "require '../inc/boinc_db.inc'; require '../inc/submit_util.inc';
        $batch = get_batch_params(BoincBatch::lookup_id(1), BoincWorkunit::enum('batch=1'));
        echo \"$batch->name $batch->njobs_success $batch->state\";";
    assert_has(
        &output_of(
            sandbox.command("php").args(["-r", page]).current_dir(sandbox.path("p/html/user")),
        ),
        &["b 200 2"],
    );
}

#[test]
#[ignore = "needs a BOINC server"]
fn submit_and_fetch_are_killed_at_100_moments_here_and_at_100_over_ssh() {
    let mut sandbox = recipe();
    let remote = format!("127.0.0.1:{}", sandbox.path("p").display());
    // The server must start within the project's own network, and its command be known before.
    let mut ssh_side = Sandbox::new();
    sandbox.variables.push(("BOINCPACK_SSH", ssh_side.path("ssh").display().to_string()));
    let Some(project) = RealProject::fresh(&sandbox) else { return };
    let _sshd = start_sshd(&mut ssh_side);
    ssh_side.write_script("ssh", &format!("#!/bin/sh\nexec {} \"$@\"\n", ssh_side.variables[0].1));
    sandbox.ok(RELEASE);
    sandbox.ok(&format!("publish dist --project {remote} --set-up"));
    write_jobs(&sandbox);
    sandbox.ok("batch submit jobs --app Demobeta --name b --project p --all-at-once");
    play_until_done(&project, || ());
    for place in ["p", &remote] {
        kill_fetch(&sandbox, place, "b", 50);
        kill_submit(&sandbox, place, JOBS, 50, &|statement| project.sql(statement));
    }
}

#[test]
#[ignore = "needs a BOINC server"]
fn cancel_retry_and_remove_work_with_the_real_daemons_and_status_misses_a_stopped_one() {
    let sandbox = recipe();
    let Some(project) = RealProject::fresh(&sandbox) else { return };
    sandbox.ok(RELEASE);
    sandbox.ok("publish dist --project p --set-up");
    sandbox.write("jobs/a", "1");
    sandbox.ok("batch submit jobs --app Demobeta --name b --project p");
    let unsent = || project.sql("SELECT COUNT(*) FROM result WHERE server_state = 2");
    wait_until("the tasks are made", || unsent() == "2");
    sandbox.ok("batch cancel b --project p");
    assert_eq!(unsent(), "0");
    wait_until("the assimilator has had it", || {
        project.sql("SELECT assimilate_state FROM workunit") == "2"
    });
    assert_eq!(sandbox.json("batch retry b --project p")["submitted"], 1);
    wait_until("new tasks are made", || unsent() == "2");
    assert!(!sandbox.ok("batch status --project p").contains("is down"));
    project.run("bin/stop");
    assert_has(
        &sandbox.ok("batch status --project p"),
        &["the feeder is down", "the assimilator is down", "the pacer is down"],
    );
    sandbox.ok("batch remove b --project p --allow unfetched");
    assert_eq!((unsent().as_str(), project.sql("SELECT state FROM batch").as_str()), ("0", "4"));
}

/// Its figures are printed and not judged, as no test measures speed.
#[test]
#[ignore = "needs a BOINC server"]
fn bench_submits_100_000_jobs() {
    let sandbox = ready_folder(r#"["linux-cpu"]"#);
    sandbox.add_tables("[workunit]\ninputs = [\"in\"]\noutputs = [\"out\"]");
    let Some(project) = RealProject::fresh(&sandbox) else { return };
    sandbox.ok(RELEASE);
    sandbox.ok("publish dist --project p --set-up");
    // The transitioner would work on the first way's jobs during the second's.
    project.run("bin/stop");
    eprintln!("{}", sandbox.ok("bench r --submit p"));
    assert_eq!(project.sql("SELECT COUNT(*) FROM workunit GROUP BY batch"), "100000\n100000");
}
