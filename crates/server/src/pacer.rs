//! The daemon that looks after every batch, with nobody watching.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::batch::Batch;
use crate::project::{Project, now};
use crate::queue::{self, Resting};
use crate::{PACE, pacing, submitting};

const SHORTEST_PAUSE: Duration = Duration::from_secs(2);
/// BOINC's index on the app and this state leads straight to the workunits that are not done.
const AT_WORK: &str = "SELECT DISTINCT a.name, w.batch FROM app a STRAIGHT_JOIN workunit w ON w.appid = a.id AND w.assimilate_state = 0";

/// What it remembers from one pass to the next, only to save work.
#[derive(Default)]
struct Pacer {
    /// The size of each batch's records when it last had no job due.
    settled: BTreeMap<u64, u64>,
    /// `None` at first.
    resting: Option<Resting>,
}

/// Runs until it is ended. BOINC's daemons all take `--one_pass`.
pub fn run(root: &Path, arguments: &[String]) -> Result<()> {
    let mut pacer = Pacer::default();
    if arguments == ["--one_pass"] {
        return pacer.pass(&Project::open(root)?);
    }
    let program = root.join("bin").join(PACE);
    let installed = || program.metadata().and_then(|found| found.modified()).ok();
    let own = installed();
    while !root.join("stop_daemons").exists() {
        let started = Instant::now();
        if let Err(error) = Project::open(root).and_then(|project| pacer.pass(&project)) {
            eprintln!("at {}: {error:#}", now());
        }
        // Large batches must not keep the database busy.
        std::thread::sleep(SHORTEST_PAUSE.max(3 * started.elapsed()).min(30 * SHORTEST_PAUSE));
        #[cfg(unix)]
        if installed() != own {
            let error =
                std::os::unix::process::CommandExt::exec(&mut std::process::Command::new(&program));
            eprintln!("cannot start the new {}: {error}", program.display());
        }
    }
    Ok(())
}

impl Pacer {
    /// One batch's trouble does not keep it from the others.
    fn pass(&mut self, project: &Project) -> Result<()> {
        let at_work = project.query(AT_WORK, &[])?;
        let at_work: Vec<(String, u64)> = at_work
            .iter()
            .map(|row| Ok((row.text(0), row.number::<i64>(1)?.unsigned_abs())))
            .collect::<Result<_>>()?;
        let mut resting = Resting::new();
        let mut outcome = Ok(());
        for id in Batch::ids(project)? {
            match self.look_after(project, id, &at_work) {
                Ok(hosts) => resting.extend(hosts),
                Err(error) => outcome = Err(error.context(format!("cannot look after batch {id}"))),
            }
        }
        if !resting.is_empty() || self.resting.as_ref() != Some(&resting) {
            queue::rest_only(project, &resting)?;
        }
        self.resting = Some(resting);
        outcome
    }

    fn look_after(
        &mut self,
        project: &Project,
        id: u64,
        at_work: &[(String, u64)],
    ) -> Result<Resting> {
        let _turn = project.lock_batches()?;
        let Some(batch) = Batch::with_id(project, id)? else { return Ok(Resting::new()) };
        let is_at_work = at_work.iter().any(|(_, other)| *other == id);
        let is_alone = at_work.iter().all(|(app, other)| *app != batch.app || *other == id);
        // First, so that a failure to make jobs keeps no batch from pausing.
        let resting =
            if is_at_work { pacing::pace(project, &batch, is_alone)? } else { Resting::new() };
        let size = batch.size_of_records()?;
        if self.settled.get(&id) != Some(&size) {
            submitting::start_due(project, &batch)?;
            self.settled.insert(id, size);
        }
        Ok(resting)
    }
}
