//! Proving that packs give the files that they list, without writing any.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Read};

use rayon::prelude::*;

use crate::{Contents, Digest, Entry, Error, Extent, File, Frame, FrameReader, Hasher, Pack};

/// A blob's frame among all of the tree's, and its place in that frame.
type Position = (usize, usize);

impl Contents {
    pub fn check_files(&self, advance: &(dyn Fn(u64) + Sync)) -> Result<(), Error> {
        let frames: Vec<(&Pack, &Frame)> = self.frames().collect();
        let mut positions: HashMap<Digest, Vec<Position>> = HashMap::new();
        for (number, (_, frame)) in frames.iter().enumerate() {
            for (place, blob) in frame.blobs.iter().enumerate() {
                positions.entry(blob.id).or_default().push((number, place));
            }
        }
        self.packs.par_iter().with_max_len(1).try_for_each(|pack| {
            let mut cursor =
                Cursor { frames: &frames, positions: &positions, heads: HashMap::new() };
            // In the order of their bytes, so that each frame is decoded about once.
            let mut files: BTreeMap<_, Vec<(&Entry, &File)>> = BTreeMap::new();
            for (entry, file) in
                pack.listing.entries.iter().filter_map(|entry| Some((entry, entry.file()?)))
            {
                let first = file.extents.iter().find_map(|extent| match extent {
                    Extent::Blob { id, .. } => {
                        positions[id].iter().find(|(n, _)| std::ptr::eq(frames[*n].0, pack))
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
                        return Err(Error::damaged(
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

struct Cursor<'a> {
    frames: &'a [(&'a Pack, &'a Frame)],
    positions: &'a HashMap<Digest, Vec<Position>>,
    /// One for each pack, as a file of split GPU code takes from several in turn.
    heads: HashMap<&'a str, Head<'a>>,
}

#[derive(Default)]
struct Head<'a> {
    at: Option<Position>,
    reader: Option<FrameReader<'a>>,
    blob: Vec<u8>,
}

impl Cursor<'_> {
    fn hash(&mut self, pack: &Pack, file: &File) -> Result<Digest, Error> {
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
    fn seek(&mut self, pack: &Pack, id: &Digest) -> Result<&[u8], Error> {
        let distance = |copy: &&Position| {
            let holder = self.frames[copy.0].0;
            let at = self.heads.get(holder.name()).and_then(|head| head.at);
            (!std::ptr::eq(holder, pack), Some(**copy) < at, **copy)
        };
        let wanted = *self.positions[id].iter().min_by_key(distance).expect("checked when opened");
        let (pack, frame) = self.frames[wanted.0];
        let head = self.heads.entry(pack.name()).or_default();
        let (reader, next) = match (&mut head.reader, head.at) {
            (Some(reader), Some(at)) if at.0 == wanted.0 && at.1 <= wanted.1 => (reader, at.1 + 1),
            (reader, _) => (reader.insert(pack.read_frame(frame)?), 0),
        };
        for _ in next..=wanted.1 {
            head.blob.clear();
            head.blob.extend(reader.next_blob()?.map_or(&[][..], |(_, bytes)| bytes));
        }
        head.at = Some(wanted);
        Ok(&head.blob)
    }
}
