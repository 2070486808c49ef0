//! What happens to a task on a volunteer's machine, under the real BOINC client.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use boincpack_boinc::slot::MAPPED_FILE;
use boincpack_support::text::last_lines;
use boincpack_trial::client::{ACCOUNT_KEY, RealClient};
use boincpack_trial::project::{LoopbackProject, TaskReport};
use boincpack_trial::{Offer, TrialWorkunit};

use crate::host::{SHELL, jobs, probe, script};
use crate::real_packages::XGBOOST;
use crate::support::{Sandbox, assert_has, flip_a_byte, wait_until};

pub struct Volunteer {
    client: RealClient,
    pub project: LoopbackProject,
    /// Every figure that the client has shown for the current task.
    figures: Vec<f64>,
}

impl Volunteer {
    pub fn new(sandbox: &Sandbox, offer: &Offer) -> Self {
        let project = LoopbackProject::start(offer.public_key().unwrap()).unwrap();
        Self {
            client: RealClient::start(&sandbox.path("host é"), &project, offer.card).unwrap(),
            project,
            figures: Vec::new(),
        }
    }

    pub fn get(&mut self, offer: &Offer, workunit: &TrialWorkunit) -> String {
        self.figures.clear();
        let name = self.project.queue(offer, workunit).unwrap();
        self.client.update().unwrap();
        name
    }

    fn look(&mut self, name: &str) -> Option<PathBuf> {
        let task = self.client.task(name).unwrap()?;
        self.figures.extend(Some(task.fraction_done).filter(|figure| *figure > 0.0));
        std::thread::sleep(Duration::from_millis(50));
        task.slot
    }

    pub fn finish(&mut self, name: &str) -> TaskReport {
        wait_until("the task is reported", || {
            self.look(name);
            self.project.ledger().reports.contains_key(name)
        });
        assert!(self.figures.is_sorted(), "{:?}", self.figures);
        assert!(self.project.ledger().refused.is_empty());
        let report = self.project.ledger().reports[name].clone();
        assert!(
            report.is_complete && report.exit_status == 0 && !report.stderr.contains(ACCOUNT_KEY),
            "{report:?}"
        );
        report
    }
}

impl Drop for Volunteer {
    /// The sandbox goes with a failed test, and only the client's log says what it was doing.
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The client's log ends:\n{}", last_lines(self.client.log().as_bytes(), 40));
        }
    }
}

fn installs(project_dir: &Path) -> usize {
    let names = fs::read_dir(project_dir.join("boincpack"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    names.filter(|name| name.to_string_lossy().starts_with("env-")).count()
}

#[test]
fn a_task_survives_suspension_and_a_restart_and_an_upgrade_reuses_its_install() {
    let sandbox = Sandbox::new();
    let offer = Offer::open(&probe::RELEASE, "linux-cuda113").unwrap();
    let upgrade = Offer::open(&probe::UPGRADE, "linux-cuda113").unwrap();
    let work = script(
        &sandbox,
        &offer,
        "def last():\n    progress(0.5)\n    wait_for('seen')\n    checkpoint()\n    wait_for('go')\n",
    );
    let mut volunteer = Volunteer::new(&sandbox, &offer);
    let name = volunteer.get(&offer, &work);
    let mut slot = None;
    wait_until("the last task is half done", || {
        slot = volunteer.look(&name);
        volunteer.figures.last().is_some_and(|figure| *figure > 0.74)
    });
    let slot = slot.unwrap();
    // Until a restarted task reports, the client shows the figure of its last checkpoint.
    fs::write(slot.join("seen"), "").unwrap();
    wait_until("the client has noted the checkpoint", || {
        let state = fs::read(slot.join("boinc_task_state.xml")).unwrap_or_default();
        boincpack_boinc::xml::Element(&state).number("fraction_done") > Some(0.74)
    });
    let starts = || fs::read_to_string(slot.join("started")).unwrap();

    volunteer.client.control("suspend", &name).unwrap();
    wait_until("the GPU task quits", || {
        fs::read_to_string(slot.join("stderr.txt")).unwrap().contains("as the client asked")
    });
    volunteer.client.control("resume", &name).unwrap();
    wait_until("it starts again", || {
        volunteer.look(&name).is_some() && starts() == "first middle last last "
    });
    volunteer.client.stop();
    volunteer.client.launch().unwrap();
    wait_until("it starts a third time", || {
        volunteer.look(&name).is_some() && starts() == "first middle last last last "
    });
    fs::write(slot.join("go"), "").unwrap();
    assert_eq!(
        volunteer.finish(&name).stderr.matches("into").count(),
        2,
        "one environment and one app folder"
    );
    assert_eq!(volunteer.project.ledger().uploads[&format!("{name}_0")], b"done");

    let before = std::mem::take(&mut volunteer.project.ledger().downloaded);
    let name = volunteer.get(&upgrade, &script(&sandbox, &upgrade, ""));
    let report = volunteer.finish(&name);
    let after = volunteer.project.ledger().downloaded.clone();
    assert!(after.keys().all(|name| !before.contains_key(name)));
    assert!(after.values().sum::<u64>() * 10 < before.values().sum(), "{after:?}");
    assert!(
        !report.stderr.lines().nth(1).unwrap().contains(" 0 files came from other installs"),
        "{}",
        report.stderr
    );

    let name = volunteer.get(&upgrade, &script(&sandbox, &upgrade, ""));
    assert!(!volunteer.finish(&name).stderr.contains("installing"));
    assert_eq!(installs(&volunteer.client.project_dir()), 1);
}

#[test]
fn a_client_restart_in_mid_install_keeps_the_finished_frames() {
    let sandbox = Sandbox::new();
    let offer = Offer::open(&XGBOOST, "linux-cuda102").unwrap();
    let mut volunteer = Volunteer::new(&sandbox, &offer);
    let name = volunteer.get(&offer, &offer.workunit(&[]).unwrap());
    let environment = boincpack_launcher::install::InstallStore::names(&offer.version.index)
        .remove(&boincpack_pack::Root::Env)
        .unwrap();
    let state = volunteer.client.project_dir().join("boincpack/state").join(environment);
    wait_until("a frame is done", || {
        fs::read_to_string(state.join("journal")).is_ok_and(|notes| notes.contains("frame"))
    });

    // The install is too quick to meet the client's request by chance, so it is held until then.
    let client = volunteer.client.process_id().unwrap();
    let launcher: i32 = fs::read_to_string(format!("/proc/{client}/task/{client}/children"))
        .unwrap()
        .trim()
        .parse()
        .unwrap();
    // SAFETY: takes no pointer, and the process is the one child of our own client.
    let signal = move |signal| unsafe { libc::kill(launcher, signal) };
    signal(libc::SIGSTOP);
    let channels = volunteer.client.data_dir.join("slots/0").join(MAPPED_FILE);
    let thaw = std::thread::spawn(move || {
        wait_until("the client asks the task to quit", || {
            String::from_utf8_lossy(&fs::read(&channels).unwrap()).contains("<quit/>")
        });
        signal(libc::SIGCONT)
    });
    volunteer.client.stop();
    thaw.join().unwrap();
    assert!(!state.join("written").exists() && !state.join("ready").exists());

    volunteer.client.launch().unwrap();
    let stderr = volunteer.finish(&name).stderr;
    let resumed = stderr.lines().find(|line| line.contains(" done before")).unwrap();
    assert!(!resumed.contains("; 0 frames"), "{stderr}");
}

#[test]
fn the_client_refuses_a_pack_with_one_flipped_byte() {
    let sandbox = Sandbox::new();
    sandbox.recipe(r#"["linux-cuda113"]"#, "from = \"env\"", "tool");
    sandbox
        .write("r/env/bin/tool", "#!/bin/sh\necho \"ran with $1 on card $CUDA_VISIBLE_DEVICES\"\n");
    sandbox.ok("release r --quick");
    assert_has(
        &sandbox.ok("try dist --timeout 5min -- argument"),
        &["ran with argument on card 0"],
    );
    let pack = sandbox.largest_pack("dist", 0);
    flip_a_byte(&pack);
    let offer = Offer::open(&sandbox.path("dist"), "linux-cuda113").unwrap();
    let mut volunteer = Volunteer::new(&sandbox, &offer);
    let name = volunteer.get(&offer, &TrialWorkunit::default());
    wait_until("the task is reported", || {
        volunteer.client.update().unwrap();
        volunteer.look(&name);
        volunteer.project.ledger().reports.contains_key(&name)
    });
    assert_has(
        &volunteer.project.ledger().reports[&name].stderr,
        &["signature verification failed", pack.file_name().unwrap().to_str().unwrap()],
    );
}

fn shell_line(line: &str) -> TrialWorkunit {
    TrialWorkunit { arguments: vec![line.to_owned()], ..TrialWorkunit::default() }
}

#[test]
fn a_client_that_asks_for_no_work_gets_a_task_straight_after_reporting_one() {
    let sandbox = Sandbox::new();
    let offer = Offer::open(&SHELL, "linux-cuda113").unwrap();
    let mut volunteer = Volunteer::new(&sandbox, &offer);
    // By chance, any client may back off and ask for nothing for minutes. This one always does.
    volunteer.client.stop();
    let options = "<options>\n<fetch_minimal_work>1</fetch_minimal_work>";
    sandbox.edit("host é/data/cc_config.xml", "<options>", options);
    volunteer.client.launch().unwrap();
    for word in ["first", "second"] {
        let name = volunteer.get(&offer, &shell_line(&format!("echo {word}")));
        assert_has(&volunteer.finish(&name).stderr, &[word]);
    }
}

#[test]
fn a_pack_that_is_damaged_after_its_download_is_fetched_again_at_the_next_restart() {
    let sandbox = Sandbox::new();
    let offer = Offer::open(&SHELL, "linux-cuda113").unwrap();
    let mut volunteer = Volunteer::new(&sandbox, &offer);
    let name = volunteer.get(&offer, &shell_line(":"));
    volunteer.finish(&name);
    let pack = offer.version.index.packs().max_by_key(|pack| pack.size).unwrap().file_name();
    flip_a_byte(&volunteer.client.project_dir().join(&pack));
    fs::remove_dir_all(volunteer.client.project_dir().join("boincpack")).unwrap();
    volunteer.project.ledger().downloaded.clear();

    let name = volunteer.get(&offer, &shell_line("helper"));
    wait_until("the volunteer is told", || volunteer.client.log().contains("Restart BOINC"));
    volunteer.client.stop();
    volunteer.client.launch().unwrap();
    assert_has(&volunteer.finish(&name).stderr, &["is damaged; removing it", "helped"]);
    assert_eq!(Vec::from_iter(volunteer.project.ledger().downloaded.keys()), [&pack]);
}

#[test]
fn the_client_outlives_a_scripts_kill_0_and_reports_all_of_its_log() {
    let sandbox = Sandbox::new();
    let offer = Offer::open(&SHELL, "linux-cuda113").unwrap();
    let mut volunteer = Volunteer::new(&sandbox, &offer);
    let line = "trap : TERM; kill 0; head -c 1 /dev/zero; printf end";
    let name = volunteer.get(&offer, &shell_line(line));
    assert_has(&volunteer.finish(&name).stderr, &["\\0end\nboincpack: finished"]);
    volunteer.client.ensure_running().unwrap();
}

#[test]
fn a_program_with_boincs_api_finishes_and_is_followed() {
    needs!(Path::new("/usr/include/boinc/boinc_api.h").exists(), "libboinc-app-dev");
    let sandbox = jobs::with_real_api();
    let outcome = &sandbox.json("try dist --keep kept")["cells"][0];
    assert_eq!(sandbox.read("kept/linux-cuda113/outputs/result"), "10 with a client");
    assert_has(outcome["stderr"].as_str().unwrap(), &["called boinc_finish(0)"]);
}

#[test]
fn an_archive_is_uploaded_and_an_optional_output_is_not_missed() {
    let sandbox = Sandbox::new();
    let offer = Offer::open(&jobs::WITH_ARCHIVES, "linux-cuda113").unwrap();
    let mut volunteer = Volunteer::new(&sandbox, &offer);
    let name = volunteer.get(&offer, &offer.workunit(&[]).unwrap());
    volunteer.finish(&name);
    let uploads = &volunteer.project.ledger().uploads;
    assert_eq!((jobs::members(&uploads[&format!("{name}_0")]).len(), uploads.len()), (2, 1));
}
