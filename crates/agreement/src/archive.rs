//! A stranger's zip file, opened within limits.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::rc::Rc;

use boincpack_support::units::bytes;
use zip::ZipArchive;
use zip::result::ZipError;

use crate::content::bad;

/// The list of members is held in memory. This is enough for 100,000 of them.
const LONGEST_LIST: u64 = 16_000_000;

pub struct Archive {
    zip: ZipArchive<Rationed>,
    /// The place of each file, by its name.
    pub members: BTreeMap<String, usize>,
}

/// A file of which only so much may still be read.
struct Rationed {
    file: BufReader<File>,
    left: Rc<Cell<u64>>,
}

impl Read for Rationed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        let left = self.left.get().checked_sub(count as u64);
        self.left.set(
            left.ok_or_else(|| bad(format!("its list of files passes {}", bytes(LONGEST_LIST))))?,
        );
        Ok(count)
    }
}

impl Seek for Rationed {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to).map_err(|_| bad("it names a place outside itself"))
    }

    fn stream_position(&mut self) -> io::Result<u64> {
        self.file.stream_position()
    }
}

/// A member, which must end where the list says.
struct Bounded<R>(io::Take<R>);

impl<R: Read> Read for Bounded<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        if self.0.limit() == 0 { Err(bad("it is larger than its archive says")) } else { Ok(count) }
    }
}

fn of_zip(error: ZipError) -> io::Error {
    match error {
        ZipError::Io(error) => error,
        other => bad(other.to_string()),
    }
}

impl Archive {
    /// Takes the size of its members from `room`, which is what may still be unpacked.
    pub fn read(path: &Path, room: &mut u64) -> io::Result<Self> {
        /// Even an empty member takes time.
        const LEAST_COUNTED: u64 = 512;
        let left = Rc::new(Cell::new(LONGEST_LIST));
        let file = Rationed { file: BufReader::new(File::open(path)?), left: left.clone() };
        let mut zip = ZipArchive::new(file).map_err(of_zip)?;
        left.set(u64::MAX);
        let mut members = BTreeMap::new();
        for index in 0..zip.len() {
            let member = zip.by_index_raw(index).map_err(of_zip)?;
            let name = String::from_utf8_lossy(member.name_raw()).into_owned();
            let leads_out =
                name.starts_with(['/', '\\']) || name.split(['/', '\\']).any(|part| part == "..");
            if leads_out || member.is_symlink() {
                return Err(bad(format!(
                    "unpacking its {name:.100} could write to another folder"
                )));
            }
            let size = member.size().max(member.compressed_size()).max(LEAST_COUNTED);
            *room = room
                .checked_sub(size)
                .ok_or_else(|| bad("it unpacks to more than 20 times max_output_size"))?;
            if !member.is_dir() && members.insert(name, index).is_some() {
                return Err(bad("two of its files have one name"));
            }
        }
        Ok(Self { zip, members })
    }

    pub fn open(&mut self, index: usize) -> io::Result<Box<dyn Read + '_>> {
        let member = self.zip.by_index(index).map_err(of_zip)?;
        let limit = member.size().saturating_add(1);
        Ok(Box::new(Bounded(member.take(limit))))
    }
}
