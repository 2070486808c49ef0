//! What the launcher has told a trial so far.

use std::collections::{BTreeMap, BTreeSet};

use boincpack_launcher::events::{EVENTS_FILE, Event};

use crate::stand_in::StandInSlot;

#[derive(Debug, Default, PartialEq)]
pub struct LauncherRecords {
    /// In order. A task that ran again is listed again.
    pub started_tasks: Vec<String>,
    pub has_reached_time_limit: bool,
    pub has_failed: bool,
    /// The most memory that one process of each task has held.
    pub peak_memory: BTreeMap<String, u64>,
    /// The paths in the install that have changed since the first task started.
    pub changed_paths: BTreeSet<String>,
}

impl LauncherRecords {
    pub fn of(slot: &StandInSlot) -> Self {
        Self::parse(&slot.read(EVENTS_FILE).unwrap_or_default())
    }

    fn parse(events: &str) -> Self {
        let whole_lines = events.rsplit_once('\n').map_or("", |(whole, _)| whole);
        let mut records = Self::default();
        for event in whole_lines.lines().filter_map(Event::parse) {
            match event {
                Event::TaskStarted(task) => records.started_tasks.push(task.to_owned()),
                Event::TaskFailed(_) => records.has_failed = true,
                Event::TimeLimitReached(_) => records.has_reached_time_limit = true,
                Event::PeakMemory(bytes) => records
                    .peak_memory
                    .extend(records.started_tasks.last().map(|task| (task.clone(), bytes))),
                Event::InstallChanged(_) if records.started_tasks.is_empty() => {}
                Event::InstallChanged(path) => drop(records.changed_paths.insert(path.to_owned())),
            }
        }
        records
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_record_and_half_a_line_do_not_count() {
        let records = LauncherRecords::parse("task-started b\nnew x\ntask-started c");
        assert_eq!(
            records,
            LauncherRecords { started_tasks: vec!["b".into()], ..Default::default() }
        );
    }
}
