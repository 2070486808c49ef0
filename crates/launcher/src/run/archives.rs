//! Outputs that hold many of a job's files, as one zip file.

use std::fs;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use boincpack_pack::Job;
use boincpack_support::files::{attempt, replace_with};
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

/// How a pattern stands to a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Never,
    /// It may match something within that folder.
    Below,
    /// It matches the path, or a folder above it.
    Covered,
}

/// `*` and `?` stop at a slash, and `**` does not. All ways of matching advance together, so the
/// time is that of the two lengths multiplied.
fn fit(pattern: &str, path: &str) -> Fit {
    let signs = Vec::from_iter(pattern.chars());
    // Whether the path so far can match the pattern up to each place.
    let mut reached = vec![false; signs.len() + 1];
    reached[0] = true;
    let mut is_at_name = true;
    for next in path.chars().chain(['/']) {
        for place in 0..signs.len() {
            // A star may stand for nothing, and `**/` for no folder at all.
            if reached[place] && signs[place] == '*' {
                reached[place + 1] = true;
            }
            if reached[place] && is_at_name && signs[place..].starts_with(&['*', '*', '/']) {
                reached[place + 3] = true;
            }
        }
        is_at_name = next == '/';
        if next == '/' && reached[signs.len()] {
            return Fit::Covered;
        }
        let mut after = vec![false; reached.len()];
        for place in (0..signs.len()).filter(|place| reached[*place]) {
            match signs[place..] {
                ['*', '*', ..] => after[place] = true,
                ['*', ..] => after[place] |= next != '/',
                ['?', ..] => after[place + 1] |= next != '/',
                _ => after[place + 1] |= next == signs[place],
            }
        }
        reached = after;
    }
    if reached.contains(&true) { Fit::Below } else { Fit::Never }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_what_it_matches_and_all_below_that() {
        let many_stars = "*a".repeat(30) + "b";
        let almost = "a".repeat(200);
        let matching = almost.clone() + "b";
        for (pattern, covered, others) in [
            ("out", "out out/a out/b/c", "out2 a/out ou"),
            ("*.csv", "a.csv é.csv .csv d.csv/x", "a/b.csv a.csv2"),
            ("**/*.csv", "a.csv a/b/c.csv", "a.txt a/csv"),
            ("r?/**", "r1/a ré/a/b", "r1 r/a r12/a"),
            ("a/**/b", "a/b a/x/y/b", "a/xb ab"),
            (&many_stars, &matching, &almost),
        ] {
            assert!(covered.split(' ').all(|path| fit(pattern, path) == Fit::Covered), "{pattern}");
            assert!(others.split(' ').all(|path| fit(pattern, path) != Fit::Covered), "{pattern}");
        }
        assert_eq!(["r1", "r12"].map(|path| fit("r?/*.csv", path)), [Fit::Below, Fit::Never]);
    }
}
