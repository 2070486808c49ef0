//! Cancelling a batch, and removing it.

use anyhow::Result;

use crate::batch::Batch;
use crate::course::Course;
use crate::database::Parameter::{Number, Text};
use crate::project::Project;
use crate::protocol::Stage;
use crate::states::{CANCELLED, status};
use crate::submitting::{ABORTED, RETIRED};
use crate::{inputs, results};

/// As BOINC's `cancel_jobs` does, but for one batch, and sparing the jobs that have a valid result.
/// The transitioner then closes the unsent tasks, and hosts are told to abort theirs.
const CANCEL: &str = "UPDATE workunit SET error_mask = ?, transition_time = UNIX_TIMESTAMP()
    WHERE batch = ? AND LOCATE(?, name) = 1 AND canonical_resultid = 0 AND error_mask = 0";

/// So that none goes out meanwhile. The state goes from unsent to over, with the outcome "not needed".
const CLOSE_UNSENT: &str =
    "UPDATE result r JOIN workunit w ON w.id = r.workunitid SET r.server_state = 5, r.outcome = 5
    WHERE w.batch = ? AND w.error_mask = ? AND r.server_state <= 2";

/// Gives how many jobs it has cancelled.
pub fn cancel(project: &Project, batch: &Batch) -> Result<usize> {
    let before = status(project, batch)?.cancelled;
    Course::of(batch)?.enter(Stage::Cancelled, project, batch)?;
    project.query(CANCEL, &[Number(CANCELLED.into()), Number(batch.id), Text(&batch.prefix())])?;
    project.query(CLOSE_UNSENT, &[Number(batch.id), Number(CANCELLED.into())])?;
    let cancelled = status(project, batch)?.cancelled;
    if cancelled > 0 {
        let abort = "UPDATE batch SET state = GREATEST(state, ?) WHERE id = ?";
        project.query(abort, &[Number(ABORTED), Number(batch.id)])?;
    }
    Ok(cancelled.saturating_sub(before))
}

pub fn remove(project: &Project, batch: Batch) -> Result<()> {
    cancel(project, &batch)?;
    project
        .query("UPDATE batch SET state = ? WHERE id = ?", &[Number(RETIRED), Number(batch.id)])?;
    let folder = results::folder(project, batch.id);
    if folder.exists() {
        // Workunits that were made by hand may have this batch's number.
        for entry in fs_err::read_dir(&folder)? {
            let entry = entry?;
            if entry.file_name().to_string_lossy().starts_with(&batch.prefix()) {
                fs_err::remove_file(entry.path())?;
            }
        }
        let _ = fs_err::remove_dir(folder);
    }
    inputs::remove(project, &batch)?;
    batch.delete()
}
