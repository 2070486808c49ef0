//! Proving that packs give the files that they list, without writing any.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Read};

use rayon::prelude::*;

use crate::{
    Contents, Digest, Entry, Extent, Frame, FrameReader, Hasher, ListedFile, Pack, PackError,
    TreeRef,
};

/// How to check a file that is put together from other packs' blobs, as split GPU code is.
#[derive(Clone, Copy, PartialEq)]
pub enum SplitFiles {
    /// By the hashes of those blobs, which many such files share.
    ByBlobs,
    /// Also by the hash of the whole file.
    Whole,
}

/// The packs of some trees, each once, however many trees have it.
#[derive(Default)]
pub struct Audit<'a> {
    packs: BTreeMap<Digest, (&'a Contents, &'a Pack)>,
}

/// A part of an audit that one thread does.
enum Check<'a> {
    Files(&'a Contents, &'a Pack),
    /// For a pack that stores bytes for other packs' files.
    Blobs(&'a Pack, &'a Frame),
}

impl<'a> Audit<'a> {
    /// Adds the packs of `tree`, which `contents` has opened.
    pub fn add(&mut self, tree: &TreeRef, contents: &'a Contents) {
        for (reference, pack) in tree.packs.iter().zip(&contents.packs) {
            self.packs.entry(reference.sha256).or_insert((contents, pack));
        }
    }

    /// The compressed bytes that there are to decode.
    pub fn size(&self) -> u64 {
        self.packs.values().map(|(_, pack)| compressed_size(pack)).sum()
    }

    /// Decodes every pack, and compares what it holds with the listed hashes. `advance` is told the bytes done.
    pub fn run(&self, split: SplitFiles, advance: &(dyn Fn(u64) + Sync)) -> Result<(), PackError> {
        let mut checks = Vec::new();
        for (contents, pack) in self.packs.values() {
            if pack.listing.entries.is_empty() {
                let frames = pack.listing.frames.iter();
                checks.extend(frames.map(|frame| (frame.span.len, Check::Blobs(pack, frame))));
            } else {
                checks.push((compressed_size(pack), Check::Files(contents, pack)));
            }
        }
        // The largest are taken first, so that threads end together.
        checks.sort_by_key(|(size, _)| std::cmp::Reverse(*size));
        checks.into_iter().par_bridge().try_for_each(|(size, check)| {
            match check {
                Check::Files(contents, pack) => check_files(contents, pack, split)?,
                Check::Blobs(pack, frame) => check_blobs(pack, frame)?,
            }
            advance(size);
            Ok(())
        })
    }
}

fn compressed_size(pack: &Pack) -> u64 {
    pack.listing.frames.iter().map(|frame| frame.span.len).sum()
}

fn check_blobs(pack: &Pack, frame: &Frame) -> Result<(), PackError> {
    let mut reader = pack.read_frame(frame, None)?;
    while let Some((blob, bytes)) = reader.next_blob()? {
        if Digest::of(bytes) != blob.id {
            let reason = format!("the blob {} has the wrong hash", blob.id);
            return Err(PackError::damaged(pack.name(), reason));
        }
    }
    Ok(())
}

fn check_files(contents: &Contents, pack: &Pack, split: SplitFiles) -> Result<(), PackError> {
    let loose = contents.frames().filter(|(holder, _)| holder.listing.entries.is_empty());
    let loose = loose.flat_map(|(_, frame)| &frame.blobs);
    let checked_apart: HashSet<Digest> = match split {
        SplitFiles::ByBlobs if pack.listing.frames.is_empty() => {
            loose.map(|blob| blob.id).collect()
        }
        _ => HashSet::new(),
    };
    let mut cursor = BlobCursor::new(contents, pack);
    // In the order of their bytes, so that each frame is decoded about once.
    let mut files: BTreeMap<_, Vec<(&Entry, &ListedFile)>> = BTreeMap::new();
    for entry in &pack.listing.entries {
        let Some(file) = entry.file() else { continue };
        if blobs_of(file).next().is_none() || blobs_of(file).any(|id| !checked_apart.contains(id)) {
            let first = blobs_of(file).find_map(|id| cursor.first_copy_at_home(id));
            files.entry((first, file.sha256)).or_default().push((entry, file));
        }
    }
    for mut equal in files.into_values() {
        equal.dedup_by(|a, b| a.1.extents == b.1.extents);
        for (entry, file) in equal {
            if cursor.hash(file)? != file.sha256 {
                let reason = format!("{} has the wrong hash", entry.path);
                return Err(PackError::damaged(pack.name(), reason));
            }
        }
    }
    Ok(())
}

fn blobs_of(file: &ListedFile) -> impl Iterator<Item = &Digest> {
    file.extents.iter().filter_map(|extent| match extent {
        Extent::Blob { id, .. } => Some(id),
        _ => None,
    })
}

/// Where one copy of a blob is stored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    /// The frame's number among all of the tree's.
    frame: usize,
    /// The blob's number in that frame.
    blob: usize,
}

/// Reads the files of one pack, which is its home.
struct BlobCursor<'a> {
    home: &'a Pack,
    frames: Vec<(&'a Pack, &'a Frame)>,
    positions: HashMap<Digest, Vec<Position>>,
    /// One for each pack, as a file of split GPU code takes from several in turn.
    heads: HashMap<&'a str, FramePosition<'a>>,
}

#[derive(Default)]
struct FramePosition<'a> {
    at: Option<Position>,
    reader: Option<FrameReader<'a>>,
}

impl<'a> BlobCursor<'a> {
    fn new(contents: &'a Contents, home: &'a Pack) -> Self {
        // A pack with frames of its own seldom needs another's.
        let own_blobs = home.listing.frames.iter().flat_map(|frame| &frame.blobs);
        let own_blobs: HashSet<&Digest> = own_blobs.map(|blob| &blob.id).collect();
        let mut needed = home.listing.entries.iter().filter_map(Entry::file).flat_map(blobs_of);
        let needs_others = needed.any(|id| !own_blobs.contains(id));
        let frames =
            contents.frames().filter(|(pack, _)| needs_others || std::ptr::eq(*pack, home));
        let frames = Vec::from_iter(frames);
        let mut positions: HashMap<Digest, Vec<Position>> = HashMap::new();
        for (number, (_, frame)) in frames.iter().enumerate() {
            for (place, blob) in frame.blobs.iter().enumerate() {
                positions.entry(blob.id).or_default().push(Position { frame: number, blob: place });
            }
        }
        Self { home, frames, positions, heads: HashMap::new() }
    }

    fn is_at_home(&self, copy: &Position) -> bool {
        std::ptr::eq(self.frames[copy.frame].0, self.home)
    }

    fn first_copy_at_home(&self, id: &Digest) -> Option<Position> {
        self.positions[id].iter().copied().find(|copy| self.is_at_home(copy))
    }

    fn hash(&mut self, file: &ListedFile) -> Result<Digest, PackError> {
        let mut hasher = Hasher::default();
        for extent in &file.extents {
            match extent {
                Extent::Literal(bytes) => hasher.update(bytes),
                Extent::Hole(len) => drop(hasher.read_from(&mut io::repeat(0).take(*len))?),
                Extent::Blob { id, offset, len } => {
                    hasher.update(&self.seek(id)?[*offset as usize..][..*len as usize]);
                }
            }
        }
        Ok(hasher.finish())
    }

    /// Moves to the nearest copy of a blob: ahead in the home pack if there is one.
    fn seek(&mut self, id: &Digest) -> Result<&[u8], PackError> {
        let distance = |copy: &&Position| {
            let at = self.heads.get(self.frames[copy.frame].0.name()).and_then(|head| head.at);
            let is_behind = Some(**copy) < at;
            (!self.is_at_home(copy), is_behind, **copy)
        };
        let wanted = *self.positions[id].iter().min_by_key(distance).expect("checked when opened");
        let (pack, frame) = self.frames[wanted.frame];
        let head = self.heads.entry(pack.name()).or_default();
        let next = match head.at {
            Some(at) if at.frame == wanted.frame && at.blob <= wanted.blob => at.blob + 1,
            _ => {
                head.reader = Some(pack.read_frame(frame, None)?);
                0
            }
        };
        let reader = head.reader.as_mut().expect("a head with a position has a reader");
        for _ in next..=wanted.blob {
            reader.next_blob()?;
        }
        head.at = Some(wanted);
        Ok(reader.last_blob())
    }
}
