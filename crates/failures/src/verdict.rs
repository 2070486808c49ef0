//! What a row of BOINC's `result` table says of a task.

// A result's `outcome`, and its `validate_state`.
const RETURNED: u32 = 1;
const CLIENT_ERROR: u32 = 3;
const UNREADABLE: u32 = 6;
const VALID: u32 = 1;
const INVALID: u32 = 2;
const INCONCLUSIVE: u32 = 4;
/// The task never started before its deadline, or the project or the volunteer cancelled it.
const CANCELLED: [i64; 3] = [200, 202, 203];

/// How a task has ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    /// The validator has accepted its result.
    Valid,
    /// Its result waits for the validator.
    Unjudged,
    /// Its result has been compared with another, and they did not agree.
    Disputed,
    /// The validator has rejected its result.
    Invalid,
    /// It has failed on its host.
    Failed,
    /// Somebody has stopped it, through no fault of the app's.
    Cancelled,
    /// It has not come back.
    Missing,
}

impl Verdict {
    /// The SQL condition for the rows that are [`Self::Invalid`] or [`Self::Failed`].
    pub const IS_FAILURE: &str = "(outcome = 3 AND exit_status NOT IN (200, 202, 203) OR outcome = 6 OR outcome = 1 AND validate_state = 2)";

    /// From the three columns of those names.
    pub fn of(outcome: u32, validate_state: u32, exit_status: i64) -> Self {
        match (outcome, validate_state) {
            (RETURNED, VALID) => Self::Valid,
            (RETURNED, INVALID) | (UNREADABLE, _) => Self::Invalid,
            (RETURNED, INCONCLUSIVE) => Self::Disputed,
            (RETURNED, _) => Self::Unjudged,
            (CLIENT_ERROR, _) if CANCELLED.contains(&exit_status) => Self::Cancelled,
            (CLIENT_ERROR, _) => Self::Failed,
            _ => Self::Missing,
        }
    }

    /// Whether it has failed, on its host or at the validator.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Invalid | Self::Failed)
    }
}
