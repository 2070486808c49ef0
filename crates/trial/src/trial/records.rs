//! What the launcher has told a trial so far.

use std::collections::BTreeSet;

use boincpack_launcher::events::{EVENTS_FILE, Event};

use crate::stand_in::StandInSlot;

#[derive(Debug, Default, PartialEq)]
pub struct LauncherRecords {
    /// In order. A task that ran again is listed again.
    pub started_tasks: Vec<String>,
    pub has_reached_time_limit: bool,
    /// The paths in the install that have changed since the first task started.
    pub changed_paths: BTreeSet<String>,
}

impl LauncherRecords {
    pub fn of(slot: &StandInSlot) -> Self {
        // The log comes first, as a launcher that starts in between has then written to neither.
        let log = slot.stderr();
        Self::parse(&slot.read(EVENTS_FILE).unwrap_or_default(), &log)
    }

    fn parse(events: &str, log: &str) -> Self {
        let whole_lines = events.rsplit_once('\n').map_or("", |(whole, _)| whole);
        let mut events = Vec::from_iter(whole_lines.lines().filter_map(Event::parse));
        if !events.contains(&Event::LauncherStarted) {
            events = log.lines().filter_map(event_of_first_launcher).collect();
        }
        let mut records = Self::default();
        for event in events {
            match event {
                Event::LauncherStarted => {}
                Event::TaskStarted(task) => records.started_tasks.push(task.to_owned()),
                Event::TimeLimitReached(_) => records.has_reached_time_limit = true,
                Event::InstallChanged(_) if records.started_tasks.is_empty() => {}
                Event::InstallChanged(path) => drop(records.changed_paths.insert(path.to_owned())),
            }
        }
        records
    }
}

/// Releases may still carry a launcher that keeps no records. Its log's words can no longer change.
fn event_of_first_launcher(line: &str) -> Option<Event<'_>> {
    if let Some(task) = line.strip_prefix("boincpack: starting task ") {
        return Some(Event::TaskStarted(task));
    }
    let (task, _) =
        line.split_once("boincpack: task ")?.1.split_once(" has reached its time limit")?;
    Some(Event::TimeLimitReached(task))
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: &str = "boincpack: starting task a\n\
                       boincpack: task a has reached its time limit, and counts as finished\n";

    #[test]
    fn records_count_and_a_task_that_prints_like_the_launcher_does_not() {
        let records =
            LauncherRecords::parse("launcher-started \ntask-started b\nnew x\ntask-started c", LOG);
        assert_eq!(
            records,
            LauncherRecords { started_tasks: vec!["b".into()], ..Default::default() }
        );
    }

    #[test]
    fn a_launcher_that_keeps_no_records_is_followed_by_its_log() {
        let expected = LauncherRecords {
            started_tasks: vec!["a".into()],
            has_reached_time_limit: true,
            ..Default::default()
        };
        assert_eq!(LauncherRecords::parse("", LOG), expected);
    }
}
