//! Releases on BOINC's own scheduler and feeder. `ci/real-server` runs these.

mod batches;
mod opencl;
mod pacing;
mod played_host;
mod project;
mod tutorial;

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use boincpack_classes::{Host, HostCard, hosts};
use boincpack_support::files::sum_over_files;
use boincpack_support::units::parse_size;
use boincpack_target::{ComputeCapability, Os};
use boincpack_trial::Offer;
use boincpack_trial::client::RealClient;
use played_host::PlayedHost;
use project::RealProject;

use crate::project::Server;
use crate::split::split_recipe;
use crate::support::{Sandbox, assert_has, output_of, wait_until};

const RELEASE: &str = "release r --quick --key p/keys/code_sign_private --version auto --project p";
const ALL_PLATFORMS: &str = r#"["linux-cuda102", "linux-cuda113", "linux-cuda12", "windows-cuda102", "windows-cuda113", "windows-cuda12"]"#;
const LINUX_PLATFORMS: &str = r#"["linux-cuda102", "linux-cuda113", "linux-cuda12"]"#;

/// Two tiers and split groups. A task writes its tier into its output.
fn recipe(platforms: &str) -> Sandbox {
    let sandbox = split_recipe(platforms);
    sandbox.write("r/env/bin/tool", "#!/bin/sh\necho $BOINCPACK_GPU_TIER | tee out >&2\n");
    sandbox.add_tables(
        "[workunit]\noutputs = [\"out\"]\nfpops_estimate = 1e13\n\
         [resources]\nslot_disk = \"100 MB\"\ngpu_tiers = { small = \"4 GiB\", large = \"8 GiB\" }",
    );
    sandbox
}

/// Hosts as volunteers have them, each with the toolkit that the platform files say is its best.
fn usual_hosts() -> Vec<(PlayedHost, Option<&'static str>)> {
    let mut hosts = Vec::new();
    for (os, libc_version) in [(Os::Linux, 217), (Os::Linux, 235), (Os::Windows, 0)] {
        for (driver_version, cuda_version) in
            [(44299, 10020), (47099, 11040), (53599, 12020), (57299, 12080), (0, 13000)]
        {
            for (card, ram_mib) in [(35, 3717), (61, 3911), (75, 7800), (86, 24_000), (120, 16_000)]
            {
                let toolkits = [
                    ("cuda12", cuda_version >= 12080 && card >= 50 && libc_version != 217),
                    ("cuda113", cuda_version >= 11030),
                    ("cuda102", card <= 75),
                ];
                let best = toolkits.into_iter().find(|(_, runs)| *runs).map(|(name, _)| name);
                let capability = ComputeCapability::of_architecture(card);
                let card = Some(HostCard { capability, ram_mib, cuda_version, driver_version });
                hosts.push((
                    PlayedHost::new(
                        os,
                        Host { is_old_windows: false, libc_version, card, opencl: None },
                    ),
                    best,
                ));
            }
        }
    }
    hosts
}

/// Has each host ask so often. Gives how many tasks were of their host's best toolkit, how many
/// there were, and how many hosts were sent more than one version's files.
fn play(
    project: &RealProject,
    hosts: &mut [(PlayedHost, Option<&str>)],
    rounds: usize,
) -> [usize; 3] {
    for (host, _) in hosts.iter_mut() {
        host.classes.clear();
        host.files.clear();
    }
    for _ in 0..rounds {
        hosts.iter_mut().enumerate().for_each(|(number, (host, _))| host.ask(project, number));
    }
    let mut in_best = 0;
    let mut tasks = 0;
    let mut with_several = 0;
    for (host, best) in hosts {
        assert_eq!(host.classes.len(), best.map_or(0, |_| rounds), "{:?}", host.host);
        let is_best =
            |class: &&String| best.is_some_and(|best| class.contains(&format!("_{best}_")));
        in_best += host.classes.iter().filter(is_best).count();
        tasks += host.classes.len();
        with_several +=
            usize::from(host.files.iter().filter(|name| name.ends_with(".index")).count() > 1);
    }
    eprintln!(
        "{in_best} of {tasks} tasks were of the best toolkit; {with_several} hosts got several versions."
    );
    [in_best, tasks, with_several]
}

#[test]
#[ignore = "needs a BOINC server"]
fn each_host_gets_its_best_class_alone_as_the_table_says() {
    let sandbox = recipe(ALL_PLATFORMS);
    let Some(project) = RealProject::make(&sandbox) else { return };
    // As CI builds it.
    let platforms: Vec<String> = serde_json::from_str(ALL_PLATFORMS).unwrap();
    sandbox.ok("lock r");
    for platform in &platforms {
        sandbox.ok(&format!("release r --quick --unsigned --platform {platform} --out {platform}"));
    }
    sandbox.ok(&format!("merge {}", platforms.join(" ")));
    sandbox.ok("sign dist --key p/keys/code_sign_private");
    project.publish_and_start();
    project.create_work(1000);

    let mut usual = usual_hosts();
    let [in_best, tasks, with_several] = play(&project, &mut usual, 10);
    assert_eq!((in_best, with_several), (tasks, 0));

    compare_with_table(&project, usual.len());
}

/// One host of each kind that `hosts` lists for `dist` asks for work. `earlier` hosts have asked before.
fn compare_with_table(project: &RealProject, earlier: usize) {
    let kinds = hosts::kinds(&project.sandbox.manifest("dist"));
    for (number, kind) in kinds.iter().enumerate() {
        let os = if kind.system == "Linux" { Os::Linux } else { Os::Windows };
        let mut host = PlayedHost::new(os, kind.example);
        host.ask(project, earlier + number);
        assert_eq!(host.classes, kind.plan_classes, "{kind:?}");
    }
    eprintln!("The scheduler agrees with `hosts` on all {} kinds of host.", kinds.len());
}

#[test]
#[ignore = "needs a BOINC server"]
fn a_real_client_with_just_the_announced_disk_gets_ten_tasks_in_a_row() {
    let sandbox = recipe(LINUX_PLATFORMS);
    // The install is far larger than the slot, and most of the split library is holes.
    let names = ["sm_35", "sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "compute_80"];
    let code = boincpack_binaries::sample::fat_binary(&names, 60_000_000);
    sandbox.write("r/env/gpu.dat", boincpack_binaries::sample::library_of(&code));
    sandbox.write("r/env/data", crate::support::noise(1, 150_000_000));
    let Some(project) = RealProject::make(&sandbox) else { return };
    sandbox.ok(RELEASE);
    project.publish_and_start();

    let offer = Offer::open(&sandbox.path("dist"), "linux-cuda12/large/sm75").unwrap();
    let announcement = sandbox.read("dist/announcement.txt");
    let (_, part) = announcement.split_once(&format!("({})", offer.cell.name())).unwrap();
    let disk = part.lines().find_map(|line| line.strip_prefix("  Disk: ")).unwrap();
    let gibibytes = parse_size(disk).unwrap() as f64 / f64::from(1 << 30);
    let mut client =
        RealClient::start_for_port(&sandbox.path("host"), project.web.port, offer.card, &[])
            .unwrap();
    client.stop();
    let limit = format!("<disk_max_used_gb>{gibibytes}<");
    sandbox.edit("host/data/global_prefs_override.xml", "<disk_max_used_gb>0<", &limit);
    project.create_work(30);
    client.launch().unwrap();

    let count = |condition: &str| {
        project
            .sql(&format!("SELECT COUNT(*) FROM result WHERE {condition}"))
            .parse::<u32>()
            .unwrap()
    };
    for tasks in 1..=10 {
        wait_until("another task is valid", || {
            let is_valid = count("validate_state = 1") >= tasks;
            if !is_valid {
                // A client that has got no work waits for minutes.
                std::thread::sleep(Duration::from_secs(7));
                client.update().unwrap();
            }
            is_valid
        });
    }
    assert_eq!(
        (count("outcome > 1"), count("outcome = 1 AND stderr_out NOT LIKE '%\nlarge\n%'")),
        (0, 0)
    );
    let installs = std::fs::read_dir(client.project_dir().join("boincpack")).unwrap().flatten();
    assert_eq!(
        installs.filter(|entry| entry.file_name().to_string_lossy().starts_with("env-")).count(),
        1
    );
    let used = sum_over_files(&client.project_dir(), |_, file| {
        512 * std::os::unix::fs::MetadataExt::blocks(file)
    });
    assert!(
        used.abs_diff(offer.cell.disk_size()) < 1_000_000,
        "{used} and {}",
        offer.cell.disk_size()
    );
    eprintln!(
        "Ten tasks ran within {disk}. The app took {used} bytes, and {} were foreseen.",
        offer.cell.disk_size()
    );

    let status = sandbox.json("status --project p");
    let successes = status["versions"]
        .as_array()
        .unwrap()
        .iter()
        .map(|line| line["successes"].as_u64().unwrap());
    assert!(successes.sum::<u64>() >= 10);
    wait_until("the assimilator has run", || {
        project.sql("SELECT MAX(assimilate_state) FROM workunit") == "2"
    });
}

#[test]
#[ignore = "needs a BOINC server"]
fn only_hosts_with_the_processor_that_a_file_needs_get_work_on_either_system() {
    let sandbox = crate::builder::ready_folder(r#"["linux-cpu", "windows-cpu"]"#);
    sandbox.add_tables("[workunit]\nfpops_estimate = 1e13\n[resources]\nnetwork = true");
    crate::builder::floors::write_baseline(&sandbox, "env", "X86_V3");
    let Some(project) = RealProject::make(&sandbox) else { return };
    sandbox.ok(RELEASE);
    project.publish_and_start();
    project.create_work(20);
    wait_until("the results are made", || project.sql("SELECT COUNT(*) FROM result") != "0");
    assert_has(&project.sql("SELECT xml_doc FROM app_version"), &["<needs_network/>"]);
    let processors =
        [("sse2 sse4_2 avx avx2 fma", 1), ("sse2 sse4_2 avx", 0), ("sse2 avx512f avx2", 1)];
    for (system, (os, libc_version)) in [(Os::Linux, 235), (Os::Windows, 0)].into_iter().enumerate()
    {
        for (number, (features, tasks)) in processors.into_iter().enumerate() {
            let mut host = PlayedHost::new(
                os,
                Host { is_old_windows: false, libc_version, card: None, opencl: None },
            );
            host.features = features;
            // The feeder may not have the results yet.
            for _ in 0..3 {
                if host.classes.is_empty() {
                    host.ask(&project, 10 * system + number);
                }
            }
            assert_eq!(host.classes.len(), tasks, "{os} with {features}");
        }
    }
}

#[test]
#[ignore = "needs a BOINC server"]
fn boincs_own_tools_take_a_sticky_input_and_a_quorum_from_the_template() {
    let sandbox = split_recipe(r#"["linux-cuda113"]"#);
    sandbox.add_tables(
        "[workunit]\ninputs = [\"table\"]\nsticky = [\"table\"]\nquorum = 2\nreplication = 3",
    );
    let Some(project) = RealProject::make(&sandbox) else { return };
    sandbox.ok(RELEASE);
    project.publish_and_start();
    sandbox.write(project.run("bin/dir_hier_path shared").trim(), "numbers");
    project.run("bin/create_work --appname Demobeta shared");
    let workunit = project.sql("SELECT min_quorum, target_nresults, xml_doc FROM workunit");
    assert_has(&workunit, &["2\t3\t", "<sticky/>", "<no_delete/>"]);
    wait_until("three results are made", || project.sql("SELECT COUNT(*) FROM result") == "3");
}

#[test]
#[ignore = "needs a BOINC server"]
fn fifty_publications_near_the_limit_never_end_the_feeder() {
    // With their twins, these have 13 versions.
    let sandbox = recipe(LINUX_PLATFORMS);
    sandbox.edit("r/recipe.toml", "[pack]", "[pack]\ngpu_groups = [\"6.0\", \"7.5\"]");
    let Some(project) = RealProject::make(&sandbox) else { return };
    sandbox.ok(RELEASE);
    sandbox.ok("publish dist --project p");
    let add_versions = |numbers: &str| {
        project.sql(&format!(
            "INSERT INTO app_version (appid, platformid, version_num, plan_class, xml_doc)
             SELECT id, 1, 100, seq, '' FROM app, {numbers} WHERE name = 'Demo'"
        ))
    };
    add_versions("seq_1_to_86");
    // This feeder reloads without pause, so it meets every state that the database passes through.
    let mut feeder = project.command("bin/feeder --sleep_interval 0.01");
    let mut feeder = Server(feeder.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    let is_done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        let publications = threads.spawn(|| {
            // Each release has other classes than the one before.
            let groups = ["\"6.0\", \"7.5\"", "\"6.1\", \"7.0\""];
            for round in 0..50 {
                sandbox.edit("r/recipe.toml", groups[round % 2], groups[1 - round % 2]);
                sandbox.ok(RELEASE);
                assert_has(&sandbox.ok("publish dist --project p --retire"), &["Published"]);
                if is_done.load(Ordering::Relaxed) {
                    return;
                }
            }
        });
        while !publications.is_finished() {
            sandbox.write("p/reread_db", "");
            is_done.store(feeder.0.try_wait().unwrap().is_some(), Ordering::Relaxed);
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    assert_eq!(feeder.0.try_wait().unwrap(), None);
    assert_eq!(project.sql("SELECT COUNT(*), SUM(deprecated) FROM app_version"), "749\t650");

    // One more is too many, so the test above could have failed.
    add_versions("seq_87_to_87");
    sandbox.write("p/reread_db", "");
    wait_until("the feeder exits", || feeder.0.try_wait().unwrap().is_some());
}

#[test]
#[ignore = "needs a BOINC server"]
fn a_project_that_an_earlier_boincpack_published_to_upgrades() {
    let Ok(earlier) = std::env::var("BOINCPACK_EARLIER") else {
        skip!("BOINCPACK_EARLIER names no earlier boincpack")
    };
    let sandbox = recipe(LINUX_PLATFORMS);
    let Some(project) = RealProject::make(&sandbox) else { return };
    for line in [RELEASE, "publish dist --project p"] {
        output_of(sandbox.command(&earlier).args(line.split(' ')));
    }
    project.publish_and_start();
    project.create_work(1000);
    let mut usual = usual_hosts();
    // The earlier classes take no card that was sold with 4 GB.
    usual.retain(|(host, _)| host.os == Os::Linux && host.host.card.unwrap().ram_mib > 4096);
    play(&project, &mut usual, 10);
    let before = sandbox.manifest("dist");

    sandbox.ok(RELEASE);
    sandbox.ok("publish dist --project p --retire");
    let rereads =
        || wait_until("the feeder has reloaded", || !sandbox.path("p/reread_db").exists());
    rereads();
    let [in_best, tasks, with_several] = play(&project, &mut usual, 10);
    assert_eq!((in_best, with_several), (tasks, 0));
    assert!(!sandbox.ok("status --project p").contains("STALE"));

    sandbox.ok(&format!("rollback --project p --app Demobeta --to {} --retire", before.version));
    rereads();
    play(&project, &mut usual, 1);
}
