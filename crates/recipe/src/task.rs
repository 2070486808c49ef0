//! A `[[task]]` table, and what it comes to for one platform.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::platform::{Platform, selected};
use crate::{Name, Positive, Seconds, SlotFile, Variable};

/// One step of a job.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// Its name.
    pub name: Name,
    /// The program, then its arguments. It may be left to `when`.
    #[serde(default)]
    pub run: Vec<String>,
    /// Its share of the job's progress, against the other tasks' weights.
    #[serde(default)]
    pub weight: Positive,
    /// The file in which it writes its progress, from 0 to 1.
    pub fraction_done: Option<SlotFile>,
    /// The file whose change means that it has checkpointed.
    pub checkpoint: Option<SlotFile>,
    /// How long it usually takes, if it writes no progress.
    pub expected_duration: Option<Seconds>,
    /// The time after which it is ended and counts as finished.
    pub time_limit: Option<Seconds>,
    /// Variables that it gets on top of the environment's.
    #[serde(default)]
    pub variables: BTreeMap<Variable, String>,
    /// Changes for the platforms that a selector names.
    #[serde(default)]
    pub when: BTreeMap<String, TaskChanges>,
}

/// What differs in a task on some platforms. Variables are added, and all else replaces.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TaskChanges {
    /// The program, then its arguments.
    pub run: Option<Vec<String>>,
    /// Its share of the job's progress.
    pub weight: Option<Positive>,
    /// The file in which it writes its progress.
    pub fraction_done: Option<SlotFile>,
    /// The file whose change means that it has checkpointed.
    pub checkpoint: Option<SlotFile>,
    /// How long it usually takes.
    pub expected_duration: Option<Seconds>,
    /// The time after which it is ended and counts as finished.
    pub time_limit: Option<Seconds>,
    /// More variables.
    pub variables: BTreeMap<Variable, String>,
}

impl Task {
    /// This task with the changes of each `when` table that selects `platform`.
    pub fn for_platform(&self, platform: &Platform) -> Self {
        let mut task = Self { when: BTreeMap::new(), ..self.clone() };
        for changes in selected(&self.when, platform).cloned() {
            task.run = changes.run.unwrap_or(task.run);
            task.weight = changes.weight.unwrap_or(task.weight);
            task.fraction_done = changes.fraction_done.or(task.fraction_done);
            task.checkpoint = changes.checkpoint.or(task.checkpoint);
            task.expected_duration = changes.expected_duration.or(task.expected_duration);
            task.time_limit = changes.time_limit.or(task.time_limit);
            task.variables.extend(changes.variables);
        }
        task
    }
}
