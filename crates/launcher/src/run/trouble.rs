//! Outlasting trouble that may pass, and giving up on trouble that does not.

use std::time::{Duration, SystemTime};

use boincpack_boinc::slot::{TEMPORARY_EXIT_FILE, temporary_exit_text};
use boincpack_support::files::write_atomic;

use super::log::log;
use super::role::Role;
use super::setbacks::{MOST_RESTARTS, Wait};
use super::slot::RESERVE_FILE;
use super::supervisor::{Ending, Supervisor};
use crate::error::passing_cause;
use crate::{Error, plain};

const DAY: u64 = 24 * 3600;
/// Between two tries, where the launcher waits by itself.
const PAUSE_SECONDS: u64 = 3;
const RESERVE_SIZE: usize = 64 << 10;

/// Something to wait for.
pub struct Trouble {
    /// For the log: the task is waiting for this.
    pub awaited: &'static str,
    pub reason: String,
    /// How long the client is asked to wait.
    pub delay_seconds: u64,
    /// Whether the volunteer should see the reason.
    pub is_notice: bool,
    /// The seconds after which the task fails, if any.
    pub patience: Option<u64>,
}

impl Trouble {
    /// `None` for an error that waiting will not mend.
    fn of(error: &Error, supervisor: &Supervisor) -> Option<Self> {
        // With no client to run something else, waiting keeps the host idle, and so is brief.
        let patience = if supervisor.has_client { DAY } else { 3 * PAUSE_SECONDS };
        let (awaited, reason, delay_seconds, patience) = match error {
            _ if error.room_wanted().is_some() && supervisor.role == Role::Main => {
                ("room", error.to_string(), 1200, DAY)
            }
            Error::DownloadLost(_) if supervisor.has_client => {
                ("a download", error.to_string(), 1200, DAY)
            }
            Error::Killed(reason) => {
                let reason = reason.clone();
                return Some(Self {
                    awaited: "another run",
                    reason,
                    delay_seconds: 60,
                    is_notice: false,
                    patience: None,
                });
            }
            _ => ("the host", format!("{} ({error})", passing_cause(error.io()?)?), 600, patience),
        };
        Some(Self { awaited, reason, delay_seconds, is_notice: true, patience: Some(patience) })
    }
}

pub fn reserve_room(supervisor: &Supervisor) {
    // On a full disk these fail, and the next write then says so properly.
    let _ = std::fs::create_dir_all(supervisor.slot.work_folder());
    let _ = plain::write(&supervisor.slot.work(RESERVE_FILE), &vec![b'.'; RESERVE_SIZE]);
}

/// Returns when it is worth trying again after `error`, or gives the error with which to fail.
pub fn outlast(supervisor: &Supervisor, error: Error) -> Result<(), Error> {
    match (Trouble::of(&error, supervisor), error) {
        (Some(trouble), _) => wait_out(supervisor, &trouble),
        (None, Error::TryAgain(news)) => {
            log(&format!("{news}; going on"));
            Ok(())
        }
        (None, error) if error.room_wanted().is_some() => {
            Err(Error::Failed(format!("{error} BOINC's wrapper cannot postpone a task.")))
        }
        (None, error) => Err(error),
    }
}

/// Has the client postpone the task. Where that cannot be done, it pauses and returns.
pub fn wait_out(supervisor: &Supervisor, trouble: &Trouble) -> Result<(), Error> {
    let Trouble { awaited, reason, delay_seconds, is_notice, patience } = trouble;
    let _ = std::fs::remove_file(supervisor.slot.work(RESERVE_FILE));
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    let mut setbacks = supervisor.state().progress.milestones.setbacks.clone();
    setbacks.end_wait(now);
    let waited = in_words(setbacks.waited_seconds);
    if patience.is_some_and(|patience| setbacks.waited_seconds >= patience) {
        return Err(Error::Failed(format!("the task has waited {waited} for {awaited}. {reason}")));
    }
    if setbacks.postponements >= MOST_RESTARTS {
        return Err(Error::Failed(format!(
            "the task has been postponed {MOST_RESTARTS} times, and BOINC allows little more. {reason}"
        )));
    }
    setbacks.last_wait = patience.map(|_| Wait { start: now, seconds: *delay_seconds });
    let mut postponed = setbacks.clone();
    postponed.postponements += 1;
    // Without both files the client would start the task again at once, until it fails it.
    if supervisor.has_client
        && supervisor.record(|milestones| milestones.setbacks = postponed).is_ok()
        && request_delay(supervisor, *delay_seconds, reason, *is_notice).is_ok()
    {
        supervisor.end(Ending::Postponed { seconds: *delay_seconds, reason: reason.clone() });
    }
    if setbacks.waited_seconds == 0 {
        log(&format!("waiting for {awaited}. {reason}"));
    }
    let _ = supervisor.record(|milestones| milestones.setbacks = setbacks);
    std::thread::sleep(Duration::from_secs(PAUSE_SECONDS));
    supervisor.wait_while_suspended();
    Ok(())
}

/// Tells the client when to start the task again, once this process has ended.
pub fn request_delay(
    supervisor: &Supervisor,
    seconds: u64,
    reason: &str,
    is_notice: bool,
) -> std::io::Result<()> {
    let text = temporary_exit_text(seconds, reason, is_notice);
    write_atomic(&supervisor.slot.file(TEMPORARY_EXIT_FILE), text.as_bytes())
}

fn in_words(seconds: u64) -> String {
    if seconds >= DAY { "a day".to_owned() } else { format!("{seconds} s") }
}
