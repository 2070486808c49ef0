//! Batches of jobs. The server's program does each step there, and these ask it to.

mod fetching;
mod idleness;
mod submitting;
mod testing;

use std::io::{self, Write};

use anyhow::{Context, Result};
use boincpack_server::protocol::{BatchStatus, Request, SERVE, write_line};
use boincpack_support::text::counted;
pub use fetching::Fetch;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use submitting::{Submission, SubmitOptions};

use crate::shell::ProjectLock;
use crate::{Project, Risk};

/// Takes the program's arguments.
const RUN: &str = r#"[ -x bin/boincpack-server ] ||
    { echo 'the project is not set up for batches; run `publish --set-up`' >&2; exit 1; }
    exec bin/boincpack-server "$@""#;

/// How a batch is doing.
#[derive(Serialize)]
pub struct BatchReport {
    /// Its jobs.
    #[serde(flatten)]
    pub status: BatchStatus,
    /// What keeps them from running or ending.
    pub hindrances: Vec<String>,
}

impl Project<'_> {
    /// `more` writes what follows the request. One that changes a batch needs the `lock`.
    fn ask_with<T: DeserializeOwned>(
        &self,
        lock: Option<&ProjectLock>,
        request: &Request,
        more: impl FnOnce(&mut dyn Write) -> io::Result<()> + Send,
    ) -> Result<T> {
        let input = |stdin: &mut dyn Write| write_line(stdin, request).and_then(|()| more(stdin));
        let answer = match lock {
            Some(lock) => self.shell.change(lock, RUN, &[SERVE], input)?.into_bytes(),
            None => self.shell.feed(RUN, &[SERVE], input)?,
        };
        serde_json::from_slice(&answer)
            .context("the project's answer is garbled; check that logging in there prints nothing")
    }

    pub(crate) fn ask<T: DeserializeOwned>(
        &self,
        lock: Option<&ProjectLock>,
        request: &Request,
    ) -> Result<T> {
        self.ask_with(lock, request, |_| Ok(()))
    }

    /// How many of a batch's jobs are in each state.
    pub fn batch_status(&self, name: &str) -> Result<BatchStatus> {
        let [status]: [BatchStatus; 1] = self.ask(None, &Request::Status(Some(name.to_owned())))?;
        Ok(status)
    }

    /// Reports on the batch `name`, or on all.
    pub fn batches(&self, name: Option<&str>) -> Result<Vec<BatchReport>> {
        let statuses: Vec<BatchStatus> =
            self.ask(None, &Request::Status(name.map(str::to_owned)))?;
        statuses
            .into_iter()
            .map(|status| Ok(BatchReport { hindrances: self.hindrances(&status)?, status }))
            .collect()
    }

    /// Cancels the jobs that have not ended, and counts them. Results stay.
    pub fn cancel_batch(&self, name: &str) -> Result<usize> {
        self.ask(Some(&self.shell.lock(self.reporter)?), &Request::Cancel(name.to_owned()))
    }

    /// Deletes a batch's inputs and results from the project. Gives its last status.
    pub fn remove_batch(
        &self,
        name: &str,
        allowed: &[Risk],
        is_dry_run: bool,
    ) -> Result<BatchStatus> {
        let lock = (!is_dry_run).then(|| self.shell.lock(self.reporter)).transpose()?;
        let status = self.batch_status(name)?;
        let causes = [
            (status.unfetched, "result", "would be lost; run `batch fetch` first"),
            (status.open(), "unfinished job", "would be lost; wait, or run `batch cancel` first"),
        ];
        let causes = causes.into_iter().filter(|(count, ..)| *count > 0);
        let risks = causes.map(|(count, noun, rest)| {
            (Risk::Unfetched, format!("{} {rest}", counted(count, noun)))
        });
        self.refuse(risks.collect(), allowed)?;
        if let Some(lock) = lock {
            self.ask::<()>(Some(&lock), &Request::Remove(name.to_owned()))?;
        }
        Ok(status)
    }
}
