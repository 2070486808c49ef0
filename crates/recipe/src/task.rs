//! A `[[task]]` table, and what it comes to for one platform.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::platform::{Platform, selected};
use crate::{Name, Positive, Seconds, SlotFile, Variable, Workunit};

/// One step of a job.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Task {
    /// A name that no other task in the recipe has.
    pub name: Name,
    /// The program, then its arguments. The program is one in the environment, or a path that
    /// starts with `$APP/` or `$ENV/`. On Windows it may also be `cmd`.
    #[serde(default)]
    pub run: Vec<String>,
    /// The task's share of the job's progress, against the other tasks' weights. The default is 1.
    /// Installing gets a hundredth of their sum.
    #[serde(default)]
    pub weight: Positive,
    /// A file in which the task writes its progress. The last number in it counts, and runs from 0
    /// to 1.
    pub fraction_done: Option<SlotFile>,
    /// A file whose every change is reported to BOINC as a checkpoint. A restart takes the task's
    /// progress, running time and `stdout` back to the last one, or with none to the task's start.
    pub checkpoint: Option<SlotFile>,
    /// How long the task usually takes, if it writes no progress. Its progress then creeps towards
    /// the end over this time.
    pub expected_duration: Option<Seconds>,
    /// The running time after which the task is ended. As with BOINC's wrapper, it then counts as
    /// finished.
    pub time_limit: Option<Seconds>,
    /// A file in the slot that is the task's standard input.
    pub stdin: Option<SlotFile>,
    /// A file in the slot that gets the task's standard output, in the place of the log. A task
    /// that resumes from its own files must name its `checkpoint`.
    pub stdout: Option<SlotFile>,
    /// Set this to `true` if the program is linked with BOINC's API and talks to the client itself.
    /// Only the last task can, and it takes none of the four keys for progress and time.
    #[serde(default)]
    pub boinc_api: bool,
    /// Environment variables for this task, on top of those under `[env]`.
    #[serde(default)]
    pub variables: BTreeMap<Variable, String>,
    /// With `true`, the task is left out, as in `when.windows.skip = true`.
    #[serde(default)]
    pub skip: bool,
    /// Other values of any key but `name`, for the platforms that a selector names, as in
    /// `when.windows.run`. Variables are added, and all else is replaced.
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
    /// The file that is its standard input.
    pub stdin: Option<SlotFile>,
    /// The file to which its standard output is added.
    pub stdout: Option<SlotFile>,
    /// Whether its program talks to the client itself.
    pub boinc_api: Option<bool>,
    /// Whether it is left out.
    pub skip: Option<bool>,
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
            task.stdin = changes.stdin.or(task.stdin);
            task.stdout = changes.stdout.or(task.stdout);
            task.boinc_api = changes.boinc_api.unwrap_or(task.boinc_api);
            task.skip = changes.skip.unwrap_or(task.skip);
            task.variables.extend(changes.variables);
        }
        task
    }

    /// Checks it as it runs on one platform.
    pub(crate) fn check(
        &self,
        workunit: &Workunit,
        is_last: bool,
        has_wrapper: bool,
    ) -> Result<()> {
        ensure!(!self.run.is_empty(), "it has no `run`; name its program");
        if let Some(stdout) = &self.stdout {
            let mut others =
                self.stdin.iter().chain(&workunit.inputs).chain(workunit.archives.keys());
            ensure!(
                !others.any(|file| file.is_same_as(stdout)),
                "its stdout is `{stdout}`, which is also an input or an archive; give it a file of its own"
            );
        }
        if let Some(stdin) = self.stdin.as_ref().filter(|file| workunit.inputs.contains(file)) {
            ensure!(
                !workunit.optional.contains(stdin),
                "its stdin is `{stdin}`, which a job may lack; take that out of [workunit] optional"
            );
        }
        if self.boinc_api {
            ensure!(is_last, "it has boinc_api, so its end is the job's; make it the last task");
            ensure!(!has_wrapper, "it has boinc_api, and so needs no wrapper; remove [wrapper]");
            ensure!(
                self.fraction_done.is_none()
                    && self.checkpoint.is_none()
                    && self.expected_duration.is_none()
                    && self.time_limit.is_none(),
                "it has boinc_api, so the launcher does not follow it; \
                 remove fraction_done, checkpoint, expected_duration and time_limit"
            );
        }
        match has_wrapper {
            true => self.check_under_wrapper(workunit),
            false => Ok(()),
        }
    }

    fn check_under_wrapper(&self, workunit: &Workunit) -> Result<()> {
        if let Some(progress) = &self.fraction_done {
            let mut precious = self.checkpoint.iter().chain(&workunit.inputs);
            ensure!(
                !precious.any(|file| file.is_same_as(progress)),
                "it has `{progress}` as fraction_done, which BOINC's wrapper deletes, and it is \
                 also a checkpoint or input; give the progress a file of its own"
            );
        }
        Ok(())
    }
}
