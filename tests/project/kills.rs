//! `batch submit` and `batch fetch`, killed at seeded moments. The real server's tests use these too.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;
use std::time::{Duration, Instant};

use boincpack_pack::Digest;

use super::daemons::{SUBMIT, open_workunits, set_up_project};
use super::publishing::start_sshd;
use crate::support::{BOINCPACK, Sandbox, snapshot};

/// Kills a run at a moment within the `whole` of its time, which `seed` picks. Every other time,
/// all that it has started here dies with it. Says whether it was still running.
fn run_and_kill(sandbox: &Sandbox, line: &str, whole: Duration, seed: usize) -> bool {
    let mut command = sandbox.command(BOINCPACK);
    command.args(line.split(' ')).process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
    let mut run = command.spawn().unwrap();
    std::thread::sleep(whole * u32::from(Digest::of_json(&seed).0[0]) / 256);
    let id = run.id() as i32;
    // SAFETY: takes no pointer, and the id is that of our own unreaped child, or of its group.
    unsafe { libc::kill(if seed.is_multiple_of(2) { id } else { -id }, libc::SIGKILL) };
    run.wait().unwrap().signal().is_some()
}

fn timed(sandbox: &Sandbox, line: &str) -> Duration {
    let started = Instant::now();
    sandbox.ok(line);
    started.elapsed()
}

/// Each round has a batch of its own. `sql` runs a statement in the project's database.
pub fn kill_submit(
    sandbox: &Sandbox,
    project: &str,
    jobs: usize,
    kills: usize,
    sql: &dyn Fn(&str) -> String,
) {
    let mut whole = None;
    let mut landed = 0;
    for round in 0.. {
        let name = format!("{}-{round}", Digest::of(project.as_bytes()).short(4));
        let text = |job: usize| format!("{name} {job}\n").repeat(2000);
        (0..jobs).for_each(|job| sandbox.write(&format!("killed/{job}/in"), text(job)));
        let submit =
            format!("batch submit killed --app Demobeta --name {name} --project {project}");
        landed +=
            whole.map_or(0, |whole| usize::from(run_and_kill(sandbox, &submit, whole, round)));
        let took = timed(sandbox, &submit);
        whole.get_or_insert(took);

        let id = sql(&format!("SELECT id FROM batch WHERE name = '{name}'"));
        let rows = sql(&format!(
            "SELECT xml_doc FROM workunit WHERE batch = {}",
            id.parse::<u32>().unwrap()
        ));
        assert_eq!(rows.lines().count(), jobs, "in round {round}");
        for text in (0..jobs).map(text) {
            let file = format!("input-{}", Digest::of(text.as_bytes()).short(32));
            assert_eq!(rows.lines().filter(|xml| xml.contains(&file)).count(), 1);
            assert!(
                std::fs::read_to_string(super::daemons::spread(sandbox, "download", &file))
                    .unwrap()
                    == text
            );
        }
        if landed == kills {
            return;
        }
    }
}

/// `batch` has ended.
pub fn kill_fetch(sandbox: &Sandbox, project: &str, batch: &str, kills: usize) {
    let fetch = format!("batch fetch {batch} --out cut --project {project}");
    let folder = sandbox.path("cut");
    let whole = timed(sandbox, &fetch);
    let expected = snapshot(&folder);
    let mut landed = 0;
    for round in 0.. {
        std::fs::remove_dir_all(&folder).unwrap();
        if landed == kills {
            return;
        }
        std::fs::create_dir(&folder).unwrap();
        landed += usize::from(run_and_kill(sandbox, &fetch, whole, round));
        for (name, hash) in snapshot(&folder).iter().filter(|(name, _)| !name.starts_with('.')) {
            assert_eq!(expected.get(name), Some(hash), "{name} is not whole in round {round}");
        }
        sandbox.ok(&fetch);
        assert_eq!(snapshot(&folder), expected, "in round {round}");
    }
}

#[test]
fn a_killed_submit_or_fetch_loses_and_duplicates_nothing_here_or_over_ssh() {
    let (mut sandbox, _database) = set_up_project();
    let _sshd = start_sshd(&mut sandbox);
    (0..8).for_each(|job| sandbox.write(&format!("jobs/{job}"), format!("{job}\n").repeat(50_000)));
    sandbox.ok(SUBMIT);
    open_workunits(&sandbox).iter().for_each(|workunit| workunit.succeed());
    let remote = format!("127.0.0.1:{}", sandbox.path("p").display());
    for (project, kills) in [("p", 6), (&remote, 2)] {
        kill_submit(&sandbox, project, 40, kills, &|statement| super::sql(&sandbox, statement));
        kill_fetch(&sandbox, project, "b", kills);
    }
}
