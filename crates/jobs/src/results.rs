//! The folder of a batch's results. Nothing is written outside it, and no file of the user's is replaced.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use boincpack_pack::TreePath;
use boincpack_support::decoding::is_taken;
use boincpack_support::files::unless_missing;

/// The table of jobs in that folder.
pub const TABLE_FILE: &str = "results.csv";
const HEADINGS: [&str; 11] = [
    "job",
    "state",
    "version",
    "platform",
    "plan_class",
    "host",
    "seconds",
    "folder",
    "cause",
    "step",
    "batch",
];
/// The folder in which a job's outputs wait until all are whole.
const UNFINISHED: &str = ".boincpack-unfinished";
/// File systems take 255 bytes, and a number may be added.
const LONGEST_FOLDER: usize = 240;

/// An open folder of results. No other run writes to it meanwhile.
pub struct ResultFolder {
    root: PathBuf,
    batch: String,
    /// As on Windows' and Apple's disks, which also refuse more signs.
    ignores_case: bool,
    _turn: Option<std::fs::File>,
}

/// One job in the table. What is not known is empty.
#[derive(Default)]
pub struct ResultRow {
    /// The user's own name for it.
    pub job: String,
    /// Its place in its chain from 1 on, or 0.
    pub step: u32,
    /// Where it stands.
    pub state: &'static str,
    /// The version, platform, plan class and host that computed it, and the seconds that it took.
    pub origin: [String; 5],
    /// The subfolder with its outputs.
    pub folder: String,
    /// Why it has failed.
    pub cause: String,
}

impl ResultFolder {
    /// Makes it if need be. It may hold earlier results of the same `batch`, and of no other.
    pub fn open(root: &Path, batch: &str) -> Result<Self> {
        fs_err::create_dir_all(root)?;
        // Not every system can lock a folder.
        let turn = std::fs::File::open(root).ok().filter(|folder| folder.lock().is_ok());
        let table = root.join(TABLE_FILE);
        ensure!(
            !is_taken(&table) || is_table_of(&table, batch),
            "{} is not this batch's table; move it away, or name another folder",
            table.display()
        );
        let mut folder = Self {
            root: root.to_owned(),
            batch: batch.to_owned(),
            ignores_case: false,
            _turn: turn,
        };
        // A run that was killed has left it.
        unless_missing(fs_err::remove_dir_all(root.join(UNFINISHED)))?;
        fs_err::create_dir(root.join(UNFINISHED))?;
        folder.ignores_case = root.join(UNFINISHED.to_uppercase()).exists();
        Ok(folder)
    }

    /// The subfolder of each job, in order. It is the job's name, unless no folder can have that.
    pub fn subfolders<'a>(&self, jobs: impl IntoIterator<Item = &'a str>) -> Vec<String> {
        subfolders(jobs, self.ignores_case)
    }

    /// Where an output belongs. It fails if a link would lead elsewhere.
    pub fn place(&self, subfolder: &str, output: &str) -> Result<PathBuf> {
        let output = TreePath::new(output).map_err(anyhow::Error::msg)?;
        let mut path = self.root.clone();
        for part in subfolder.split('/').chain(output.as_str().split('/')) {
            ensure!(
                path.is_dir() || !is_taken(&path),
                "{} is no folder, and stays; move it away",
                path.display()
            );
            path.push(part);
            ensure!(
                !path.is_symlink(),
                "{} is a link, and results stay within their folder; move it away",
                path.display()
            );
        }
        Ok(path)
    }

    /// Starts a file that has only a number yet.
    pub fn begin_file(&self, number: usize) -> io::Result<fs_err::File> {
        fs_err::File::create(self.root.join(UNFINISHED).join(number.to_string()))
    }

    /// Gives that file its name.
    pub fn finish_file(&self, number: usize, path: &Path) -> io::Result<()> {
        fs_err::create_dir_all(path.parent().unwrap_or(&self.root))?;
        fs_err::rename(self.root.join(UNFINISHED).join(number.to_string()), path)
    }

    /// Replaces the table.
    pub fn write_table(&self, rows: impl IntoIterator<Item = ResultRow>) -> Result<()> {
        let mut table = csv::Writer::from_writer(self.begin_file(0)?);
        table.write_record(HEADINGS)?;
        for ResultRow { job, step, state, origin, folder, cause } in rows {
            let cells = [job, state.to_owned()].into_iter().chain(origin).chain([
                folder,
                cause,
                if step > 0 { step.to_string() } else { String::new() },
                self.batch.clone(),
            ]);
            table.write_record(cells.map(|cell| as_text(&cell)))?;
        }
        table
            .into_inner()
            .ok()
            .context("cannot write the table of results; check the disk")?
            .flush()?;
        Ok(self.finish_file(0, &self.root.join(TABLE_FILE))?)
    }
}

impl Drop for ResultFolder {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(self.root.join(UNFINISHED));
    }
}

/// A spreadsheet would run a cell that starts like a formula.
fn as_text(cell: &str) -> String {
    if cell.starts_with(['=', '+', '-', '@', '\t', '\r']) {
        format!("'{cell}")
    } else {
        cell.to_owned()
    }
}

fn is_table_of(table: &Path, batch: &str) -> bool {
    let Some(mut reader) = table.is_file().then(|| csv::Reader::from_path(table).ok()).flatten()
    else {
        return false;
    };
    reader.headers().is_ok_and(|headings| headings == HEADINGS.as_slice())
        && reader
            .records()
            .next()
            .is_none_or(|row| row.is_ok_and(|row| row.iter().next_back() == Some(&as_text(batch))))
}

/// A batch only ever gains jobs, at its end, so each job keeps its folder.
fn subfolders<'a>(jobs: impl IntoIterator<Item = &'a str>, ignores_case: bool) -> Vec<String> {
    let key = |name: &str| if ignores_case { name.to_lowercase() } else { name.to_owned() };
    let is_refused =
        |c: char| c == '/' || c.is_control() || ignores_case && r#"\:*?"<>|"#.contains(c);
    let mut taken = HashSet::from([".", "..", TABLE_FILE, UNFINISHED].map(key));
    let folders = (1..).zip(jobs).map(|(number, name): (u64, _)| {
        let mut folder = name[..name.floor_char_boundary(LONGEST_FOLDER)].replace(is_refused, "_");
        let is_whole = name.len() <= 255 && !name.contains(is_refused);
        if is_whole && taken.insert(key(name)) {
            return name.to_owned();
        }
        loop {
            folder += &format!("~{number}");
            if taken.insert(key(&folder)) {
                return folder;
            }
        }
    });
    folders.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_job_gets_a_folder_of_its_own_within_the_results() {
        let long = "é".repeat(200);
        let jobs = ["a b:é", "../x", "..", "results.csv", ".._x~2", "A B:É", &long];
        let folders = subfolders(jobs, false);
        assert_eq!(folders[..6], ["a b:é", ".._x~2", "..~3", "results.csv~4", ".._x~2~5", "A B:É"]);
        assert_eq!(folders[6].len(), 242);
        assert_eq!(subfolders(["a", "A", "b?"], true), ["a", "A~2", "b_~3"]);
    }
}
