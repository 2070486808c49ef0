//! Notes on finished work, so that an interrupted install resumes.
//!
//! It is never flushed, and may be torn or ahead of the disk. So a note on a frame holds the
//! checksum of what was written, and counts only if the files still give that checksum.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use boincpack_pack::Frame;
use boincpack_support::files::{attempt, unless_missing};

use crate::plain;

pub struct Journal {
    earlier: HashSet<String>,
    file: fs::File,
}

impl Journal {
    /// Notes about a tree that is no longer there are dropped.
    pub fn open(state: &Path, has_tree: bool) -> io::Result<Self> {
        let path = state.join("journal");
        if !has_tree {
            unless_missing(attempt("remove", &path, || fs::remove_file(&path)))?;
        }
        let text = plain::read(&path).unwrap_or_default();
        let earlier = String::from_utf8_lossy(&text).lines().map(str::to_owned).collect();
        let file = attempt("write", &path, || plain::open_to_append(&path))?;
        Ok(Self { earlier, file })
    }

    fn note(&self, line: &str) -> io::Result<()> {
        // The line end in front closes whatever a crash left open.
        (&self.file).write_all(format!("\n{line}\n").as_bytes())
    }

    pub fn note_frame(&self, frame: &Frame, checksum: u32) -> io::Result<()> {
        let id = frame.span.sha256;
        self.note(&format!("frame {id}\nframe {id} {checksum}"))
    }

    pub fn has_frame(&self, frame: &Frame, checksum_on_disk: impl FnOnce() -> Option<u32>) -> bool {
        let line = format!("frame {}", frame.span.sha256);
        self.earlier.contains(&line)
            && checksum_on_disk()
                .is_some_and(|found| self.earlier.contains(&format!("{line} {found}")))
    }
}
