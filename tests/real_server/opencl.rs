//! OpenCL's vendors and a host's cores, on BOINC's own scheduler and under the real client.

use std::time::Duration;

use boincpack_pack::OpenClFloor;
use boincpack_target::Vendor;
use boincpack_trial::client::{ACCOUNT_KEY, RealClient};
use boincpack_trial::opencl::{StandInCards, StandInDrivers};

use super::project::RealProject;
use super::{RELEASE, compare_with_table};
use crate::builder::ready_folder;
use crate::support::{Sandbox, assert_has, builder, output_of, wait_until, workspace};

/// A client with an account of its own, which has not started yet.
fn client_of(project: &RealProject, name: &str, drivers: Option<StandInDrivers>) -> RealClient {
    let variables = drivers.map_or(Vec::new(), |drivers| drivers.variables);
    let port = project.web.port;
    let mut client =
        RealClient::start_for_port(&project.sandbox.path(name), port, None, &variables).unwrap();
    client.stop();
    let key = format!("{name:0>32}");
    project.add_volunteer(&key);
    project.sandbox.edit(&format!("{name}/data/account_127.0.0.1_{port}.xml"), ACCOUNT_KEY, &key);
    client
}

/// Runs `client` until the project has so many successes.
fn work_until(project: &RealProject, client: &mut RealClient, successes: usize) {
    client.launch().unwrap();
    wait_until("the client has returned its task", || {
        // A client that has got no work waits for minutes.
        client.update().unwrap();
        std::thread::sleep(Duration::from_secs(7));
        assert_eq!(project.sql("SELECT stderr_out FROM result WHERE outcome = 3"), "");
        project.sql("SELECT COUNT(*) FROM result WHERE outcome = 1") == successes.to_string()
    });
    client.stop();
}

#[test]
#[ignore = "needs a BOINC server"]
fn the_scheduler_agrees_with_the_table_for_every_vendor() {
    let sandbox = ready_folder(
        r#"["linux-cuda113", "linux-cuda12", "linux-opencl", "windows-cuda12", "windows-opencl"]"#,
    );
    sandbox.add_tables(
        "[workunit]\nfpops_estimate = 1e13\n[class_tags]\nmin_core_client_version = 70000\n\
         [resources]\ngpu_ram = \"4 GiB\"\nopencl_version = \"2.0\"\ndouble_precision = true",
    );
    let Some(project) = RealProject::make(&sandbox) else { return };
    sandbox.ok(RELEASE);
    project.publish_and_start();
    project.create_work(300);
    compare_with_table(&project, 0);
}

#[test]
#[ignore = "needs a BOINC server"]
fn a_host_with_eight_cores_runs_one_task_on_eight_threads() {
    let sandbox = ready_folder(r#"["linux-cpu"]"#);
    sandbox.write(
        "r/env/bin/tool",
        "#!/bin/sh\nsleep 3\necho on $OMP_NUM_THREADS threads in ../* >&2\n",
    );
    sandbox.add_tables("[workunit]\nfpops_estimate = 1e13\n[resources]\ncpus = \"2-16\"");
    let Some(project) = RealProject::make(&sandbox) else { return };
    sandbox.ok(RELEASE);
    project.publish_and_start();
    let mut client = client_of(&project, "eight", None);
    sandbox.edit("eight/data/cc_config.xml", "<options>", "<options><ncpus>8</ncpus>");
    project.create_work(2);
    work_until(&project, &mut client, 2);
    for log in project.sql("SELECT stderr_out FROM result").lines() {
        assert_has(log, &["on 8 threads in ../0\\n"]);
    }
}

#[test]
#[ignore = "needs a BOINC server"]
fn openmm_gives_energies_on_each_vendors_card_that_validate_against_the_processors() {
    let sandbox = Sandbox::new();
    output_of(sandbox.command("cp").arg("-r").arg(workspace().join("recipes/openmm")).arg("r"));
    sandbox.edit("r/recipe.toml", "windows-cuda12", "linux-cpu");
    sandbox.edit("r/recipe.toml", "[workunit]", "[workunit]\nquorum = 4");
    sandbox.edit(
        "r/recipe.toml",
        "[env.when.linux]",
        "[env.when.cpu]\nexclude = ['**/*OpenCL.so']\n[env.when.linux]",
    );
    // With a quorum, the trial compares the Windows cell's energies with the processor's.
    assert_has(
        &sandbox.ok("release r --quick --unsigned"),
        &["The trial of windows-opencl/amd ran on a stand-in"],
    );
    let floor = OpenClFloor { version: 102, double_precision: false };
    let drivers = Vendor::ALL.map(|vendor| {
        let cards = StandInCards { vendor, count: 1, floor, ram_mib: 4096 };
        StandInDrivers::install(builder(), &sandbox.path(&format!("drivers-{vendor}")), &[cards])
            .unwrap()
    });
    let Some(project) = RealProject::fresh(&sandbox) else { return };
    sandbox.ok("sign dist --key p/keys/code_sign_private");
    sandbox.ok("publish dist --project p --set-up");
    output_of(sandbox.command("sh").args(["-c", "mkdir jobs && cp -r r/sample jobs/water"]));
    sandbox.ok("batch submit jobs --app OpenMMbeta --name b --project p --all-at-once");

    work_until(&project, &mut client_of(&project, "cpu", None), 1);
    for (done, (vendor, drivers)) in (2..).zip(Vendor::ALL.into_iter().zip(drivers)) {
        let mut client = client_of(&project, &vendor.to_string(), Some(drivers));
        project.sql(&format!(
            "UPDATE user SET project_prefs = REPLACE(project_prefs, '<allow', '<no_cpu>1</no_cpu><allow') WHERE name LIKE '%{vendor}'"
        ));
        work_until(&project, &mut client, done);
        let state = sandbox.read(&format!("{vendor}/data/client_state.xml"));
        assert_eq!(state.matches("<app_version>").count(), 1);
        assert_has(&state, &[&format!("linux_opencl_{}", vendor.gpu_type())]);
        let log = project.sql(
            "SELECT stderr_out FROM result WHERE outcome = 1 ORDER BY received_time DESC LIMIT 1",
        );
        assert_has(&log, &["running on OpenCL", &format!("card=Stand-in for {}", vendor.title())]);
    }
    wait_until("the results are judged", || {
        project.sql("SELECT COUNT(*) FROM result WHERE validate_state = 0") == "0"
    });
    assert_eq!(project.sql("SELECT GROUP_CONCAT(validate_state) FROM result"), "1,1,1,1");
    eprintln!("{}", sandbox.ok("status --project p"));
}
