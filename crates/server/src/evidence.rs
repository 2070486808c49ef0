//! What a batch's tasks say of the batch and of their hosts.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use boincpack_failures::Verdict;

use crate::batch::Batch;
use crate::database::Parameter::Number;
use crate::project::Project;

/// So many hosts prove a batch, or stop one that is not proven.
pub const SEVERAL: usize = 3;
/// Among many hosts, three would soon fail in a row by chance.
const SEVERAL_OF_MANY: usize = 5;
/// A host rests after so many failures in a row, or so many tasks of a first wave.
pub const SHARE_OF_HOST: usize = 4;
const REST_SECONDS: u64 = 6 * 3600;
/// A job's results count as failures once so many have found no agreement.
const MOST_DISPUTED: usize = 4;

/// A result's `server_state` is 4 while a host has it.
const TASKS: &str = "SELECT r.id, r.workunitid, r.hostid, GREATEST(r.app_version_id, 0), r.sent_time, r.received_time,
        r.server_state = 4, r.outcome, r.validate_state, r.exit_status, w.rsc_fpops_est, r.flops_estimate, w.error_mask & 4
    FROM workunit w JOIN result r ON r.workunitid = w.id WHERE w.batch = ? AND r.sent_time >= ?";
const NEWEST: &str = "ORDER BY r.sent_time DESC, r.id DESC LIMIT 20000";
const LONGEST_AWAY: &str = "AND r.server_state = 4 ORDER BY r.sent_time LIMIT 5000";

#[derive(Clone)]
pub struct Task {
    pub id: u64,
    pub workunit: u64,
    pub host: u64,
    /// The number of its app version's row.
    pub version: u64,
    pub sent: u64,
    pub received: u64,
    pub is_running: bool,
    pub verdict: Verdict,
    /// Its job's estimate in operations, and the speed that the scheduler expects of its host.
    pub operations: f64,
    pub speed: f64,
}

impl Task {
    pub fn is_valid(&self) -> bool {
        self.verdict == Verdict::Valid
    }

    pub fn has_failed(&self) -> bool {
        self.verdict.is_failure() || self.verdict == Verdict::Disputed
    }
}

/// Each host's tasks. Those that have come back are first, from the newest on.
pub struct Evidence(BTreeMap<u64, Vec<Task>>);

impl Evidence {
    pub fn read(project: &Project, batch: &Batch, since: u64) -> Result<Self> {
        Self::read_tasks(project, batch, since, NEWEST).map(Self::of)
    }

    /// The running tasks, also those from before the batch was last to prove itself.
    pub fn running(project: &Project, batch: &Batch) -> Result<Vec<Task>> {
        Self::read_tasks(project, batch, 0, LONGEST_AWAY)
    }

    fn read_tasks(project: &Project, batch: &Batch, since: u64, which: &str) -> Result<Vec<Task>> {
        let mut tasks = Vec::new();
        for row in project.query(&format!("{TASKS} {which}"), &[Number(batch.id), Number(since)])? {
            let verdict = Verdict::of(row.number(7)?, row.number(8)?, row.number(9)?);
            // The transitioner forgets a dispute when it gives the job up.
            let was_disputed = verdict == Verdict::Unjudged && row.text(12) != "0";
            tasks.push(Task {
                id: row.number(0)?,
                workunit: row.number(1)?,
                host: row.number(2)?,
                version: row.number(3)?,
                sent: row.number(4)?,
                received: row.number(5)?,
                is_running: row.text(6) == "1",
                verdict: if was_disputed { Verdict::Disputed } else { verdict },
                operations: row.number(10)?,
                speed: row.number(11)?,
            });
        }
        Ok(tasks)
    }

    fn of(tasks: Vec<Task>) -> Self {
        let mut disputes: BTreeMap<u64, usize> = BTreeMap::new();
        for task in tasks.iter().filter(|task| task.verdict == Verdict::Disputed) {
            *disputes.entry(task.workunit).or_default() += 1;
        }
        let mut hosts: BTreeMap<u64, Vec<Task>> = BTreeMap::new();
        for mut task in tasks {
            if task.verdict == Verdict::Disputed && disputes[&task.workunit] < MOST_DISPUTED {
                task.verdict = Verdict::Unjudged;
            }
            hosts.entry(task.host).or_default().push(task);
        }
        for tasks in hosts.values_mut() {
            tasks.sort_by_key(|task| std::cmp::Reverse((task.received, task.id)));
        }
        Self(hosts)
    }

    pub fn tasks(&self) -> impl Iterator<Item = &Task> {
        self.0.values().flatten()
    }

    pub fn hosts(&self) -> usize {
        self.0.len()
    }

    pub fn valid_hosts(&self) -> usize {
        self.0.values().filter(|tasks| tasks.iter().any(Task::is_valid)).count()
    }

    /// The tasks that show the batch to be bad, if some do. `active_hosts` is given until it is proven.
    ///
    /// Failures come back sooner than successes, so hosts are taken in the order in which they got
    /// their tasks. Somewhere in that order, those that fail must outnumber the others by several.
    pub fn against_batch(&self, active_hosts: Option<usize>) -> Option<Vec<&Task>> {
        let several = match active_hosts {
            Some(active) => SEVERAL.min(active),
            None => (self.0.len() / 2 + 1).clamp(SEVERAL, SEVERAL_OF_MANY).min(self.0.len()),
        };
        let mut hosts = Vec::from_iter(self.0.values().filter_map(|tasks| {
            let failures = newest_failures(tasks);
            let place = failures.first().copied().or(tasks.iter().max_by_key(|task| task.sent))?;
            Some(((place.sent, place.id), failures))
        }));
        hosts.sort_by_key(|(place, _)| *place);
        let (mut lead, mut stretch) = (0usize, Vec::new());
        for (_, failures) in hosts {
            lead = if failures.is_empty() { lead.saturating_sub(1) } else { lead + 1 };
            stretch.extend(failures);
            if lead == 0 {
                stretch.clear();
            }
            // Neither one host nor one job stops a batch.
            let jobs = || BTreeSet::from_iter(stretch.iter().map(|task| task.workunit)).len();
            if lead >= several.max(2) && jobs() >= SEVERAL {
                return Some(stretch);
            }
        }
        None
    }

    /// The newest task of each host that has lately failed all that it was given.
    pub fn of_broken_hosts(&self, now: u64) -> impl Iterator<Item = &Task> {
        self.0.values().filter_map(move |tasks| {
            let failures = newest_failures(tasks);
            let newest = *failures.first()?;
            (failures.len() >= SHARE_OF_HOST && newest.received + REST_SECONDS > now)
                .then_some(newest)
        })
    }

    /// The tasks that still may prove the batch, for each host that has given no verdict yet.
    pub fn awaited(&self, now: u64) -> impl Iterator<Item = Vec<&Task>> {
        const DAY: u64 = 86_400;
        let unknown = self
            .0
            .values()
            .filter(|tasks| !tasks.iter().any(|task| task.is_valid() || task.has_failed()));
        unknown.map(move |tasks| {
            let open =
                tasks.iter().filter(|task| task.is_running || task.verdict == Verdict::Unjudged);
            open.filter(|task| task.sent + DAY > now).collect()
        })
    }

    /// Those of the `running` tasks that have been away for three times as long as nine in ten valid ones were.
    /// While none is valid, it takes ten times a task's estimate.
    pub fn overdue<'a>(&self, running: &'a [Task], now: u64) -> impl Iterator<Item = &'a Task> {
        let usual = |measure: fn(&Task, f64) -> f64| {
            let valid = self.tasks().filter(|task| task.is_valid());
            let mut measures = Vec::from_iter(
                valid.map(|task| measure(task, task.received.saturating_sub(task.sent) as f64)),
            );
            measures.sort_by(f64::total_cmp);
            measures.get(measures.len() * 9 / 10).copied()
        };
        let usual =
            usual(|_, seconds| seconds).zip(usual(|task, seconds| seconds / task.operations));
        running.iter().filter(move |task| {
            let patience = match usual {
                Some((seconds, per_operation)) => {
                    (3.0 * seconds.max(per_operation * task.operations)).max(60.0)
                }
                None => (10.0 * task.operations / task.speed).max(600.0),
            };
            now.saturating_sub(task.sent) as f64 > patience
        })
    }

    pub fn has_valid_result(&self, host: u64) -> bool {
        self.0.get(&host).is_some_and(|tasks| tasks.iter().any(Task::is_valid))
    }
}

/// A host's failures since it last returned a result that has not failed.
fn newest_failures(tasks: &[Task]) -> Vec<&Task> {
    let ended =
        tasks.iter().filter(|task| !matches!(task.verdict, Verdict::Missing | Verdict::Cancelled));
    ended.take_while(|task| task.has_failed()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a host. Its letters are its tasks, in order: failed, valid, disputed or running.
    fn evidence(hosts: &str, jobs: u64) -> Evidence {
        let tasks = hosts
            .split(' ')
            .zip(1..)
            .flat_map(|(tasks, host)| tasks.chars().map(move |letter| (host, letter)));
        let tasks = tasks.zip(1..).map(|((host, letter), id)| Task {
            id,
            workunit: id % jobs,
            host,
            version: 1,
            sent: id,
            received: if letter == 'r' { 0 } else { id + 100 },
            is_running: letter == 'r',
            verdict: match letter {
                'f' => Verdict::Failed,
                'v' => Verdict::Valid,
                'd' => Verdict::Disputed,
                _ => Verdict::Missing,
            },
            operations: 1e12,
            speed: 1e9,
        });
        Evidence::of(tasks.collect())
    }

    #[test]
    fn several_failing_hosts_stop_a_batch_and_scattered_or_quick_ones_do_not() {
        for (hosts, jobs, active, is_bad) in [
            ("f f f", 99, Some(20), true),
            ("f f r f f", 99, Some(20), true),
            ("ff ff", 99, Some(2), true),
            ("ddd ddd ddd ddd", 3, Some(20), true),
            ("ddd ddd ddd", 3, Some(20), false),
            ("ffffffff", 99, Some(1), false),
            ("ffff ffff rrrr v", 99, Some(20), false),
            ("f f f f", 1, Some(20), false),
            ("v v v v v v vf vf vf vf vf", 99, None, true),
            ("v v v v v v f f f f", 99, None, false),
            ("v fv fv fv fv fv", 99, None, false),
            (&"r f r ".repeat(50), 999, None, false),
        ] {
            assert_eq!(evidence(hosts, jobs).against_batch(active).is_some(), is_bad, "{hosts}");
        }
    }

    #[test]
    fn a_broken_host_rests_for_a_while_and_a_task_is_overdue_by_the_others_times() {
        let seen = evidence("ffff fffv rr", 99);
        assert_eq!([200, 30_000].map(|now| seen.of_broken_hosts(now).count()), [1, 0]);
        let running = Vec::from_iter(seen.tasks().filter(|task| task.is_running).cloned());
        assert_eq!([300, 400].map(|now| seen.overdue(&running, now).count()), [0, 2]);
        assert_eq!(
            [9000, 11_000].map(|now| evidence("r", 9).overdue(&running, now).count()),
            [0, 2]
        );
    }
}
