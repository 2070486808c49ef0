//! What a project keeps of a batch beside BOINC's tables, which `db_purge` may empty.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use boincpack_support::files::{replace_with, write_durable};
use boincpack_support::text::printable;
use serde::{Deserialize, Serialize};

use crate::course::Course;
use crate::limits::Raised;
use crate::project::Project;
use crate::protocol::{Job, Success, read_lines, write_line};

/// Holds a folder for each batch, named by its number in BOINC.
const BATCHES: &str = "boincpack/batches";
/// A batch exists once this is in its folder.
const HEAD: &str = "batch.json";
const JOBS: &str = "jobs.jsonl";
const EVENTS: &str = "events.jsonl";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Batch {
    format: u32,
    pub id: u64,
    pub name: String,
    pub app: String,
    #[serde(skip)]
    pub folder: PathBuf,
}

/// One workunit of a job. `retry` makes the next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Attempt {
    pub job: usize,
    pub number: u32,
}

/// A line of a batch's log.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A later one for the same attempt takes its place.
    Ended {
        attempt: Attempt,
        time: u64,
        outcome: Outcome,
    },
    Fetched(Vec<usize>),
    /// By the jobs' numbers.
    Raised(BTreeMap<usize, Raised>),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Succeeded(Success),
    /// BOINC's `error_mask`.
    GivenUp(u32),
    /// The same, where the failures may all be the doing of its hosts.
    Unlucky(u32),
    /// Its valid outputs are no longer to be had, for this cause.
    Lost(String),
}

impl Batch {
    pub fn create(project: &Project, id: u64, name: &str, course: &Course) -> Result<Self> {
        let folder = project.root.join(BATCHES).join(id.to_string());
        let batch = Self {
            format: FORMAT,
            id,
            name: name.to_owned(),
            app: course.app.name.clone(),
            folder,
        };
        fs_err::create_dir_all(&batch.folder)?;
        batch.write_jobs(&[])?;
        course.save(&batch)?;
        write_durable(&batch.folder.join(EVENTS), b"")?;
        write_durable(&batch.folder.join(HEAD), &serde_json::to_vec(&batch)?)?;
        Ok(batch)
    }

    pub fn with_id(project: &Project, id: u64) -> Result<Option<Self>> {
        let folder = project.root.join(BATCHES).join(id.to_string());
        let path = folder.join(HEAD);
        if !path.try_exists()? {
            return Ok(None);
        }
        let damaged = || format!("{} is damaged; restore it from a backup", path.display());
        let json: serde_json::Value =
            serde_json::from_slice(&fs_err::read(&path)?).with_context(damaged)?;
        ensure!(
            json["format"] == FORMAT,
            "{} is a later boincpack's; run `publish --set-up` with that one",
            path.display()
        );
        Ok(Some(Self { folder, ..serde_json::from_value(json).with_context(damaged)? }))
    }

    /// The oldest first.
    pub fn ids(project: &Project) -> Result<Vec<u64>> {
        let mut ids = numbered_folders(project, BATCHES)?;
        ids.sort();
        Ok(ids)
    }

    pub fn all(project: &Project) -> Result<Vec<Self>> {
        Self::ids(project)?
            .into_iter()
            .filter_map(|id| Self::with_id(project, id).transpose())
            .collect()
    }

    pub fn find(project: &Project, name: &str) -> Result<Option<Self>> {
        Ok(Self::all(project)?.into_iter().find(|batch| batch.name == name))
    }

    pub fn named(project: &Project, name: &str) -> Result<Self> {
        let batch = Self::find(project, name)?;
        batch.with_context(|| {
            format!(
                "the project has no batch `{}`; `batch status` lists its batches",
                printable(name)
            )
        })
    }

    /// Its head goes first, so that no half of a batch is ever seen.
    pub fn delete(self) -> Result<()> {
        fs_err::remove_file(self.folder.join(HEAD))?;
        Ok(fs_err::remove_dir_all(&self.folder)?)
    }

    pub fn jobs(&self) -> Result<Vec<Job>> {
        let path = self.folder.join(JOBS);
        let jobs = read_lines(&mut BufReader::new(fs_err::File::open(&path)?));
        jobs.with_context(|| format!("{} is damaged; restore it from a backup", path.display()))
    }

    pub fn write_jobs(&self, jobs: &[Job]) -> Result<()> {
        Ok(replace_with(&self.folder.join(JOBS), |file| {
            let mut lines = BufWriter::new(file);
            jobs.iter().try_for_each(|job| write_line(&mut lines, job))?;
            lines.into_inner()?.sync_all()
        })?)
    }

    /// A line that a crash has cut short is passed over. Whatever wrote it then did so again.
    pub fn each_event(&self, mut take: impl FnMut(Event)) -> Result<()> {
        for line in BufReader::new(fs_err::File::open(self.folder.join(EVENTS))?).split(b'\n') {
            serde_json::from_slice(&line?).into_iter().for_each(&mut take);
        }
        Ok(())
    }

    pub fn record(&self, event: &Event) -> Result<()> {
        let mut log = fs_err::File::options().append(true).open(self.folder.join(EVENTS))?;
        log.file().lock()?;
        log.write_all(&[b"\n", &serde_json::to_vec(event)?[..]].concat())?;
        Ok(log.sync_data()?)
    }

    /// It grows whenever a job is added or has ended.
    pub fn size_of_records(&self) -> Result<u64> {
        [JOBS, EVENTS].iter().map(|name| Ok(fs_err::metadata(self.folder.join(name))?.len())).sum()
    }

    /// How the names of all its workunits start.
    pub fn prefix(&self) -> String {
        format!("bp{}_", self.id)
    }

    /// Volunteers see this name, and BOINC puts it into commands, so it holds nothing of the user's.
    pub fn workunit(&self, attempt: Attempt) -> String {
        format!("{}{}_{}", self.prefix(), attempt.job, attempt.number)
    }

    pub fn attempt_of(&self, workunit: &str) -> Option<Attempt> {
        let (job, number) = workunit.strip_prefix(&self.prefix())?.split_once('_')?;
        Some(Attempt { job: job.parse().ok()?, number: number.parse().ok()? })
    }
}

/// The numbers that name something in a folder of the project's.
pub fn numbered_folders(project: &Project, folder: &str) -> Result<Vec<u64>> {
    let folder = project.root.join(folder);
    if !folder.try_exists()? {
        return Ok(Vec::new());
    }
    let entries = fs_err::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
    Ok(entries.iter().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}
