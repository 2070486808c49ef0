//! A job as its user has written it down, and what any job must be like.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use boincpack_boinc::server::Templates;
use boincpack_support::decoding::ensure_plain_file;
use boincpack_support::progress::Reporter;
use boincpack_support::text::{counted, printable};
use boincpack_support::units::bytes;

use crate::{folder, table};

/// How many jobs can be submitted at a time.
pub const MOST_JOBS: usize = 500_000;
const LONGEST_NAME: usize = 1000;
/// Windows takes a command line of 32,767 characters, with the task's own and with quotes.
const LONGEST_ARGUMENTS: usize = 24_000;
const MOST_NAMED: usize = 20;

/// One job, before anything is sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    /// The user's own name for it.
    pub name: String,
    /// Each input that it has, by its name in the slot, and the file for it.
    pub inputs: Vec<(String, PathBuf)>,
    /// What its tasks get after their own arguments.
    pub arguments: Vec<String>,
    /// How large it is, where the recipe's estimate is 1.
    pub size: f64,
}

/// A job, or what is wrong with it, and where it is written.
pub(crate) struct Found {
    pub place: String,
    pub job: Result<Job>,
}

impl Job {
    /// The bytes of the file in which its arguments reach a host, if it has any.
    pub fn arguments_file(&self) -> Option<Vec<u8>> {
        (!self.arguments.is_empty())
            .then(|| serde_json::to_vec(&self.arguments).expect("they are strings"))
    }

    fn check(&self, templates: &Templates) -> Result<()> {
        ensure!(!self.name.is_empty(), "it has no name; give it one");
        ensure!(
            self.name.len() <= LONGEST_NAME,
            "its name has more than {LONGEST_NAME} bytes; shorten it"
        );
        if let Some(name) =
            templates.required_inputs().find(|name| self.inputs.iter().all(|(own, _)| own != *name))
        {
            bail!("it has no {name}; give it one, or list that under [workunit] optional");
        }
        let mut size = 0;
        for (_, path) in &self.inputs {
            ensure_plain_file(path)?;
            size += fs_err::File::open(path)?.metadata()?.len();
        }
        ensure!(
            size < templates.disk_bound,
            "its inputs have {}, and hosts abort a job whose slot passes {}; raise [resources] slot_disk",
            bytes(size),
            bytes(templates.disk_bound)
        );
        ensure!(
            self.arguments.iter().map(|word| word.len() + 3).sum::<usize>() <= LONGEST_ARGUMENTS
                && !self.arguments.concat().contains('\0'),
            "its arguments pass {LONGEST_ARGUMENTS} bytes or hold a zero byte, which no command line takes; put them into an input"
        );
        Ok(())
    }
}

/// Reads and checks every job in a folder or a CSV table. Each gets `arguments` before its own.
pub fn read_jobs(
    place: &Path,
    templates: &Templates,
    arguments: &[String],
    reporter: &dyn Reporter,
) -> Result<Vec<Job>> {
    reporter.step("Checking the jobs", 0);
    let mut jobs = Vec::new();
    let mut names = HashSet::new();
    let mut faults = Vec::new();
    let take = &mut |Found { place, job }| {
        let checked = job.and_then(|mut job| {
            job.arguments.splice(..0, arguments.iter().cloned());
            job.check(templates)?;
            ensure!(
                names.insert(job.name.clone()),
                "an earlier job has the name `{}`; rename one",
                job.name
            );
            Ok(job)
        });
        match checked {
            Ok(job) => jobs.push(job),
            Err(error) => faults.push(printable(&format!("{place}: {error:#}"))),
        }
    };
    match fs_err::metadata(place)?.is_dir() {
        true => folder::read(place, templates, reporter, take)?,
        false => table::read(place, templates, reporter, take)?,
    }
    let more = faults.len().saturating_sub(MOST_NAMED);
    ensure!(
        faults.is_empty(),
        "nothing was done, because of {}:\n  {}{}",
        counted(faults.len(), "job"),
        faults[..faults.len() - more].join("\n  "),
        if more > 0 { format!("\n  and {more} more") } else { String::new() }
    );
    ensure!(
        !jobs.is_empty(),
        "{} holds no job; name a folder of jobs, or a CSV table",
        place.display()
    );
    Ok(jobs)
}

pub(crate) fn ensure_few_enough(place: &Path, count: usize) -> Result<()> {
    ensure!(
        count <= MOST_JOBS,
        "{} has more than {MOST_JOBS} jobs; divide it into batches",
        place.display()
    );
    Ok(())
}

/// A byte that is no part of any character becomes `%` and its hex digits.
pub(crate) fn name_as_text(name: &OsStr) -> String {
    let chunks = name.as_encoded_bytes().utf8_chunks();
    let escaped = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("%{byte:02X}")));
    chunks.map(|chunk| chunk.valid().to_owned() + &escaped(chunk.invalid())).collect()
}
