//! Outputs that hold many of a job's files, as one zip file.

use std::fs;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use boincpack_pack::Job;
use boincpack_support::files::{attempt, replace_with};
use boincpack_support::patterns::{Fit, fit};
use zip::write::SimpleFileOptions;

use super::slot::Slot;
use super::slot_listing::{self, SlotEntry, SlotListing};
use crate::sys;

/// A member of this size or more gets 64-bit fields, which leaves room for it to grow in packing.
const LARGE_MEMBER: u64 = 4_000_000_000;

/// The job's own files that `patterns` name, in order of name. `found` is what was there before it.
pub fn members(
    slot: &Slot,
    job: &Job,
    found: &SlotListing,
    patterns: &[String],
) -> io::Result<Vec<SlotEntry>> {
    let mut walk = MemberWalk {
        patterns,
        entered: vec![sys::real_path(&slot.folder())?],
        members: Vec::new(),
    };
    walk.visit(slot_listing::top_entries(slot)?)?;
    let mut members = walk.members;
    members.retain(|member| {
        !job.archives.contains_key(&member.name) && !found.has_untouched(slot, &member.name)
    });
    members.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(members)
}

struct MemberWalk<'a> {
    patterns: &'a [String],
    /// The real paths of the slot, and of each folder on the way from it.
    entered: Vec<PathBuf>,
    members: Vec<SlotEntry>,
}

impl MemberWalk<'_> {
    fn visit(&mut self, entries: Vec<SlotEntry>) -> io::Result<()> {
        for entry in entries {
            let fits = self.patterns.iter().map(|pattern| fit(pattern, &entry.name)).max();
            if fits == Some(Fit::Covered) && entry.path.is_file() {
                self.members.push(entry);
            } else if fits > Some(Fit::Never) && entry.path.is_dir() {
                // A link such as `best -> epoch_9` counts as a folder of the task's. One that leads
                // out of the slot does not, and neither does one that leads in a circle.
                let real = sys::real_path(&entry.path)?;
                if real.starts_with(&self.entered[0]) && !self.entered.contains(&real) {
                    self.entered.push(real);
                    self.visit(slot_listing::entries_in(
                        &entry.path,
                        &format!("{}/", entry.name),
                    )?)?;
                    self.entered.pop();
                }
            }
        }
        Ok(())
    }
}

/// The same files give the same archive on any host, so that a validator can compare bytes.
pub fn write(slot: &Slot, archive: &Path, members: &[SlotEntry]) -> io::Result<()> {
    // Out of the patterns' reach, so that what a kill leaves does not get into the next try.
    let unfinished = slot.work("archive");
    replace_with(&unfinished, |file| {
        let mut zip = zip::ZipWriter::new(BufWriter::new(&mut *file));
        for SlotEntry { name, path, .. } in members {
            let mut content = attempt("read", path, || fs::File::open(path))?;
            let options = SimpleFileOptions::DEFAULT
                .compression_method(zip::CompressionMethod::Deflated)
                .system(zip::System::Unix)
                .large_file(content.metadata()?.len() >= LARGE_MEMBER);
            zip.start_file(name, options).map_err(as_io_error)?;
            io::copy(&mut content, &mut zip)?;
        }
        zip.finish().map_err(as_io_error)?.into_inner()?.sync_all()
    })?;
    fs::create_dir_all(archive.parent().unwrap_or(archive))?;
    attempt("write", archive, || fs::rename(&unfinished, archive))
}

/// Keeps the system's own error, by which a full disk is known.
fn as_io_error(error: zip::result::ZipError) -> io::Error {
    match error {
        zip::result::ZipError::Io(error) => error,
        other => other.into(),
    }
}
