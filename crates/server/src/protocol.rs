//! What the `batch` commands and the server's program say to each other: lines of JSON, with files'
//! bytes after some. [`Job`] and [`Success`] are also stored.

use std::collections::BTreeMap;
use std::io::{self, BufRead, Write};

use boincpack_boinc::Version;
use boincpack_boinc::server::Templates;
use boincpack_pack::Digest;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The program's argument that asks it to answer one request in this version of the protocol.
pub const SERVE: &str = "--serve-1";

/// One request. A job's number is its place in its batch.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Makes the batch if need be, and adds the jobs that it lacks, of the `count` on the following
    /// lines. Gives the numbers of those of them that have no workunit yet.
    Open {
        /// The batch's name.
        batch: String,
        /// What the jobs are for.
        app: App,
        /// How many follow.
        count: usize,
        /// How many steps each has, or 0 if they are no chains.
        steps: u32,
        /// The cells that the batch is to test, if any.
        tested: Vec<TestedCell>,
    },
    /// Gives the hashes of those of these jobs' inputs that the project lacks.
    Lacking(String, Vec<usize>),
    /// Stores inputs of this batch. Each follows as a [`JobFile`] and its bytes.
    Upload(String),
    /// Makes workunits, and gives what was [`Started`].
    Start {
        /// The batch's name.
        batch: String,
        /// What the jobs are for.
        app: App,
        /// Which jobs get one.
        jobs: Selection,
        /// Whether the batch need not prove itself first.
        is_all_at_once: bool,
    },
    /// Gives a [`BatchStatus`] for this batch, or for each.
    Status(Option<String>),
    /// Gives this batch's [`Moment`]s.
    Progress(String),
    /// Gives the user's own words for each of these workunits that is of a batch.
    Names(Vec<String>),
    /// Gives a line with the [`JobStatus`] of each job.
    List(String),
    /// For each output of these jobs, gives a line with its size or null, and then its bytes.
    Send(String, Vec<usize>),
    /// Records that these jobs' outputs are safe elsewhere.
    Fetched(String, Vec<usize>),
    /// Cancels the jobs that have not ended, and gives their count.
    Cancel(String),
    /// Cancels a batch, and deletes its files.
    Remove(String),
}

/// The jobs that are to be sent.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Selection {
    /// These, unless they have been.
    New(Vec<usize>),
    /// Those that have failed or were cancelled.
    Retry,
    /// The same as a paused batch goes on, and those that wait with limits or rules that have changed.
    Resume,
}

/// What has been sent.
#[derive(Default, Serialize, Deserialize)]
pub struct Started {
    /// How many jobs.
    pub jobs: usize,
    /// For how many of them each limit was raised, by the recipe's key.
    pub raised: BTreeMap<String, usize>,
}

/// What the server does with a batch's jobs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// It sends a few at a time, until several hosts have given valid results.
    #[default]
    Proving,
    /// It sends them all.
    Running,
    /// It sends none, for this cause.
    Paused(String),
    /// It makes no more.
    Cancelled,
}

/// A cell that a test batch wants results from.
#[derive(Clone, Serialize, Deserialize)]
pub struct TestedCell {
    /// Its name.
    pub name: String,
    /// The rows of the app versions that have its files.
    pub versions: Vec<u64>,
}

/// How far a batch had come at one time.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Moment {
    /// In seconds since 1970.
    pub time: u64,
    /// The jobs that had succeeded.
    pub succeeded: usize,
    /// Those that had failed.
    pub failed: usize,
}

/// An app as the project offers it now.
#[derive(Clone, Serialize, Deserialize)]
pub struct App {
    /// Its name in BOINC.
    pub name: String,
    /// The files, limits and rules of its workunits.
    pub templates: Templates,
    /// Whether all its versions read a job's arguments from a file.
    pub takes_arguments: bool,
}

/// One job of a batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The user's own name for it.
    pub name: String,
    /// In order of name. Its arguments are one of them.
    pub inputs: Vec<JobFile>,
    /// How large it is, where the recipe's estimate is 1.
    pub size: f64,
    /// Its place in its chain from 1 on, or 0.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub step: u32,
    /// The number of the step before it, whose outputs are added to its inputs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<usize>,
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

/// An input or an output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobFile {
    /// Its name in the slot.
    pub name: String,
    /// The hash of its bytes.
    pub sha256: Digest,
    /// Their count.
    pub size: u64,
}

/// A job's valid result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Success {
    /// The version that computed it.
    pub version: Version,
    /// That version's system, as BOINC names it.
    pub platform: String,
    /// Its plan class.
    pub plan_class: String,
    /// The host's number in the project.
    pub host: u64,
    /// How long it took there.
    pub seconds: f64,
    /// Its outputs.
    pub outputs: Vec<JobFile>,
}

/// Where a job stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    /// `submit` stopped before it had a workunit.
    Unsubmitted,
    /// No host has it now.
    Waiting,
    /// A host has it, or its result is about to be collected.
    Running,
    /// Its outputs have been collected.
    Succeeded(Success),
    /// The server has given up on it, for this cause.
    Failed(String),
    /// Somebody has cancelled it.
    Cancelled,
}

/// A job and its state.
#[derive(Serialize, Deserialize)]
pub struct JobStatus {
    /// The user's own name for it.
    pub name: String,
    /// Its place in its chain from 1 on, or 0.
    pub step: u32,
    /// Where it stands.
    pub state: JobState,
    /// Whether `fetch` has taken its outputs.
    pub is_fetched: bool,
}

/// How many of a batch's jobs are in each [`JobState`].
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BatchStatus {
    /// The user's own name for it.
    pub name: String,
    /// Its number in BOINC.
    pub id: u64,
    /// Its app.
    pub app: String,
    /// What the server does with its jobs.
    pub stage: Stage,
    /// The cells that have had too few results, if it is a test.
    pub untested: Option<Vec<String>>,
    /// All its jobs. Each step of a chain counts as one.
    pub jobs: usize,
    /// Those that have no workunit.
    pub unsubmitted: usize,
    /// Those that no host has now.
    pub waiting: usize,
    /// Those that a host has.
    pub running: usize,
    /// Those whose outputs have been collected.
    pub succeeded: usize,
    /// Those that the server has given up on.
    pub failed: usize,
    /// Those that were cancelled.
    pub cancelled: usize,
    /// Those successes that `fetch` has not taken.
    pub unfetched: usize,
    /// How long the rest should take, if there is any sign of that.
    pub seconds_left: Option<u64>,
}

impl BatchStatus {
    /// Whether it waits for somebody to resume it.
    pub fn is_paused(&self) -> bool {
        matches!(self.stage, Stage::Paused(_))
    }

    /// The jobs that are still to end.
    pub fn open(&self) -> usize {
        self.waiting + self.running
    }
}

/// Writes a value as one line.
pub fn write_line(to: &mut (impl Write + ?Sized), value: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    to.write_all(&line)
}

/// Reads such a line, or `None` at the end.
pub fn read_line<T: DeserializeOwned>(from: &mut (impl BufRead + ?Sized)) -> io::Result<Option<T>> {
    let mut line = Vec::new();
    match from.read_until(b'\n', &mut line)? {
        0 => Ok(None),
        _ if !line.ends_with(b"\n") => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(Some(serde_json::from_slice(&line)?)),
    }
}

/// Reads such lines to the end.
pub fn read_lines<T: DeserializeOwned>(from: &mut (impl BufRead + ?Sized)) -> io::Result<Vec<T>> {
    std::iter::from_fn(|| read_line(from).transpose()).collect()
}

/// Copies to the end of `from`, and describes what passed as the file `name`.
pub fn copy_and_describe(
    name: &str,
    from: &mut dyn io::Read,
    to: &mut dyn Write,
) -> io::Result<JobFile> {
    let mut hasher = boincpack_pack::Hasher::default();
    let mut buffer = [0; 1 << 15];
    let mut size = 0;
    loop {
        let count = from.read(&mut buffer)?;
        if count == 0 {
            return Ok(JobFile { name: name.to_owned(), sha256: hasher.finish(), size });
        }
        hasher.update(&buffer[..count]);
        to.write_all(&buffer[..count])?;
        size += count as u64;
    }
}
