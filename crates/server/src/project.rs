//! The project in which this program runs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use boincpack_boinc::xml::{Element, without_comments};
use boincpack_support::process::output_with_input;
use boincpack_support::text::last_lines;
use md5::{Digest, Md5};

use crate::database::{Database, Parameter, Row};

pub struct Project {
    pub root: PathBuf,
    pub downloads: Fanout,
    pub uploads: Fanout,
    /// The command lines of the daemons that it starts.
    pub daemons: Vec<String>,
    database: Database,
}

/// A folder whose files BOINC spreads over subfolders.
pub struct Fanout {
    /// The top folder.
    pub folder: PathBuf,
    /// How many subfolders there are, or 0 for none.
    pub count: u32,
}

impl Fanout {
    /// Where BOINC looks for the file `name`.
    pub fn path(&self, name: &str) -> PathBuf {
        let [a, b, c, d, ..] = Md5::digest(name).0;
        let second_to_eighth_digit = u32::from_be_bytes([a, b, c, d]) & 0x0fff_ffff;
        match second_to_eighth_digit.checked_rem(self.count) {
            Some(number) => self.folder.join(format!("{number:x}")).join(name),
            None => self.folder.join(name),
        }
    }
}

/// In seconds since 1970.
pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_secs())
}

impl Project {
    pub fn open(root: &Path) -> Result<Self> {
        let root = fs_err::canonicalize(root)?;
        let config = without_comments(&fs_err::read(root.join("config.xml"))?);
        let config = Element(&config);
        let fanout = |key, usual: &str| Fanout {
            folder: root
                .join(config.text(key).filter(|path| !path.is_empty()).unwrap_or(usual.to_owned())),
            count: config.number("uldl_dir_fanout").unwrap_or(0),
        };
        let daemons = config.children("daemon").filter(|daemon| !daemon.flag("disabled"));
        Ok(Self {
            downloads: fanout("download_dir", "download"),
            uploads: fanout("upload_dir", "upload"),
            daemons: daemons.filter_map(|daemon| daemon.text("cmd")).collect(),
            database: Database::of(config).context("config.xml names no database")?,
            root,
        })
    }

    /// Keeps the pacer and the commands from changing batches at once, until it is dropped.
    pub fn lock_batches(&self) -> Result<fs_err::File> {
        fs_err::create_dir_all(self.root.join("boincpack"))?;
        let lock = fs_err::File::options()
            .create(true)
            .append(true)
            .open(self.root.join("boincpack/batches.lock"))?;
        lock.file().lock()?;
        Ok(lock)
    }

    pub fn query(&self, statement: &str, parameters: &[Parameter]) -> Result<Vec<Row>> {
        let rows = self.database.query(statement, parameters, |script, arguments, input| {
            let mut command = Command::new("sh");
            command.args(["-c", script, "sh"]).args(arguments);
            let output = output_with_input(&mut command, |stdin| stdin.write_all(input))?;
            ensure!(output.status.success(), "{}", last_lines(&output.stderr, 3));
            Ok(output.stdout)
        });
        rows.context("cannot use the project's database")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_lies_where_boincs_dir_hier_path_says() {
        let path = |count| Fanout { folder: "download".into(), count }.path("shared");
        assert_eq!(
            [path(1024), path(0)],
            ["download/3b9/shared", "download/shared"].map(PathBuf::from)
        );
    }
}
