//! The part that the launcher plays, as its command line gives it.

use std::ffi::OsString;

use boincpack_pack::Job;

#[derive(Clone, PartialEq)]
pub enum Role {
    /// Runs all of `job.xml`.
    Main,
    /// The stock wrapper talks to the client, and calls us once for each step.
    Wrapped(JobStep),
}

#[derive(Clone, PartialEq)]
pub enum JobStep {
    Install,
    Task(String),
    /// Ends a job whose last task the stock wrapper may have killed at its time limit.
    Finish,
}

impl JobStep {
    /// The step that a command line names, and the arguments that follow it.
    pub fn parse(arguments: &[OsString]) -> Option<(Self, &[OsString])> {
        match arguments {
            [flag, rest @ ..] if flag == Job::INSTALL_FLAG => Some((Self::Install, rest)),
            [flag, rest @ ..] if flag == Job::FINISH_FLAG => Some((Self::Finish, rest)),
            [flag, name, rest @ ..] if flag == Job::TASK_FLAG => {
                Some((Self::Task(name.to_string_lossy().into_owned()), rest))
            }
            _ => None,
        }
    }
}
