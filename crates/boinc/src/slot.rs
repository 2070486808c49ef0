//! The files by which a client and a task talk in the task's working directory.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::xml::Element;

/// Locked by the running task, to keep a second copy out.
pub const LOCK_FILE: &str = "boinc_lockfile";
/// Tells the client that the task ended on purpose.
pub const FINISH_FILE: &str = "boinc_finish_called";
/// Asks the client to start the task again later.
pub const TEMPORARY_EXIT_FILE: &str = "boinc_temporary_exit";
/// The shared memory, on Linux.
pub const MAPPED_FILE: &str = "boinc_mmap_file";
/// The task's log, whose end the client reports.
pub const STDERR_FILE: &str = "stderr.txt";

/// Every file that the client, its API or its wrapper keeps in a slot.
pub const CLIENTS_FILES: [&str; 10] = [
    LOCK_FILE,
    FINISH_FILE,
    TEMPORARY_EXIT_FILE,
    MAPPED_FILE,
    STDERR_FILE,
    crate::init_data::FILE_NAME,
    crate::job::LOGICAL_NAME,
    "boinc_task_state.xml",
    "graphics_status.xml",
    "wrapper_checkpoint.txt",
];

/// The input that holds a job's arguments, as a JSON list. BOINC's own command line breaks on
/// quotes and brackets.
pub const ARGUMENTS_FILE: &str = "boincpack-arguments";

/// BOINC's exit status for a task that the client aborted.
pub const EXIT_ABORTED: i32 = 194;
/// BOINC's exit status for a task whose program failed.
pub const EXIT_CHILD_FAILED: i32 = 195;

/// Where `path` leads if it is one of BOINC's text-file links.
pub fn link_target(path: &Path) -> io::Result<Option<PathBuf>> {
    if !path.is_file() {
        return Ok(None);
    }
    let mut start = Vec::new();
    std::fs::File::open(path)?.take(4096).read_to_end(&mut start)?;
    let target = Element(&start).child("soft_link").filter(|_| start.starts_with(b"<soft_link>"));
    Ok(target.map(|target| path.with_file_name(&*String::from_utf8_lossy(target.0))))
}

/// The text of a link to `target`, as a client writes it.
pub fn link_to(target: &Path) -> String {
    format!("<soft_link>{}</soft_link>\n", target.display())
}

/// The text of [`TEMPORARY_EXIT_FILE`]. The client reads one line of 255 bytes as the reason, and
/// would miss the request for a notice after a longer one.
pub fn temporary_exit_text(seconds: u64, reason: &str, is_notice: bool) -> String {
    let reason = reason.replace('\n', " ");
    let reason = &reason[..reason.floor_char_boundary(254)];
    format!("{seconds}\n{reason}\n{}", if is_notice { "notice\n" } else { "" })
}

/// Whether a recipe must keep off this name, as the client or the launcher uses it or may come to.
pub fn is_reserved(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [STDERR_FILE, crate::init_data::FILE_NAME, crate::job::LOGICAL_NAME].contains(&name.as_str())
        || ["boinc_", "boincpack"].iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_reason_stays_one_line_that_the_client_reads_whole() {
        let text = temporary_exit_text(60, &"é\n".repeat(200), true);
        let lines: Vec<&str> = text.lines().collect();
        assert_eq!((lines[0], lines[1].len(), &lines[2..]), ("60", 254, &["notice"][..]));
    }
}
