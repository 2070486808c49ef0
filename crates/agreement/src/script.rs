//! Running a recipe's own script on one file or two.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use boincpack_support::files::write_program;
use boincpack_support::text::last_lines;

use crate::content::Temporary;

/// A stranger's file may be made to keep it busy.
const TIME_LIMIT: Duration = Duration::from_secs(300);

/// Gives the reason if the script says no. `command` starts a program.
pub fn objection(
    text: &str,
    files: &[PathBuf],
    scratch: &Path,
    command: &dyn Fn(&Path) -> Command,
) -> io::Result<Option<String>> {
    let [program, log] = [(); 2].map(|()| Temporary::within(scratch));
    write_program(&program.0, |file| file.write_all(text.as_bytes()))?;
    let mut log = File::options().create(true).append(true).read(true).open(&log.0)?;
    let mut command = command(&program.0);
    command.args(files).current_dir(scratch).stdin(Stdio::null());
    let mut child = command.stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()?;
    let started = Instant::now();
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if started.elapsed() < TIME_LIMIT => std::thread::sleep(Duration::from_millis(5)),
            None => {
                child.kill()?;
                child.wait()?;
                return Ok(Some(format!("the script had not ended after {TIME_LIMIT:?}")));
            }
        }
    };
    let mut end = Vec::new();
    log.seek(SeekFrom::Start(log.metadata()?.len().saturating_sub(300)))?;
    log.read_to_end(&mut end)?;
    let said = Some(last_lines(&end, 1)).filter(|line| !line.is_empty());
    let said = said.map_or(String::new(), |line| format!(": {line}"));
    // Python and R exit with 1 on any error, and this one says nothing of the file.
    let end = String::from_utf8_lossy(&end);
    if ["ModuleNotFoundError", "ImportError", "no package called"]
        .iter()
        .any(|sign| end.contains(sign))
    {
        return Err(io::Error::other(format!("the script lacks a package{said}")));
    }
    match status.code() {
        Some(0) => Ok(None),
        Some(1) => Ok(Some(format!("the script says no{said}"))),
        _ => Err(io::Error::other(format!(
            "the script ended with {status}, and not with 0 or 1{said}"
        ))),
    }
}
