//! Writing packs. The bytes depend on the input and settings alone, never on threads or clocks.

mod frames;
mod joined;
mod placeholders;
mod search;
mod source;

use std::collections::HashMap;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;
use std::path::Path;

use rayon::prelude::*;
use serde::Serialize;

use crate::listing::{MAX_LISTING, splice};
use crate::relocate::Relocations;
use crate::{Digest, Entry, Error, Extent, FORMAT, File, Frame, Kind, Listing};
use crate::{PackRef, Span, TreePath};
use frames::{compress_listing, plan_frames};
pub use joined::{Joined, Segment};
use search::Search;
pub use source::{Content, ContentReader, Edits, Origin};

/// Part of every cache key. Raise it when the same input comes to give other bytes.
const WRITER_REVISION: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Settings {
    pub level: i32,
    pub window_log: u32,
    /// A frame ends once it holds this many bytes.
    pub frame_size: u64,
}

impl Settings {
    pub const BEST: Self = Self { level: 18, window_log: 27, frame_size: 256 << 20 };

    pub const QUICK: Self = Self { level: 3, window_log: 25, frame_size: 32 << 20 };
}

/// What to put at a path.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[expect(clippy::large_enum_variant, reason = "nearly every entry is a file")]
pub enum Input {
    File(InputFile),
    Symlink(String),
    Folder,
    /// Something that an earlier stage has left out, by the rule of this name.
    LeftOut {
        rule: &'static str,
        size: u64,
    },
    /// Something that cannot ship, and why. It stops a release unless it is excluded.
    Unshippable(String),
}

impl Input {
    pub fn size(&self) -> u64 {
        match self {
            Self::File(file) => file.content.size(),
            Self::LeftOut { size, .. } => *size,
            _ => 0,
        }
    }

    pub fn leave_out(&mut self, rule: &'static str) {
        *self = Self::LeftOut { rule, size: self.size() };
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct InputFile {
    /// The bytes that go into the pack.
    pub content: Content,
    pub executable: bool,
    pub relocations: Option<Relocations>,
    /// Edits that the host makes as it unpacks, and the hash of the result.
    pub host_edits: Option<(Edits, Digest)>,
    /// The ranges that hold x86-64 instructions, in order.
    pub code: Vec<Range<u64>>,
    /// For a file whose bytes are other packs' loose files: where they are. Nothing is stored for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extents: Option<Vec<Extent>>,
}

impl InputFile {
    pub fn plain(content: Content, executable: bool) -> Self {
        Self {
            content,
            executable,
            relocations: None,
            host_edits: None,
            code: Vec::new(),
            extents: None,
        }
    }

    /// The blobs that any pack makes of this file.
    pub fn stored_extents(&self) -> io::Result<Vec<Extent>> {
        frames::extents_of(self)
    }

    fn listed(&self, stored: &[Extent]) -> File {
        let stored = self.extents.as_deref().unwrap_or(stored);
        let (extents, sha256) = match &self.host_edits {
            None => (stored.to_vec(), self.content.sha256),
            Some((edits, sha256)) => {
                let writes = edits.writes.iter();
                let writes = writes.map(|(at, bytes)| (*at, bytes.len() as u64, bytes.clone()));
                (splice(stored, writes, edits.len), *sha256)
            }
        };
        File {
            mode: if self.executable { 0o755 } else { 0o644 },
            sha256,
            extents,
            relocations: self.relocations.clone(),
        }
    }
}

/// The entries of one pack, sorted by path.
#[derive(Default)]
pub struct PackInput<'a> {
    pub entries: Vec<(&'a TreePath, &'a Input)>,
    /// Bytes that are stored for other packs' files. The path only decides their order.
    pub loose: Vec<(&'a TreePath, &'a InputFile)>,
}

impl<'a> PackInput<'a> {
    /// Equal keys give equal packs.
    pub fn cache_key(&self, settings: Settings) -> Digest {
        let zstd = zstd::zstd_safe::version_number();
        let key = Digest::of_json(&(FORMAT, WRITER_REVISION, zstd, settings, &self.entries));
        if self.loose.is_empty() { key } else { Digest::of_json(&(key, &self.loose)) }
    }

    /// The bytes that there are to compress.
    pub fn unique_size(&self) -> u64 {
        total_size(&self.unique_files())
    }

    fn unique_files(&self) -> Vec<(&'a TreePath, &'a InputFile)> {
        let mut seen = std::collections::HashSet::new();
        let files = self.entries.iter().filter_map(|(path, input)| match input {
            Input::File(file) if file.extents.is_none() => Some((*path, file)),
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
        settings: Settings,
        folder: &Path,
        advance: &(dyn Fn(u64) + Sync),
    ) -> Result<PackRef, Error> {
        let files = self.unique_files();
        files.par_iter().try_for_each(|(_, file)| file.content.check())?;
        let plans = plan_frames(&files, settings)?;
        let search = Search::for_pack(files.len(), total_size(&files), settings);
        let compressed: Vec<_> = (plans.par_iter().with_max_len(1))
            .map(|plan| plan.compress(settings, search, folder, advance))
            .collect::<Result<_, _>>()?;

        let mut pack = Scratch::new(folder)?;
        let mut frames = Vec::new();
        let mut stored: HashMap<Digest, Vec<Extent>> = HashMap::new();
        for (plan, frame) in plans.iter().zip(compressed) {
            for (owner, blob) in plan.owners().zip(&frame.blobs) {
                stored.entry(owner).or_default().push(Extent::Blob {
                    id: blob.id,
                    offset: 0,
                    len: blob.len,
                });
            }
            frames.push(Frame {
                span: pack.append(fs_err::File::open(&frame.bytes.path)?)?,
                window_log: frame.window_log,
                blobs: frame.blobs,
            });
        }
        let entries = self.entries.iter().filter_map(|(path, input)| {
            let is = match input {
                Input::Folder => Kind::Folder,
                Input::Symlink(target) => Kind::Symlink(target.clone()),
                Input::File(file) => {
                    Kind::File(file.listed(stored.get(&file.content.sha256).map_or(&[], |e| e)))
                }
                Input::LeftOut { .. } | Input::Unshippable(_) => return None,
            };
            Some(Entry { path: (*path).clone(), is })
        });
        let listing = Listing { format: FORMAT, frames, entries: entries.collect() };
        let json = serde_json::to_vec(&listing).map_err(io::Error::from)?;
        finish(pack, &json, listing.installed_size(), settings, search, folder)
    }
}

fn total_size(files: &[(&TreePath, &InputFile)]) -> u64 {
    files.iter().map(|(_, file)| file.content.size()).sum()
}

/// Makes a pack of compressed `frames` and any listing at all, for tools that test readers.
pub fn assemble_unchecked(
    frames: &[u8],
    listing: &[u8],
    installed_size: u64,
    folder: &Path,
) -> Result<PackRef, Error> {
    let mut pack = Scratch::new(folder)?;
    pack.append(io::Cursor::new(frames))?;
    finish(pack, listing, installed_size, Settings::QUICK, Search::Usual, folder)
}

fn finish(
    mut pack: Scratch,
    listing: &[u8],
    installed_size: u64,
    settings: Settings,
    search: Search,
    folder: &Path,
) -> Result<PackRef, Error> {
    if listing.len() as u64 > MAX_LISTING - 4096 {
        let reason =
            "a package has too many files for one pack; exclude some, or ship them as an archive";
        return Err(io::Error::other(reason).into());
    }
    let listing = pack.append(io::Cursor::new(compress_listing(listing, settings, search)?))?;
    let reference = PackRef {
        sha256: Digest::of_file(&pack.path)?,
        size: listing.offset + listing.len,
        installed_size,
        listing,
    };
    fs_err::rename(&pack.path, folder.join(reference.file_name()))?;
    Ok(reference)
}

/// A file that is removed unless it has been renamed.
struct Scratch {
    path: std::path::PathBuf,
}

impl Scratch {
    fn new(folder: &Path) -> io::Result<Self> {
        let path = boincpack_support::files::scratch_beside(&folder.join("pack"));
        fs_err::File::create(&path)?;
        Ok(Self { path })
    }

    fn open(&self) -> io::Result<fs_err::File> {
        fs_err::OpenOptions::new().append(true).open(&self.path)
    }

    fn append(&mut self, mut frame: impl Read + Seek) -> io::Result<Span> {
        let sha256 = Digest::of_reader(&mut frame)?;
        frame.rewind()?;
        let offset = fs_err::metadata(&self.path)?.len();
        let mut output = io::BufWriter::with_capacity(1 << 20, self.open()?);
        let len = io::copy(&mut frame, &mut output)?;
        output.flush()?;
        Ok(Span { offset, len, sha256 })
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.path);
    }
}
