//! Which of an install's largest files a job never read.

use std::cmp::Reverse;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use boincpack_model::LargeFile;
use walkdir::WalkDir;

const SMALLEST_LISTED: u64 = 1_000_000;
const MOST_LISTED: usize = 10;

/// The largest first. `None` if no file at all shows a read, as on a disk mounted with `noatime`.
pub fn largest(install: &Path) -> Option<Vec<LargeFile>> {
    let mut unread = Vec::new();
    let mut shows_reads = false;
    for entry in WalkDir::new(install).sort_by_file_name().into_iter().flatten() {
        let Some(metadata) = entry.metadata().ok().filter(Metadata::is_file) else { continue };
        // A hole costs a volunteer nothing.
        let size = metadata.len().min(512 * metadata.blocks());
        if has_been_read(&metadata) {
            shows_reads = true;
        } else if size >= SMALLEST_LISTED && !is_python_module(entry.path()) {
            let path = entry.path().strip_prefix(install).ok()?.display().to_string();
            unread.push(LargeFile { path, size });
        }
    }
    unread.sort_by_key(|file| Reverse(file.size));
    unread.truncate(MOST_LISTED);
    shows_reads.then_some(unread)
}

/// Even with `relatime`, Linux notes the first read or mapping after a file was written.
fn has_been_read(file: &Metadata) -> bool {
    (file.atime(), file.atime_nsec()) > (file.mtime(), file.mtime_nsec())
}

/// Importing one reads its source or its bytecode, and needs both to be there.
fn is_python_module(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "py" || extension == "pyc")
}
