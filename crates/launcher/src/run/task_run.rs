//! All that one run of one task starts from.

use std::ffi::OsString;

use boincpack_boinc::job::JobTask;
use boincpack_pack::{Job, TaskCommand};

use super::beginning::JobBeginning;
use super::installs::Places;
use super::opencl::Device;
use super::supervisor::Supervisor;

pub struct TaskRun<'a> {
    pub supervisor: &'a Supervisor,
    pub job: &'a Job,
    pub task: &'a TaskCommand,
    pub step: &'a JobTask,
    pub places: &'a Places,
    pub beginning: &'a JobBeginning,
    /// Its card, if that is used through OpenCL.
    pub device: Option<&'a Device>,
    /// The workunit's, which follow the recipe's.
    pub arguments: &'a [OsString],
    /// The job's outputs must be there when its last task ends.
    pub is_last: bool,
}

impl TaskRun<'_> {
    pub fn progress_file(&self) -> Option<&str> {
        self.step.fraction_done_filename.as_deref().filter(|name| *name != Job::PROGRESS_FILE)
    }
}
