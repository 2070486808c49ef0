//! Opening packs. No listing is read before its hash is checked, and none is trusted.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use boincpack_support::files::attempt;
use boincpack_target::Os;

use crate::decoding::{FrameReader, PackFile, Window};
use crate::format::{NEWEST_PACK_FORMAT, parse_versioned};
use crate::listing::{MAX_BLOB, MAX_LISTING, MAX_WINDOW_LOG, TAR_BLOCK};
use crate::{Digest, Entry, EntryKind, Extent, Frame, Listing, PackError, PackRef, Span, TreeRef};

/// All the packs of one tree, known to describe files that fit together inside it.
pub struct Contents {
    /// The packs, in the index's order.
    pub packs: Vec<Arc<Pack>>,
}

/// One pack, whose listing has been read.
pub struct Pack {
    /// What it holds.
    pub listing: Listing,
    pub(crate) file: PackFile,
}

impl Contents {
    /// `locate` turns a pack's file name into its path.
    pub fn open(
        tree: &TreeRef,
        os: Os,
        locate: &dyn Fn(&str) -> PathBuf,
    ) -> Result<Self, PackError> {
        let open = |pack: &PackRef| Pack::open(pack, locate(&pack.file_name()));
        Self::of_packs(tree.packs.iter().map(open).collect::<Result<_, _>>()?, os)
    }

    /// For a caller that opens a tree's packs in parallel, or shares them between trees.
    pub fn of_packs(packs: Vec<Arc<Pack>>, os: Os) -> Result<Self, PackError> {
        let contents = Self { packs };
        contents.check(os)?;
        Ok(contents)
    }

    /// Every file, link and empty folder of the tree.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.packs.iter().flat_map(|pack| &pack.listing.entries)
    }

    /// Every frame, with its pack.
    pub fn frames(&self) -> impl Iterator<Item = (&Pack, &Frame)> {
        let packs = self.packs.iter();
        packs.flat_map(|pack| pack.listing.frames.iter().map(move |frame| (&**pack, frame)))
    }

    fn check(&self, os: Os) -> Result<(), PackError> {
        let mut rules = EntryRules::new(self, os);
        for pack in &self.packs {
            for entry in &pack.listing.entries {
                let verdict = rules.admit(entry);
                verdict.map_err(|reason| PackError::invalid(&pack.file.name, reason))?;
            }
        }
        Ok(())
    }
}

struct EntryRules {
    os: Os,
    blob_lengths: HashMap<Digest, u64>,
    /// In lower case, as the host's file system may ignore case.
    links: HashSet<String>,
    files: HashSet<String>,
    seen: HashSet<String>,
    /// A folder that has passed. Most entries are in the same one as the entry before.
    last_parent: String,
}

impl EntryRules {
    fn new(contents: &Contents, os: Os) -> Self {
        let mut rules = Self {
            os,
            blob_lengths: HashMap::new(),
            links: HashSet::new(),
            files: HashSet::new(),
            seen: HashSet::new(),
            last_parent: String::new(),
        };
        for blob in contents.frames().flat_map(|(_, frame)| &frame.blobs) {
            let shortest = rules.blob_lengths.entry(blob.id).or_insert(blob.len);
            *shortest = blob.len.min(*shortest);
        }
        for entry in contents.entries() {
            match entry.is {
                EntryKind::Symlink(_) => rules.links.insert(entry.path.as_str().to_lowercase()),
                EntryKind::File(_) => rules.files.insert(rules.identity(entry.path.as_str())),
                EntryKind::Folder => false,
            };
        }
        rules
    }

    fn identity(&self, path: &str) -> String {
        if self.os.ignores_case() { path.to_lowercase() } else { path.to_owned() }
    }

    fn admit(&mut self, entry: &Entry) -> Result<(), String> {
        let path = &entry.path;
        let refuse = |reason: &str| Err(format!("`{path}` {reason}"));
        if self.os.restricts_names() || Os::HOST.restricts_names() {
            path.check_for_windows()?;
        }
        if !self.seen.insert(self.identity(path.as_str())) {
            return refuse("is listed twice");
        }
        let parent = path.parent().unwrap_or_default();
        if parent != self.last_parent {
            if path.ancestors().any(|folder| {
                self.links.contains(&folder.to_lowercase())
                    || self.files.contains(&self.identity(folder))
            }) {
                return refuse("lies under a link or a file");
            }
            self.last_parent = parent.to_owned();
        }
        match &entry.is {
            EntryKind::Folder => Ok(()),
            EntryKind::Symlink(_) if !self.os.has_links() => refuse("is a link in a Windows tree"),
            // In the shortest form `..` comes first, where it passes through real folders only.
            EntryKind::Symlink(target) => match path.resolve_link(target) {
                Some(destination) if path.link_to(&destination) == *target => Ok(()),
                _ => refuse("is a link that may lead out of the tree"),
            },
            EntryKind::File(file) => {
                if !matches!(file.mode, 0o644 | 0o755) {
                    return refuse("has a mode other than 644 or 755");
                }
                if !file.extents.iter().all(|extent| self.has_bytes_for(extent)) {
                    return refuse("needs bytes that no pack holds");
                }
                let relocations = file.relocations.as_ref();
                let verdict = relocations.map_or(Ok(()), |found| found.check(file.size()));
                verdict.or_else(refuse)
            }
        }
    }

    fn has_bytes_for(&self, extent: &Extent) -> bool {
        let Extent::Blob { id, offset, len } = extent else {
            return true;
        };
        let held = self.blob_lengths.get(id);
        held.is_some_and(|held| offset.saturating_add(*len) <= *held)
    }
}

impl Pack {
    /// Starts to decode one of this pack's frames. Damage may show only at the frame's end, where
    /// zstd compares its checksum, so no blob counts before [`FrameReader::next_blob`] gives `None`.
    pub fn read_frame<'a>(
        &'a self,
        frame: &'a Frame,
        window: Option<&'a mut Window>,
    ) -> Result<FrameReader<'a>, PackError> {
        self.file.read_frame(frame, window)
    }

    /// Reads the listing of the pack at `path`. Its entries are not checked until it is part of [`Contents`].
    pub fn open(reference: &PackRef, path: PathBuf) -> Result<Arc<Self>, PackError> {
        const LARGEST_INSTALL: u64 = 1 << 42;
        let name = path.display().to_string();
        let size = attempt("read", &path, || path.metadata())?.len();
        if size != reference.size {
            let reason = format!("it has {size} bytes instead of {}", reference.size);
            return Err(PackError::damaged(&name, reason));
        }
        let file = PackFile { path, name };
        let listing = read_listing(&file, &reference.listing)?;
        let listed = listing.installed_size();
        if listed != reference.installed_size || listed > LARGEST_INSTALL {
            let declared = reference.installed_size;
            let reason = format!("it expands to {listed} bytes and declares {declared}");
            return Err(PackError::invalid(&file.name, reason));
        }
        if listing.frames.iter().any(|frame| {
            frame.window_log > MAX_WINDOW_LOG || frame.blobs.iter().any(|b| b.len > MAX_BLOB)
        }) {
            return Err(PackError::invalid(&file.name, "a frame needs too much memory"));
        }
        Ok(Arc::new(Self { listing, file }))
    }

    /// Its path, for messages.
    pub fn name(&self) -> &str {
        &self.file.name
    }
}

fn read_listing(file: &PackFile, span: &Span) -> Result<Listing, PackError> {
    file.check_hash(span)?;
    let mut member = Vec::new();
    let decoded =
        file.decode(span, MAX_WINDOW_LOG, None)?.take(MAX_LISTING).read_to_end(&mut member);
    decoded.map_err(|error| PackError::of_decoding(&file.name, error))?;
    // JSON holds no NUL, and a tar member is padded with them.
    let body = member.get(TAR_BLOCK as usize..).unwrap_or_default();
    let json = &body[..memchr::memchr(0, body).unwrap_or(body.len())];
    parse_versioned(&file.name, json, NEWEST_PACK_FORMAT)
}
