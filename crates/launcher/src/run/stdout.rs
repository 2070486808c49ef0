//! Making a task's `stdout` that of one run, however often the task was restarted.
//!
//! A restart cuts the file back to its length at the last checkpoint. We see a checkpoint a moment
//! late, so that length may include text which the task then writes again. The place is noted as a
//! seam, and once the task has ended, what stands on both sides of a seam is kept only once.

use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

use boincpack_support::files::{attempt, replace_with};
use serde::{Deserialize, Serialize};

use crate::{plain, sys};

/// The most repeated text that is looked for at one seam.
const LONGEST_REPEAT: u64 = 8 << 20;
/// How much more text on each side shows whether the task repeats itself anyway.
const CONTEXT: u64 = 64 << 10;
const LONGEST_REST_OF_LINE: u64 = 1 << 10;

/// The least and the most bytes that the file can have had at a checkpoint.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Seam {
    pub least: u64,
    pub most: u64,
    /// What the first restart cut from the line in which `most` falls. `None` until that restart.
    pub rest_of_line: Option<Vec<u8>>,
}

impl Seam {
    pub fn between(least: u64, most: u64) -> Self {
        Self { least, most, rest_of_line: None }
    }

    /// Call this before the file is cut. A `print` may be several writes, and the first word of a
    /// line is too little to know the line by.
    pub fn note_rest_of_line(&mut self, path: &Path) {
        self.rest_of_line.get_or_insert_with(|| {
            let range = self.most.saturating_sub(1)..self.most + LONGEST_REST_OF_LINE;
            let text = plain::open(path).and_then(|mut file| read(&mut file, range));
            let text = text.unwrap_or_default();
            let line = text.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
            line.get(1..).unwrap_or_default().to_vec()
        });
    }

    /// How many of the last `doubtful` bytes of `before` the task wrote again in `after`.
    fn repeated(&self, before: &[u8], doubtful: usize, after: &[u8]) -> usize {
        let rest = self.rest_of_line.as_deref().unwrap_or_default();
        let of_whole_lines =
            repeated_length(&[before, rest].concat(), doubtful + rest.len(), after);
        match of_whole_lines.checked_sub(rest.len()) {
            Some(length @ 1..) => length,
            // The task went on with the rest, so the line's start came before the checkpoint.
            _ if !rest.is_empty() && after.starts_with(rest) => 0,
            _ => repeated_length(before, doubtful, after),
        }
    }
}

/// The seams in a finished task's file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Seams {
    /// The file's name in the slot.
    pub file: String,
    /// Its size before mending, which shows whether that is still to be done.
    pub size: u64,
    pub seams: Vec<Seam>,
}

pub fn size_of(path: &Path) -> u64 {
    sys::stamp(path).map_or(0, |stamp| stamp.size)
}

/// Opens the file for a task that goes on after its first `size` bytes.
pub fn open(path: &Path, size: u64) -> io::Result<fs::File> {
    attempt("write", path, || {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let mut options = fs::File::options();
        // A script may also write through `/dev/stdout`. On Windows, such a handle could not be cut.
        options.write(true).append(cfg!(unix)).create(true).truncate(false);
        let mut file = plain::open_with(&options, path)?;
        if file.metadata()?.len() > size {
            file.set_len(size)?;
        }
        file.seek(SeekFrom::End(0)).map(|_| file)
    })
}

impl Seams {
    /// Removes the repeated text. Doing so a second time changes nothing.
    pub fn mend(&self, slot: &Path) -> io::Result<()> {
        let path = slot.join(&self.file);
        if size_of(&path) != self.size {
            return Ok(());
        }
        let mut file = attempt("read", &path, || plain::open(&path))?;
        let mut kept = Vec::new();
        let mut position = 0;
        let ends = self.seams.iter().skip(1).map(|seam| seam.most).chain([self.size]);
        for (seam, next) in self.seams.iter().zip(ends) {
            let doubtful = seam.most.saturating_sub(seam.least.max(position)).min(LONGEST_REPEAT);
            let before = read(
                &mut file,
                seam.most.saturating_sub(doubtful + CONTEXT).max(position)..seam.most,
            )?;
            let after = read(&mut file, seam.most..(seam.most + doubtful + CONTEXT).min(next))?;
            let repeated = seam.repeated(&before, doubtful as usize, &after) as u64;
            if repeated > 0 {
                kept.push(position..seam.most - repeated);
                position = seam.most;
            }
        }
        if kept.is_empty() {
            return Ok(());
        }
        kept.push(position..self.size);
        // It takes `file` along, as Windows does not replace a file that is open.
        replace_with(&path, move |mended| {
            for range in kept {
                file.seek(SeekFrom::Start(range.start))?;
                io::copy(&mut (&mut file).take(range.end - range.start), mended)?;
            }
            mended.sync_all()
        })
    }
}

fn read(file: &mut fs::File, range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(range.start))?;
    file.take(range.end - range.start).read_to_end(&mut bytes).map(|_| bytes)
}

/// How many of the last `doubtful` bytes of `before` are written again at the start of `after`.
/// The repeat must start with a line that stands nowhere else, or it may be a likeness by chance.
fn repeated_length(before: &[u8], doubtful: usize, after: &[u8]) -> usize {
    let window = &before[before.len().saturating_sub(doubtful)..];
    let borders = borders(&[after, window].concat());
    let shorter = |length: &usize| Some(*borders.get(length.checked_sub(1)?)? as usize);
    let lengths = std::iter::successors(shorter(&borders.len()), shorter);
    let starts_line =
        |length: usize| length == window.len() || before[before.len() - length - 1] == b'\n';
    let mut fitting = lengths.filter(|length| *length <= window.len().min(after.len()));
    let Some(length @ 1..) = fitting.find(|length| starts_line(*length)) else {
        return 0;
    };
    let first_line =
        after[..length].split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
    let stands_once = |text: &[u8]| {
        let lines = text.split_inclusive(|byte| *byte == b'\n');
        lines.filter(|line| line.starts_with(first_line)).count() == 1
    };
    let is_run_of_signs = !after.contains(&b'\n');
    if stands_once(before) && stands_once(after) && !is_run_of_signs { length } else { 0 }
}

/// For each start of `text`, the length of its longest end that is also its start.
fn borders(text: &[u8]) -> Vec<u32> {
    let mut borders = vec![0; text.len()];
    for place in 1..text.len() {
        let mut length = borders[place - 1] as usize;
        while length > 0 && text[place] != text[length] {
            length = borders[length - 1] as usize;
        }
        borders[place] = (length + usize::from(text[place] == text[length])) as u32;
    }
    borders
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `[` stands where the checkpoint may have come at the earliest, and `|` at the restart.
    /// What the restart cut stands in round brackets before that.
    fn mended(marked: &str) -> String {
        let slot = tempfile::tempdir().unwrap();
        let path = slot.path().join("out");
        let mut text = String::new();
        let mut seams: Vec<Seam> = Vec::new();
        for sign in marked.chars() {
            let size = text.len() as u64;
            match sign {
                '[' => seams.push(Seam::between(size, 0)),
                '(' | '|' => seams.last_mut().unwrap().most = size,
                ')' => {
                    let seam = seams.last_mut().unwrap();
                    fs::write(&path, &text).unwrap();
                    seam.note_rest_of_line(&path);
                    text.truncate(seam.most as usize);
                }
                _ => text.push(sign),
            }
        }
        fs::write(&path, &text).unwrap();
        let seams = Seams { file: "out".into(), size: text.len() as u64, seams };
        (0..2).for_each(|_| seams.mend(slot.path()).unwrap());
        fs::read_to_string(path).unwrap()
    }

    #[test]
    fn text_on_both_sides_of_a_seam_is_kept_once() {
        assert_eq!(mended("1\n[2\n3\n4\n|3\n4\n5\n[6\n7\n|7\n8\n"), "1\n2\n3\n4\n5\n6\n7\n8\n");
        assert_eq!(mended("[a\nhal|half\n"), "a\nhalf\n");
    }

    #[test]
    fn a_line_that_was_cut_in_two_is_known_by_its_rest() {
        assert_eq!(mended("at 1\n[at( 2\nat 3\n)|at 2\nat 3\n"), "at 1\nat 2\nat 3\n");
        assert_eq!(mended("[1\n2 in( 4 s\n)|1\n2 in 5 s\n"), "1\n2 in 5 s\n");
        assert_eq!(mended("[..(...\n)|...\n"), ".....\n");
    }

    #[test]
    fn text_that_is_only_alike_stays() {
        for marked in [
            "1\n[2\n|3\n",
            "[11\n|1\n",
            "ok\n[ok\n|ok\n",
            "[ok\nok\n|ok\nok\n",
            "1\n[|1\n",
            "[....|....",
            "3\n1\n[4\n3\n1\n|3\n1\n4\n",
        ] {
            assert_eq!(mended(marked), marked.replace(['[', '|'], ""));
        }
    }
}
