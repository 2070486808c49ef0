//! `batch submit`, against copying the same files and calling `create_work --stdin`.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use boincpack_boinc::xml::Element;
use boincpack_model::Manifest;
use boincpack_project::{Project, Risk, SubmitOptions};
use boincpack_server::Fanout;
use boincpack_support::files::unless_missing;
use boincpack_support::process::output_with_input;
use boincpack_support::progress::Reporter;
use serde::Serialize;

use crate::measure;
use crate::report::Goal;

const JOBS: usize = 100_000;

/// How long each way took.
#[derive(Serialize)]
pub struct Submitting {
    /// How many jobs each has made.
    pub jobs: usize,
    /// With BOINC's own tool.
    pub by_hand_seconds: f64,
    /// With `batch submit`.
    pub our_seconds: f64,
    /// Our time and memory, against what is allowed.
    pub targets: Vec<Goal>,
}

/// `root` is a project on this machine that is set up for `app`, which has one input. It is left
/// with the workunits of both ways, so it must be one that no host has ever contacted.
pub fn run(root: &str, app: &str, work: &Path, reporter: &dyn Reporter) -> Result<Submitting> {
    let project = Project::open(root, reporter)?;
    let config = fs_err::read(Path::new(root).join("config.xml"))
        .context("name a project on this machine")?;
    ensure!(
        project.has_no_host()?,
        "{root} has hosts, which would get these jobs; make a project for the purpose"
    );
    let config = Element(&config);
    let downloads = Fanout {
        folder: Path::new(root).join(config.text("download_dir").unwrap_or("download".to_owned())),
        count: config.number("uldl_dir_fanout").unwrap_or(0),
    };
    let run = format!("bench-{}", std::process::id());
    let inputs = work.join("submitting");
    unless_missing(fs_err::remove_dir_all(&inputs))?;
    fs_err::create_dir_all(&inputs)?;
    reporter.step(&format!("Making {JOBS} files"), 0);
    let names = || (0..JOBS).map(|number| format!("{run}-{number}"));
    names().try_for_each(|name| fs_err::write(inputs.join(&name), name.repeat(20)))?;

    reporter.step("Submitting by hand", 0);
    let by_hand_seconds = measure::seconds(|| {
        for name in names() {
            let place = downloads.path(&name);
            fs_err::create_dir_all(place.parent().unwrap_or(&place))?;
            fs_err::copy(inputs.join(&name), place)?;
        }
        let [input, output] = Manifest::template_paths(app);
        let mut command = Command::new("bin/create_work");
        command.current_dir(root).args([
            "--appname",
            app,
            "--wu_template",
            &input,
            "--result_template",
            &output,
            "--stdin",
        ]);
        let ending = output_with_input(&mut command, |stdin| {
            names().try_for_each(|name| writeln!(stdin, "{name}"))
        })?;
        ensure!(
            ending.status.success() && ending.stderr.is_empty(),
            "create_work failed: {}",
            String::from_utf8_lossy(&ending.stderr)
        );
        Ok(())
    })?;
    let (submission, cost) =
        measure::timed(|| project.submit(&inputs, app, &run, SubmitOptions::default()))?;
    ensure!(submission.submitted == JOBS, "only {} jobs were submitted", submission.submitted);
    // The server's program runs beside this one.
    let memory = cost.own_peak_memory + measure::peak_memory_of_children();
    project.remove_batch(&run, &[Risk::Unfetched], false)?;
    fs_err::remove_dir_all(inputs)?;
    let targets = vec![
        Goal::at_most("submitting, against create_work", cost.seconds / by_hand_seconds, 3.0, "x"),
        Goal::at_most(
            "peak memory, here and on the server together",
            memory as f64 / 1e6,
            300.0,
            " MB",
        ),
    ];
    Ok(Submitting { jobs: JOBS, by_hand_seconds, our_seconds: cost.seconds, targets })
}
