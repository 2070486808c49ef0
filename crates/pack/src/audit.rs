//! Proving that packs give the files that they list, without writing any.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};

use rayon::prelude::*;

use crate::{
    Contents, Digest, Entry, Extent, Frame, FrameReader, Hasher, ListedFile, Pack, PackError,
};

/// Where one copy of a blob is stored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    /// The frame's number among all of the tree's.
    frame: usize,
    /// The blob's number in that frame.
    blob: usize,
}

impl Contents {
    /// Decodes every file and compares it with its hash. `advance` is told the bytes done.
    pub fn check_files(&self, advance: &(dyn Fn(u64) + Sync)) -> Result<(), PackError> {
        let frames: Vec<(&Pack, &Frame)> = self.frames().collect();
        let mut positions: HashMap<Digest, Vec<Position>> = HashMap::new();
        for (number, (_, frame)) in frames.iter().enumerate() {
            for (place, blob) in frame.blobs.iter().enumerate() {
                positions.entry(blob.id).or_default().push(Position { frame: number, blob: place });
            }
        }
        self.packs.par_iter().with_max_len(1).try_for_each(|pack| {
            let mut cursor =
                BlobCursor { frames: &frames, positions: &positions, heads: HashMap::new() };
            // In the order of their bytes, so that each frame is decoded about once.
            let mut files: BTreeMap<_, Vec<(&Entry, &ListedFile)>> = BTreeMap::new();
            for (entry, file) in
                pack.listing.entries.iter().filter_map(|entry| Some((entry, entry.file()?)))
            {
                let first = file.extents.iter().find_map(|extent| match extent {
                    Extent::Blob { id, .. } => {
                        positions[id].iter().find(|copy| std::ptr::eq(frames[copy.frame].0, pack))
                    }
                    _ => None,
                });
                files.entry((first, file.sha256)).or_default().push((entry, file));
            }
            for mut equal in files.into_values() {
                advance(equal.iter().map(|(_, file)| file.size()).sum());
                equal.dedup_by(|a, b| a.1.extents == b.1.extents);
                for (entry, file) in equal {
                    if cursor.hash(pack, file)? != file.sha256 {
                        return Err(PackError::damaged(
                            pack.name(),
                            format!("{} has the wrong hash", entry.path),
                        ));
                    }
                }
            }
            Ok(())
        })
    }
}

struct BlobCursor<'a> {
    frames: &'a [(&'a Pack, &'a Frame)],
    positions: &'a HashMap<Digest, Vec<Position>>,
    /// One for each pack, as a file of split GPU code takes from several in turn.
    heads: HashMap<&'a str, FramePosition<'a>>,
}

#[derive(Default)]
struct FramePosition<'a> {
    at: Option<Position>,
    reader: Option<FrameReader<'a>>,
    blob: Vec<u8>,
}

impl BlobCursor<'_> {
    fn hash(&mut self, pack: &Pack, file: &ListedFile) -> Result<Digest, PackError> {
        let mut hasher = Hasher::default();
        for extent in &file.extents {
            match extent {
                Extent::Literal(bytes) => hasher.update(bytes),
                Extent::Hole(len) => drop(hasher.read_from(&mut io::repeat(0).take(*len))?),
                Extent::Blob { id, offset, len } => {
                    hasher.update(&self.seek(pack, id)?[*offset as usize..][..*len as usize]);
                }
            }
        }
        Ok(hasher.finish())
    }

    /// Moves to the nearest copy of a blob: ahead in this pack if there is one.
    fn seek(&mut self, pack: &Pack, id: &Digest) -> Result<&[u8], PackError> {
        let distance = |copy: &&Position| {
            let holder = self.frames[copy.frame].0;
            let at = self.heads.get(holder.name()).and_then(|head| head.at);
            let (is_in_other_pack, is_behind) = (!std::ptr::eq(holder, pack), Some(**copy) < at);
            (is_in_other_pack, is_behind, **copy)
        };
        let wanted = *self.positions[id].iter().min_by_key(distance).expect("checked when opened");
        let (pack, frame) = self.frames[wanted.frame];
        let head = self.heads.entry(pack.name()).or_default();
        let (reader, next) = match (&mut head.reader, head.at) {
            (Some(reader), Some(at)) if at.frame == wanted.frame && at.blob <= wanted.blob => {
                (reader, at.blob + 1)
            }
            (reader, _) => (reader.insert(pack.read_frame(frame)?), 0),
        };
        for _ in next..=wanted.blob {
            head.blob.clear();
            head.blob.extend(reader.next_blob()?.map_or(&[][..], |(_, bytes)| bytes));
        }
        head.at = Some(wanted);
        Ok(&head.blob)
    }
}
