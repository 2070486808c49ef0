//! Outputs that hold many of a job's files, as one zip file.

use std::fs;
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use boincpack_pack::Job;
use boincpack_support::files::{attempt, replace_with};
use zip::write::SimpleFileOptions;

use super::slot::Slot;
use super::slot_files;

/// A member of this size or more gets 64-bit fields, which leaves room for it to grow in packing.
const LARGE_MEMBER: u64 = 4_000_000_000;

/// A file for an archive, and its name there.
pub struct Member {
    name: String,
    path: PathBuf,
}

/// The files that `patterns` name, in order of name.
pub fn members(slot: &Slot, job: &Job, patterns: &[String]) -> Vec<Member> {
    let (folder, mut members) = (slot.folder(), Vec::<Member>::new());
    for path in slot_files::of_tasks(slot) {
        let name = path.strip_prefix(&folder).unwrap_or(&path).to_string_lossy();
        let name = name.replace(std::path::MAIN_SEPARATOR, "/");
        let is_named = patterns.iter().any(|pattern| covers(pattern, &name));
        if is_named && !job.archives.contains_key(&name) && path.is_file() {
            let place = members.partition_point(|earlier| earlier.name < name);
            members.insert(place, Member { name, path });
        }
    }
    members
}

/// The same files give the same archive on any host, so that a validator can compare bytes.
pub fn write(slot: &Slot, archive: &Path, members: &[Member]) -> io::Result<()> {
    // Out of the patterns' reach, so that what a kill leaves does not get into the next try.
    let unfinished = slot.work("archive");
    replace_with(&unfinished, |file| {
        let mut zip = zip::ZipWriter::new(BufWriter::new(&mut *file));
        for Member { name, path } in members {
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

/// Whether `pattern` matches `path` or a folder above it. `*` and `?` stop at a slash, and `**` does not.
fn covers(pattern: &str, path: &str) -> bool {
    let mut ends = path.char_indices().map(|(at, _)| at).chain([path.len()]);
    if let Some(rest) = pattern.strip_prefix("**") {
        // `**/` may stand for no folder at all.
        let may_skip = rest.strip_prefix('/').is_some_and(|rest| covers(rest, path));
        return may_skip || ends.any(|at| covers(rest, &path[at..]));
    }
    let (mut wanted, mut found) = (pattern.chars(), path.chars());
    match (wanted.next(), found.next()) {
        (None, next) => matches!(next, None | Some('/')),
        (Some('*'), _) => {
            let last = path.find('/').unwrap_or(path.len());
            ends.take_while(|at| *at <= last).any(|at| covers(wanted.as_str(), &path[at..]))
        }
        (Some(one), Some(next)) if one == next || one == '?' && next != '/' => {
            covers(wanted.as_str(), found.as_str())
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_what_it_matches_and_all_below_that() {
        for (pattern, covered, others) in [
            ("out", "out out/a out/b/c", "out2 a/out ou"),
            ("*.csv", "a.csv é.csv .csv d.csv/x", "a/b.csv a.csv2"),
            ("**/*.csv", "a.csv a/b/c.csv", "a.txt a/csv"),
            ("r?/**", "r1/a ré/a/b", "r1 r/a r12/a"),
        ] {
            assert!(covered.split(' ').all(|path| covers(pattern, path)), "{pattern}");
            assert!(!others.split(' ').any(|path| covers(pattern, path)), "{pattern}");
        }
    }
}
