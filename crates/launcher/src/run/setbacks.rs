//! Counting the waits and kills that a task has had.

use serde::{Deserialize, Serialize};

/// The client fails a task at its 101st restart with no checkpoint between, and says little.
pub const MOST_RESTARTS: u32 = 95;
const MOST_KILLS_WITHOUT_PROGRESS: u32 = 5;

/// The trouble that a task has had so far.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setbacks {
    /// Since the last checkpoint, as the client counts them.
    pub postponements: u32,
    /// Since the task last made progress.
    pub waited_seconds: u64,
    /// The wait that was last asked for, until it is added to `waited_seconds`.
    pub last_wait: Option<Wait>,
    kills: u32,
    kills_without_progress: u32,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    /// In seconds since 1970.
    pub start: u64,
    pub seconds: u64,
}

impl Setbacks {
    pub fn note_progress(&mut self) {
        self.waited_seconds = 0;
        self.last_wait = None;
        self.kills_without_progress = 0;
    }

    pub fn note_checkpoint(&mut self) {
        self.note_progress();
        self.postponements = 0;
    }

    /// Counts a kill, and gives how many there have been if that is too many. A task that only
    /// rewrites its checkpoint before each kill meets the second limit.
    pub fn note_kill(&mut self) -> Option<u32> {
        self.kills += 1;
        self.kills_without_progress += 1;
        (self.kills_without_progress >= MOST_KILLS_WITHOUT_PROGRESS || self.kills >= MOST_RESTARTS)
            .then_some(self.kills)
    }

    /// The client ends a wait early whenever another GPU task ends, so the time that has passed is
    /// what counts. A host that was off, or a clock that jumped, adds no more than was asked for.
    pub fn end_wait(&mut self, now: u64) {
        if let Some(Wait { start, seconds }) = self.last_wait.take() {
            self.waited_seconds += now.saturating_sub(start).min(seconds);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_counts_the_time_that_passed_and_no_more_than_was_asked_for() {
        for (now, counted) in [(1010, 10), (2200, 1200), (900_000, 1200), (5, 0)] {
            let last_wait = Some(Wait { start: 1000, seconds: 1200 });
            let mut setbacks = Setbacks { last_wait, waited_seconds: 7, ..Setbacks::default() };
            setbacks.end_wait(now);
            setbacks.end_wait(now);
            assert_eq!(setbacks.waited_seconds, 7 + counted);
        }
    }

    #[test]
    fn kills_end_a_task_soon_without_progress_and_late_with_it() {
        let kills_until_failure = |between: fn(&mut Setbacks)| {
            let mut setbacks = Setbacks::default();
            (0..1000).find_map(|_| {
                between(&mut setbacks);
                setbacks.note_kill()
            })
        };
        assert_eq!(kills_until_failure(|_| {}), Some(5));
        assert_eq!(kills_until_failure(Setbacks::note_checkpoint), Some(95));
    }
}
