//! Leaving the slot to a task whose program is linked with BOINC's API.

use boincpack_boinc::slot::{EXIT_ABORTED, FINISH_FILE};

use super::supervisor::{Ending, Supervisor, TaskState};
use crate::sys::Exit;

/// The API takes the slot's lock and the shared memory for itself.
pub fn begin(state: &mut TaskState) {
    state.slot_lock = None;
    state.is_handed_over = true;
}

/// Returns if the program has finished or failed. After a quit, an abort or a postponement of its
/// own, the launcher ends as it did.
pub fn end(supervisor: &Supervisor, exit: Option<Exit>) {
    // The client takes this file for the job's end, and there may be outputs still to make.
    let has_finished = std::fs::remove_file(supervisor.slot.file(FINISH_FILE)).is_ok();
    match exit {
        Some(Exit::Code(0)) if !has_finished => supervisor.end(Ending::Paused),
        Some(Exit::Code(EXIT_ABORTED)) => supervisor.end(Ending::Aborted),
        Some(Exit::Code(status)) if status != 0 => supervisor.state().failure_status = status,
        _ => {}
    }
    supervisor.state().is_handed_over = false;
}
