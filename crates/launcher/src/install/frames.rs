//! Writing files from packs, a frame at a time.
//!
//! Every write puts final bytes at their final offset and truncates nothing. So frames can run in
//! any order, and doing one twice, even from two processes, changes nothing. A damaged frame may
//! write wrong bytes before its checksum fails. It then never counts as finished, and is written again.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fs;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use boincpack_pack::{Contents, Digest, Extent, Frame, Pack, Window};
use boincpack_support::files::attempt;

use super::plan::PlannedFile;
use super::progress::{InstallProgress, filter_in_parallel};
use crate::{Error, sys};

const MEMORY_BUDGET: u64 = 330 << 20;
const MEMORY_PER_FILE: u64 = 1 << 10;

/// A file, and where to write it.
pub struct Destination<'a> {
    pub file: &'a PlannedFile<'a>,
    pub place: PathBuf,
}

/// A range of one of a frame's blobs, and its place in a file.
struct FilePiece<'a> {
    blob: usize,
    start: usize,
    len: usize,
    target: &'a Destination<'a>,
    offset: u64,
}

/// What one frame has to give. Its checksum covers the pieces in order.
pub struct FrameJob<'a> {
    pack: &'a Pack,
    pub frame: &'a Frame,
    pieces: Vec<FilePiece<'a>>,
}

/// The jobs that `targets` need, the longest first, so that threads end together.
pub fn jobs<'a>(contents: &'a Contents, targets: &'a [Destination<'a>]) -> Vec<FrameJob<'a>> {
    let mut jobs = Vec::new();
    let mut blobs: HashMap<Digest, (usize, usize)> = HashMap::new();
    for (pack, frame) in contents.frames() {
        for (place, blob) in frame.blobs.iter().enumerate() {
            blobs.entry(blob.id).or_insert((jobs.len(), place));
        }
        jobs.push(FrameJob { pack, frame, pieces: Vec::new() });
    }
    for target in targets {
        for (offset, extent) in target.extents() {
            if let Extent::Blob { id, offset: start, len } = extent {
                let (job, blob) = blobs[id];
                let start = *start as usize;
                let len = *len as usize;
                jobs[job].pieces.push(FilePiece { blob, start, len, target, offset });
            }
        }
    }
    jobs.retain(|job| !job.pieces.is_empty());
    jobs.iter_mut().for_each(|job| job.pieces.sort_by_key(|piece| piece.blob));
    jobs.sort_by_cached_key(|job| std::cmp::Reverse(job.effort()));
    jobs
}

/// Writes what `targets` hold besides blobs, then runs the jobs on as many threads as memory
/// allows. `finished` hears of each job and its checksum.
pub fn write(
    targets: &[Destination],
    jobs: &[&FrameJob],
    progress: &InstallProgress,
    finished: &(dyn Fn(&FrameJob, u32) -> Result<(), Error> + Sync),
) -> Result<(), Error> {
    for target in targets.iter().filter(|target| target.needs_more_than_blobs()) {
        progress.advance(0)?;
        target.write_literals_and_holes()?;
    }
    let largest = jobs.iter().map(|job| job.frame.memory()).max().unwrap_or(1);
    let threads = MEMORY_BUDGET.saturating_sub(targets.len() as u64 * MEMORY_PER_FILE) / largest;
    let run_all = |threads| {
        let windows = Mutex::new(Vec::new());
        let idle_windows = || windows.lock().expect("no panic while locked");
        filter_in_parallel(jobs, threads, |job| {
            let mut window = idle_windows().pop().unwrap_or_default();
            let checksum = job.run(&mut window, progress)?;
            idle_windows().push(window);
            finished(job, checksum).map(|()| true)
        })
    };
    let lacks_memory = |error: &io::Error| error.kind() == io::ErrorKind::OutOfMemory;
    match run_all(threads as usize) {
        // There may still be memory for one frame at a time.
        Err(error) if error.io().is_some_and(lacks_memory) => run_all(1).map(drop),
        outcome => outcome.map(drop),
    }
}

impl Destination<'_> {
    fn extents(&self) -> impl Iterator<Item = (u64, &Extent)> {
        self.file.placed.extents.iter().scan(0, |offset, extent| {
            *offset += extent.size();
            Some((*offset - extent.size(), extent))
        })
    }

    pub fn needs_more_than_blobs(&self) -> bool {
        let extents = &self.file.placed.extents;
        extents.is_empty() || extents.iter().any(|extent| !matches!(extent, Extent::Blob { .. }))
    }

    fn open(&self) -> io::Result<fs::File> {
        let mode = self.file.placed.file.mode;
        attempt("write", &self.place, || sys::open_for_writing(&self.place, mode))
    }

    fn write_literals_and_holes(&self) -> io::Result<()> {
        let file = &self.open()?;
        attempt("write", &self.place, || {
            self.extents().try_for_each(|(offset, extent)| match extent {
                Extent::Blob { .. } => Ok(()),
                Extent::Literal(bytes) => sys::write_at(file, bytes, offset),
                Extent::Hole(_) => {
                    sys::allow_holes(file);
                    file.set_len(self.file.placed.size())
                }
            })
        })
    }
}

impl<'a> FrameJob<'a> {
    pub fn size(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.len as u64).sum()
    }

    /// About how long it takes, in the time of writing one byte.
    fn effort(&self) -> u64 {
        const PER_COMPRESSED_BYTE: u64 = 4;
        const PER_PIECE: u64 = 32 << 10;
        self.size()
            + self.frame.span.len * PER_COMPRESSED_BYTE
            + self.pieces.len() as u64 * PER_PIECE
    }

    pub fn targets(&self) -> impl Iterator<Item = &'a Destination<'a>> {
        self.pieces.iter().map(|piece| piece.target)
    }

    fn run(&self, window: &mut Window, progress: &InstallProgress) -> Result<u32, Error> {
        let mut reader = self.pack.read_frame(self.frame, Some(window))?;
        let mut pieces = self.pieces.iter().peekable();
        let mut checksum = crc32fast::Hasher::new();
        // A virus scanner reads a whole file at each close, so each stays open to its last piece.
        let mut open_files: HashMap<&Path, fs::File> = HashMap::new();
        let last_pieces: HashMap<&Path, &FilePiece> =
            self.pieces.iter().map(|piece| (&*piece.target.place, piece)).collect();
        let mut place = 0;
        while let Some((_, bytes)) = reader.next_blob()? {
            progress.advance(0)?;
            while let Some(piece) = pieces.next_if(|piece| piece.blob == place) {
                let bytes = &bytes[piece.start..][..piece.len];
                let path = &*piece.target.place;
                let file = match open_files.entry(path) {
                    Entry::Occupied(open) => open.into_mut(),
                    Entry::Vacant(closed) => closed.insert(piece.target.open()?),
                };
                attempt("write", path, || sys::write_at(file, bytes, piece.offset))?;
                if std::ptr::eq(last_pieces[path], piece) {
                    open_files.remove(path);
                }
                checksum.update(bytes);
                progress.advance(bytes.len() as u64)?;
            }
            place += 1;
        }
        Ok(checksum.finalize())
    }

    /// The checksum of what the files hold now, if all of it can be read.
    pub fn checksum_on_disk(&self, progress: &InstallProgress) -> Option<u32> {
        let mut checksum = crc32fast::Hasher::new();
        let mut buffer = Vec::new();
        for piece in &self.pieces {
            progress.advance(0).ok()?;
            let mut file = fs::File::open(&piece.target.place).ok()?;
            file.seek(SeekFrom::Start(piece.offset)).ok()?;
            buffer.resize(piece.len, 0);
            file.read_exact(&mut buffer).ok()?;
            checksum.update(&buffer);
        }
        Some(checksum.finalize())
    }
}
