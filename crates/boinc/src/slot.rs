//! The files by which a client and a task talk in the task's working directory.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::xml::Element;

pub const LOCK_FILE: &str = "boinc_lockfile";
pub const FINISH_FILE: &str = "boinc_finish_called";
pub const TEMPORARY_EXIT_FILE: &str = "boinc_temporary_exit";
pub const MAPPED_FILE: &str = "boinc_mmap_file";
pub const STDERR_FILE: &str = "stderr.txt";

pub const EXIT_ABORTED: i32 = 194;
pub const EXIT_CHILD_FAILED: i32 = 195;

/// Where `path` leads if it is one of BOINC's text-file links.
pub fn link_target(path: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    let file = std::fs::File::open(path).ok()?;
    file.take(4096).read_to_end(&mut start).ok()?;
    if !start.starts_with(b"<soft_link>") {
        return None;
    }
    let target = Element(&start).child("soft_link")?;
    Some(path.parent()?.join(&*String::from_utf8_lossy(target.0)))
}

/// The text of a link to `target`, as a client writes it.
pub fn link_to(target: &Path) -> String {
    format!("<soft_link>{}</soft_link>\n", target.display())
}

/// The real file behind a logical name.
pub fn resolve(slot: &Path, name: &str) -> PathBuf {
    let path = slot.join(name);
    link_target(&path).unwrap_or(path)
}

/// Whether the client or the launcher uses this name in every slot.
pub fn is_reserved(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [STDERR_FILE, crate::init_data::FILE_NAME, crate::job::LOGICAL_NAME].contains(&name.as_str())
        || ["boinc_", "boincpack"].iter().any(|start| name.starts_with(start))
}
