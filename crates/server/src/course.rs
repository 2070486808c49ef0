//! What the pacer knows of a batch: its stage, and what its further jobs are for.

use anyhow::{Context, Result};
use boincpack_support::files::write_durable;
use serde::{Deserialize, Serialize};

use crate::batch::Batch;
use crate::database::Parameter::Number;
use crate::project::{Project, now};
use crate::protocol::{App, Stage, TestedCell};

const FILE: &str = "course.json";
/// The latest time that BOINC's tables can hold.
const FOR_EVER: u64 = i32::MAX as u64;

#[derive(Serialize, Deserialize)]
pub struct Course {
    pub stage: Stage,
    /// Only the tasks that were sent from this time on speak for or against the batch.
    pub since: u64,
    /// As it was when somebody last sent jobs.
    pub app: App,
    /// Empty, unless the batch tests a release.
    pub tested: Vec<TestedCell>,
}

impl Course {
    pub fn of(batch: &Batch) -> Result<Self> {
        let path = batch.folder.join(FILE);
        serde_json::from_slice(&fs_err::read(&path)?)
            .with_context(|| format!("{} is damaged; restore it from a backup", path.display()))
    }

    pub fn save(&self, batch: &Batch) -> Result<()> {
        Ok(write_durable(&batch.folder.join(FILE), &serde_json::to_vec(self)?)?)
    }

    /// The `project_state` of BOINC's row is the time until which no version is blamed for a batch's
    /// tasks. That is for ever while it is paused. A test's jobs are known to be sound.
    pub fn enter(&mut self, stage: Stage, project: &Project, batch: &Batch) -> Result<()> {
        let excused_until = match (&self.stage, &stage) {
            (_, Stage::Paused(_)) => Some(FOR_EVER),
            (Stage::Paused(_), _) => Some(now()),
            _ => None,
        };
        if let Some(time) = excused_until.filter(|_| self.tested.is_empty()) {
            project.query(
                "UPDATE batch SET project_state = ? WHERE id = ?",
                &[Number(time), Number(batch.id)],
            )?;
        }
        self.stage = stage;
        self.save(batch)
    }
}
