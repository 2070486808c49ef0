//! Writing one pack.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::Path;

use anyhow::{Result, ensure};
use boincpack_pack::{
    Digest, Entry, EntryKind, Extent, Frame, ListedFile, Listing, MAX_LISTING, PackRef, TreePath,
};
use boincpack_tree::{HostEdit, Item, TreeFile};
use rayon::prelude::*;

use crate::Compression;
use crate::compression::MatchSearch;
use crate::frames::{compress_listing, plan_frames};
use crate::temporary::TemporaryFile;

/// Part of every cache key. Raise it when the same input comes to give other bytes.
const WRITER_REVISION: u32 = 8;

/// The entries of one pack, sorted by path.
#[derive(Default)]
pub struct PackInput<'a> {
    /// The files, links and empty folders that it lists.
    pub entries: Vec<(&'a TreePath, &'a Item)>,
    /// Bytes that are stored for other packs' files. The path only decides their order.
    pub loose: Vec<(&'a TreePath, &'a TreeFile)>,
}

/// A pack that has just been written.
pub struct WrittenPack {
    /// What an index says of it.
    pub reference: PackRef,
    /// About how many of its bytes each of [`PackInput::stored_paths`] takes.
    pub shares: Vec<u64>,
}

impl<'a> PackInput<'a> {
    /// Equal keys give equal packs.
    pub fn cache_key(&self, compression: Compression) -> Digest {
        let zstd = zstd::zstd_safe::version_number();
        let key = Digest::of_json(&(WRITER_REVISION, zstd, compression, &self.entries));
        if self.loose.is_empty() { key } else { Digest::of_json(&(key, &self.loose)) }
    }

    /// The bytes that there are to compress.
    pub fn unique_size(&self) -> u64 {
        total_size(&self.unique_files())
    }

    /// The files whose bytes it holds. Of equal files, that is the first.
    pub fn stored_paths(&self) -> Vec<&'a TreePath> {
        self.unique_files().into_iter().map(|(path, _)| path).collect()
    }

    fn unique_files(&self) -> Vec<(&'a TreePath, &'a TreeFile)> {
        let mut seen = std::collections::HashSet::new();
        let files = self.entries.iter().filter_map(|(path, item)| match item {
            Item::File(file) if file.extents.is_none() => Some((*path, file)),
            _ => None,
        });
        files
            .chain(self.loose.iter().copied())
            .filter(|(_, file)| seen.insert(file.content.sha256))
            .collect()
    }

    /// Writes the pack into `folder` under its own name, compressing frames in parallel.
    pub fn write(
        &self,
        compression: Compression,
        folder: &Path,
        advance: &(dyn Fn(u64) + Sync),
    ) -> Result<WrittenPack> {
        let files = self.unique_files();
        files.par_iter().try_for_each(|(_, file)| file.content.check())?;
        let plans = plan_frames(&files, compression)?;
        let search = MatchSearch::for_pack(files.len(), total_size(&files), compression);
        let compressed: Vec<_> = (plans.par_iter().with_max_len(1))
            .map(|plan| plan.compress(compression, search, folder, advance))
            .collect::<Result<_, _>>()?;

        let mut pack = TemporaryFile::new(folder)?;
        let mut frames = Vec::new();
        let mut stored: HashMap<Digest, BTreeMap<u64, Extent>> = HashMap::new();
        let mut shares: HashMap<Digest, u64> = HashMap::new();
        for (plan, frame) in plans.iter().zip(compressed) {
            for (((owner, offset), blob), share) in
                plan.owners().zip(&frame.blobs).zip(frame.shares)
            {
                *shares.entry(owner).or_default() += share;
                stored
                    .entry(owner)
                    .or_default()
                    .insert(offset, Extent::Blob { id: blob.id, offset: 0, len: blob.len });
            }
            frames.push(Frame {
                span: pack.append(fs_err::File::open(&frame.bytes.path)?)?,
                window_log: frame.window_log,
                blobs: frame.blobs,
            });
        }
        let entries = self.entries.iter().filter_map(|(path, item)| {
            let is = match item {
                Item::Folder => EntryKind::Folder,
                Item::Symlink(target) => EntryKind::Symlink(target.clone()),
                Item::File(file) => EntryKind::File(listed(
                    file,
                    stored
                        .get(&file.content.sha256)
                        .into_iter()
                        .flat_map(BTreeMap::values)
                        .cloned()
                        .collect(),
                )),
                Item::LeftOut { .. } | Item::Unshippable(_) => return None,
            };
            Some(Entry { path: (*path).clone(), is })
        });
        let listing = Listing::new(frames, entries.collect());
        let json = serde_json::to_vec(&listing)?;
        let reference = finish(pack, &json, listing.installed_size(), compression, search, folder)?;
        let share_of = |file: &TreeFile| shares.get(&file.content.sha256).copied().unwrap_or(0);
        Ok(WrittenPack {
            reference,
            shares: files.iter().map(|(_, file)| share_of(file)).collect(),
        })
    }
}

/// How a listing describes `file`, whose own content this pack stores in `stored`.
fn listed(file: &TreeFile, stored: Vec<Extent>) -> ListedFile {
    let stored = file.extents.clone().unwrap_or(stored);
    let (extents, sha256) = match &file.host_edits {
        None => (stored, file.content.sha256),
        Some(HostEdit { edit, sha256 }) => (edit.extents(&[stored]), *sha256),
    };
    let mode = if file.executable { 0o755 } else { 0o644 };
    ListedFile { mode, sha256, extents, relocations: file.relocations.clone() }
}

fn total_size(files: &[(&TreePath, &TreeFile)]) -> u64 {
    files.iter().map(|(_, file)| file.content.size()).sum()
}

/// Makes a pack of compressed `frames` and any listing at all, for tools that test readers.
pub fn assemble_unchecked(
    frames: &[u8],
    listing: &[u8],
    installed_size: u64,
    folder: &Path,
) -> Result<PackRef> {
    let mut pack = TemporaryFile::new(folder)?;
    pack.append(io::Cursor::new(frames))?;
    finish(pack, listing, installed_size, Compression::QUICK, MatchSearch::Usual, folder)
}

fn finish(
    mut pack: TemporaryFile,
    listing: &[u8],
    installed_size: u64,
    compression: Compression,
    search: MatchSearch,
    folder: &Path,
) -> Result<PackRef> {
    ensure!(
        listing.len() as u64 <= MAX_LISTING - 4096,
        "a package has too many files for one pack; exclude some, or ship them as an archive"
    );
    let listing = pack.append(io::Cursor::new(compress_listing(listing, compression, search)?))?;
    let reference = PackRef {
        sha256: Digest::of_file(&pack.path)?,
        size: listing.offset + listing.len,
        installed_size,
        listing,
    };
    fs_err::rename(&pack.path, folder.join(reference.file_name()))?;
    Ok(reference)
}
