//! Grouping failures by cause, and finding what a group shares that the successes do not.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use boincpack_support::text::{listed, printable};
use serde::Serialize;

use crate::{Cause, Verdict};

/// A trait must cover this share of a group's failures,
const LEAST_COVER: f64 = 0.9;
/// and a share of the successes that is so much smaller.
const LEAST_GAP: f64 = 0.5;
const LEAST_SUCCESSES: usize = 3;
/// More values than this, as of three bad drivers, would fit any failures.
const MOST_VALUES: usize = 3;

/// Something in which results differ.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Trait {
    /// The host's system, such as a distribution.
    System,
    /// The app version's platform and plan class.
    Cell,
    /// The release.
    Version,
    /// The card's maker.
    Vendor,
    /// Its model.
    Card,
    /// Its compute capability.
    Capability,
    /// Its driver.
    Driver,
    /// The host itself.
    Host,
    /// The batch.
    Batch,
    /// The file for the input of this name.
    Input(String),
}

/// What is known of one result.
pub type Traits = BTreeMap<Trait, String>;

/// One failure.
#[derive(Clone, Serialize)]
pub struct FailedResult {
    /// Its number in the project.
    pub id: u64,
    /// Its workunit's name.
    pub workunit: String,
    /// How it has ended.
    #[serde(skip)]
    pub verdict: Verdict,
    /// Its exit status.
    pub exit_status: i64,
    /// Its log, or the end of that.
    pub log: String,
    /// Where and on what it ran.
    #[serde(skip)]
    pub traits: Traits,
}

/// The failures with one cause.
#[derive(Serialize)]
pub struct FailureGroup {
    /// The cause, in the words of the example.
    pub cause: String,
    /// How many have it.
    pub count: usize,
    /// On how many hosts.
    pub hosts: usize,
    /// What sets them apart from the successes, the clearest first.
    pub shared: Vec<SharedTrait>,
    /// The first of them that was given.
    pub example: FailedResult,
}

/// Some values of a trait, which most of a group's failures have and few successes.
#[derive(Serialize)]
pub struct SharedTrait {
    /// The trait.
    #[serde(rename = "trait")]
    pub kind: Trait,
    /// Its values, the commonest first.
    pub values: Vec<String>,
    /// How many failures have one of them, and of how many the trait is known.
    pub failures: [usize; 2],
    /// The same for the successes.
    pub successes: [usize; 2],
}

impl SharedTrait {
    fn gap(&self) -> f64 {
        share(self.failures) - share(self.successes)
    }
}

impl std::fmt::Display for SharedTrait {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let kind = match &self.kind {
            Trait::Input(name) => format!("input `{}` of", printable(name)),
            Trait::Capability => "compute capability".to_owned(),
            other => format!("{other:?}").to_lowercase(),
        };
        let more = self.values.len().saturating_sub(MOST_VALUES);
        let values = self
            .values
            .iter()
            .take(MOST_VALUES)
            .cloned()
            .chain((more > 0).then(|| format!("{more} more")));
        let ([failures, all_failures], [successes, all_successes]) =
            (self.failures, self.successes);
        write!(
            f,
            "{kind} {} ({failures} of {all_failures} failures, {successes} of {all_successes} successes)",
            listed(values)
        )
    }
}

fn share([part, whole]: [usize; 2]) -> f64 {
    part as f64 / whole.max(1) as f64
}

/// The largest group first.
pub fn group(failures: &[FailedResult], successes: &[Traits]) -> Vec<FailureGroup> {
    let mut by_cause: BTreeMap<String, (String, Vec<&FailedResult>)> = BTreeMap::new();
    for failure in failures {
        let Cause { key, title } = Cause::of(failure.verdict, failure.exit_status, &failure.log);
        by_cause.entry(key).or_insert((title, Vec::new())).1.push(failure);
    }
    let mut counts: SuccessCounts = BTreeMap::new();
    for (kind, value) in successes.iter().flatten() {
        *counts.entry(kind).or_default().entry(value).or_default() += 1;
    }
    let groups = by_cause.into_values().map(|(cause, members)| {
        let log = members[0]
            .log
            .lines()
            .map(|line| printable(&line.replace('\t', "    ")) + "\n")
            .collect();
        FailureGroup {
            cause,
            count: members.len(),
            hosts: hosts_of(&members),
            shared: shared_traits(&members, &counts),
            example: FailedResult {
                log,
                workunit: printable(&members[0].workunit),
                ..members[0].clone()
            },
        }
    });
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|group| Reverse(group.count));
    groups
}

/// How many successes have each value of each trait.
type SuccessCounts<'a> = BTreeMap<&'a Trait, BTreeMap<&'a String, usize>>;

fn hosts_of(failures: &[&FailedResult]) -> usize {
    BTreeSet::from_iter(failures.iter().map(|failure| failure.traits.get(&Trait::Host))).len()
}

fn shared_traits(failures: &[&FailedResult], successes: &SuccessCounts) -> Vec<SharedTrait> {
    let kinds = BTreeSet::from_iter(failures.iter().flat_map(|failure| failure.traits.keys()));
    let found =
        kinds.into_iter().filter_map(|kind| shared_values(kind, failures, successes.get(kind)?));
    let mut found = Vec::from_iter(found);
    // Whatever else is at fault, each job that has failed has inputs of its own.
    let is_many_inputs =
        |shared: &SharedTrait| matches!(shared.kind, Trait::Input(_)) && shared.values.len() > 1;
    if !found.iter().all(is_many_inputs) {
        found.retain(|shared| !is_many_inputs(shared));
    }
    found.sort_by(|a, b| b.gap().total_cmp(&a.gap()).then(a.values.len().cmp(&b.values.len())));
    found
}

fn shared_values(
    kind: &Trait,
    failures: &[&FailedResult],
    successes: &BTreeMap<&String, usize>,
) -> Option<SharedTrait> {
    let mut by_value: BTreeMap<&String, Vec<&FailedResult>> = BTreeMap::new();
    for failure in failures {
        failure
            .traits
            .get(kind)
            .into_iter()
            .for_each(|value| by_value.entry(value).or_default().push(failure));
    }
    let known = by_value.values().map(Vec::len).sum();
    let mut shared = SharedTrait {
        kind: kind.clone(),
        values: Vec::new(),
        failures: [0, known],
        successes: [0, successes.values().sum()],
    };
    if shared.successes[1] < LEAST_SUCCESSES || known < 2 || 2 * known < failures.len() {
        return None;
    }
    let mut by_value = Vec::from_iter(by_value);
    // What only one host has shown may be that host's doing.
    by_value.retain(|(_, failures)| *kind == Trait::Host || hosts_of(failures) > 1);
    by_value.sort_by_key(|(_, failures)| Reverse(failures.len()));
    let most = match kind {
        Trait::Input(_) => usize::MAX,
        Trait::Host => 1,
        _ => MOST_VALUES,
    };
    for (value, failures) in by_value.into_iter().take(most) {
        shared.values.push(printable(&format!("{value:.100}")));
        shared.failures[0] += failures.len();
        shared.successes[0] += successes.get(value).unwrap_or(&0);
        if share(shared.failures) >= LEAST_COVER {
            return (shared.gap() >= LEAST_GAP).then_some(shared);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Twenty hosts do each of twenty jobs, and fail where `fails` says so of a host and a job.
    fn shared(fails: impl Fn(u64, u64) -> bool) -> Vec<String> {
        let (mut failures, mut successes) = (Vec::new(), Vec::new());
        for (host, job) in (0..400).map(|number| (number / 20, number % 20)) {
            let traits = [
                (Trait::Host, host),
                (Trait::Driver, host % 5),
                (Trait::Card, host % 2),
                (Trait::System, 0),
                (Trait::Input("in".into()), job),
            ];
            let traits = Traits::from(traits.map(|(kind, value)| (kind, value.to_string())));
            match fails(host, job) {
                true => failures.push(FailedResult {
                    id: 0,
                    workunit: String::new(),
                    verdict: Verdict::Failed,
                    exit_status: 1,
                    log: String::new(),
                    traits,
                }),
                false => successes.push(traits),
            }
        }
        group(&failures, &successes)[0].shared.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_fault_is_put_down_to_what_has_it_and_chance_to_nothing() {
        assert_eq!(
            shared(|host, _| host % 5 == 3),
            ["driver 3 (80 of 80 failures, 0 of 320 successes)"]
        );
        assert_eq!(shared(|host, _| host == 7), ["host 7 (20 of 20 failures, 0 of 380 successes)"]);
        assert_eq!(
            shared(|_, job| job < 2),
            ["input `in` of 0, 1 (40 of 40 failures, 0 of 360 successes)"]
        );
        assert_eq!(shared(|host, job| (host * 3 + job) % 7 == 0), [""; 0]);
        assert_eq!(shared(|_, _| true), [""; 0]);
    }
}
