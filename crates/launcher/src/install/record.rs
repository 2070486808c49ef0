//! The list of an install's files, whose presence is what commits the install.
//!
//! Flushing gigabytes takes long, so a task starts as soon as the list is `written`. Only a power
//! cut can undo written data, and no process survives one. So `written` is trusted while its
//! writer lives, which a lock shows, and becomes `ready` once all is on disk.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;
use std::{fs, io};

use boincpack_support::files::{attempt, unless_missing, write_atomic};

use super::lock::open_lock;
use super::plan::InstallPlan;
use super::progress::InstallProgress;
use crate::{Error, plain, sys};

const HEADER: &str = "boincpack install ";
const RECORD_FORMAT: u64 = 1;
const END: &str = "end\n";
/// While a file system is flushed, even a small write waits. So the task gets this long to start.
const HEAD_START: Duration = Duration::from_secs(1);

pub struct InstallRecord {
    pub prefix: Vec<u8>,
    /// A line for each file: kind, size, hash, path.
    lines: String,
}

pub struct FileRecord<'a> {
    /// `f` file, `x` executable, `l` link.
    kind: &'a str,
    /// `-` for a link or a relocated file.
    pub sha256: &'a str,
    pub path: &'a str,
}

impl FileRecord<'_> {
    pub fn is_executable(&self) -> bool {
        self.kind == "x"
    }
}

impl InstallRecord {
    pub fn of(plan: &InstallPlan, prefix: Vec<u8>) -> Self {
        let mut lines = String::new();
        for file in &plan.files {
            let kind = if file.is_executable() { "x" } else { "f" };
            let listed = file.placed.file;
            let sha256 =
                listed.relocations.as_ref().map_or(listed.sha256.to_string(), |_| "-".into());
            let _ = writeln!(lines, "{kind} {} {sha256} {}", file.placed.size(), file.path);
        }
        for (path, _) in &plan.links {
            let _ = writeln!(lines, "l 0 - {path}");
        }
        Self { prefix, lines }
    }

    fn to_text(&self) -> String {
        // The oldest format holds every install so far.
        let format = RECORD_FORMAT;
        format!("{HEADER}{format}\n{}\n{}{END}", hex::encode(&self.prefix), self.lines)
    }

    /// `None` if the file is absent or damaged.
    fn read(path: &Path) -> Result<Option<Self>, Error> {
        let bytes = attempt("read", path, || plain::read(path)).unwrap_or_default();
        let text = String::from_utf8(bytes).unwrap_or_default();
        let mut parts = text.strip_prefix(HEADER).unwrap_or_default().splitn(3, '\n');
        let format = parts.next().and_then(|format| format.parse::<u64>().ok());
        match (format, parts.next(), parts.next().and_then(|rest| rest.strip_suffix(END))) {
            (Some(format), Some(prefix), Some(lines)) if format == RECORD_FORMAT => {
                Ok(hex::decode(prefix).ok().map(|prefix| Self { prefix, lines: lines.to_owned() }))
            }
            (Some(format), Some(_), _) if format != RECORD_FORMAT => Err(Error::Failed(format!(
                "{} has format version {format}, and this launcher reads version {RECORD_FORMAT}. \
                     Use a newer app version, or reset the project",
                path.display()
            ))),
            _ => Ok(None),
        }
    }

    pub fn files(&self) -> impl Iterator<Item = FileRecord<'_>> {
        self.lines.lines().map(|line| {
            let mut fields = line.splitn(4, ' ');
            let mut next = || fields.next().unwrap_or_default();
            let [kind, _size, sha256, path] = [next(), next(), next(), next()];
            FileRecord { kind, sha256, path }
        })
    }

    pub fn longest_path(&self) -> usize {
        self.files().map(|entry| entry.path.len()).max().unwrap_or(0)
    }
}

#[derive(Clone)]
pub struct Markers {
    ready: PathBuf,
    written: PathBuf,
    writer_lives: PathBuf,
}

/// Puts an install on disk in the background.
#[derive(Default)]
pub struct Flush(Option<BackgroundFlush>);

struct BackgroundFlush {
    thread: JoinHandle<io::Result<()>>,
    /// Dropping this ends the task's head start.
    hold_back: mpsc::Sender<()>,
}

impl Flush {
    /// Without this the install stays whole, but the next start must verify it in full.
    pub fn wait(self) -> io::Result<()> {
        let Some(BackgroundFlush { thread, hold_back }) = self.0 else {
            return Ok(());
        };
        drop(hold_back);
        thread.join().unwrap_or(Ok(()))
    }
}

impl Markers {
    pub fn new(state: &Path) -> Self {
        Self {
            ready: state.join("ready"),
            written: state.join("written"),
            writer_lives: state.join("writer"),
        }
    }

    pub fn exist(&self) -> bool {
        self.written.exists() || self.ready.exists()
    }

    pub fn trusted(&self) -> Result<Option<InstallRecord>, Error> {
        let writer = plain::open(&self.writer_lives);
        let lives = writer
            .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(fs::TryLockError::WouldBlock)));
        // In this order, a rename in between is still seen.
        match lives.then(|| InstallRecord::read(&self.written)).transpose()?.flatten() {
            None => self.on_disk(),
            written => Ok(written),
        }
    }

    /// The path that the install's files name, whether or not the install can be trusted.
    pub fn last_prefix(&self) -> Result<Option<Vec<u8>>, Error> {
        let record = self.on_disk()?.or(InstallRecord::read(&self.written)?);
        Ok(record.map(|record| record.prefix))
    }

    /// The list of an install that a power cut can no longer harm.
    pub fn on_disk(&self) -> Result<Option<InstallRecord>, Error> {
        InstallRecord::read(&self.ready)
    }

    /// Keeps the fact that the tree was complete, and withdraws the word that it is right.
    pub fn distrust(&self) -> io::Result<()> {
        unless_missing(attempt("move", &self.ready, || fs::rename(&self.ready, &self.written)))
    }

    pub fn remove(&self) -> io::Result<()> {
        let markers = [&self.ready, &self.written];
        markers
            .into_iter()
            .try_for_each(|path| unless_missing(attempt("remove", path, || fs::remove_file(path))))
    }

    pub fn commit(
        &self,
        record: &InstallRecord,
        root: &Path,
        progress: &InstallProgress,
    ) -> Result<Flush, Error> {
        write_atomic(&self.written, record.to_text().as_bytes())?;
        let files = record.files().map(|entry| root.join(entry.path));
        let files: Vec<PathBuf> = files.chain([self.written.clone()]).collect();
        let Self { written, ready, .. } = self.clone();
        let flush = move |tick: &dyn Fn() -> io::Result<()>| {
            sys::flush_files(&files, tick)?;
            unless_missing(attempt("commit", &ready, || fs::rename(&written, &ready)))
        };
        let writer = open_lock(&self.writer_lives)?;
        // A waiter may be testing the lock just now.
        let vouches = sys::CAN_FLUSH_BESIDE_TASKS
            && (0..20).any(|round| {
                std::thread::sleep(Duration::from_millis(round));
                writer.try_lock().is_ok()
            });
        if !vouches {
            flush(&|| progress.tick())?;
            return Ok(Flush::default());
        }
        let (hold_back, released) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let _vouching = writer;
            let _ = released.recv_timeout(HEAD_START);
            flush(&|| Ok(()))
        });
        Ok(Flush(Some(BackgroundFlush { thread, hold_back })))
    }
}
