//! The whole tutorial, with the real client as its one volunteer.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use boincpack_trial::client::{ACCOUNT_KEY, RealClient};

use super::project::RealProject;
use crate::adoption::manual::{Reader, TUTORIAL, readers_sandbox, text_of};
use crate::support::{Sandbox, assert_has, output_of};

/// Gives the reader the wheel's program from a fresh venv, as pipx would, and takes Rust away.
fn install(wheel: &str, sandbox: &mut Sandbox) {
    let lines = r#"python3 -m venv venv && venv/bin/pip install "$0" && mkdir bin && ln -s ../venv/bin/boincpack bin"#;
    output_of(sandbox.command("sh").args(["-c", lines, wheel]));
    let path = std::env::var("PATH").unwrap();
    let others =
        path.split(':').filter(|folder| !std::path::Path::new(folder).join("cargo").exists());
    let path = format!("{}:{}", sandbox.path("bin").display(), Vec::from_iter(others).join(":"));
    sandbox.variables.extend([("PATH", path), ("BOINCPACK_LAUNCHERS", String::new())]);
    output_of(sandbox.command("sh").args(["-c", "! command -v cargo && ! command -v rustc"]));
}

#[test]
#[ignore = "needs a BOINC server"]
fn the_tutorial_takes_a_script_to_its_results_and_a_stable_version() {
    let mut sandbox = readers_sandbox();
    if let Ok(wheel) = std::env::var("BOINCPACK_WHEEL") {
        install(&wheel, &mut sandbox);
    }
    let started = Instant::now();
    let text = text_of(TUTORIAL);
    let (alone, with_server) = text.split_once("## 4.").unwrap();
    let mut reader = Reader::new(&sandbox, "");
    // The project's network leads nowhere, so the packages are fetched before it is made.
    reader.follow(alone);
    let Some(project) = RealProject::fresh(&sandbox) else { return };
    project.add_volunteer(ACCOUNT_KEY);
    let (publishing, computing) = with_server.split_once("Follow it to its end").unwrap();
    reader.follow(publishing);

    let client =
        RealClient::start_for_port(&sandbox.path("host"), project.web.port, None, &[]).unwrap();
    let is_done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while !is_done.load(Ordering::Relaxed) && started.elapsed() < Duration::from_secs(900) {
                std::thread::sleep(Duration::from_secs(7));
                client.update().unwrap();
            }
        });
        reader.follow(computing);
        is_done.store(true, Ordering::Relaxed);
    });
    assert_has(&reader.log, &["Published walkbeta 1.00", "Published walk 1.00"]);
    for steps in [100.0, 1e4, 1e6f64] {
        let result = sandbox.read(&format!("walk/results/steps-{steps}/result.json"));
        let distance =
            serde_json::from_str::<serde_json::Value>(&result).unwrap()["distance"].as_f64();
        assert!((0.7..1.3).contains(&(distance.unwrap() / steps.sqrt())), "{result}");
    }
    eprintln!("The tutorial took {:.0} s.", started.elapsed().as_secs_f64());
}
