//! Unpacked archives in the cache: one data file and a list of members each.
//!
//! No name from an archive ever becomes a path on the builder. So an archive cannot write outside
//! its entry, and either OS can hold the other's links and names.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, bail};
use boincpack_pack::{Digest, Hasher, TreePath};
use boincpack_tree::{Content, Files, Item, Origin, TreeFile};
use serde::{Deserialize, Serialize};

use crate::cache::{Area, Cache};
use crate::seals::{read_sealed, write_sealed};

const DATA: &str = "data";
const MEMBER_LIST: &str = "manifest.json";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Member {
    File { offset: u64, len: u64, sha256: Digest, executable: bool },
    Symlink(String),
    Folder,
    Unshippable(String),
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct MemberList {
    pub data_len: u64,
    pub members: BTreeMap<TreePath, Member>,
}

/// The entry for `key`, which `fill` makes if it is absent or damaged.
pub fn load_or_fill(
    cache: &Cache,
    area: Area,
    key: Digest,
    fill: impl FnOnce(&mut EntryWriter) -> Result<()>,
) -> Result<Files> {
    if let Some(files) = load(cache, area, key)? {
        return Ok(files);
    }
    let folder = cache.scratch()?;
    let data = fs_err::File::create(folder.path().join(DATA))?;
    let mut writer = EntryWriter {
        data: BufWriter::with_capacity(1 << 20, data),
        list: MemberList::default(),
        buffer: vec![0; 256 << 10],
    };
    fill(&mut writer)?;
    writer.data.flush()?;
    write_sealed(&folder.path().join(MEMBER_LIST), &serde_json::to_vec(&writer.list)?)?;
    drop(writer);
    read(&cache.put(area, key, folder)?)
}

/// The files of the entry for `key`. One that is damaged is evicted.
pub fn load(cache: &Cache, area: Area, key: Digest) -> Result<Option<Files>> {
    match cache.find(area, key).map(|entry| read(&entry)) {
        Some(Err(_)) => cache.evict(area, key).map(|()| None),
        found => found.transpose(),
    }
}

fn read(entry: &Path) -> Result<Files> {
    let list: MemberList = serde_json::from_slice(&read_sealed(&entry.join(MEMBER_LIST))?)?;
    let data: Arc<Path> = entry.join(DATA).into();
    if fs_err::metadata(&*data)?.len() != list.data_len {
        bail!("{} is cut short", data.display());
    }
    let item = |member| match member {
        Member::Folder => Item::Folder,
        Member::Unshippable(fault) => Item::Unshippable(fault),
        Member::Symlink(target) => Item::Symlink(target),
        Member::File { offset, len, sha256, executable } => {
            let origin = Origin::File { path: data.clone(), offset };
            Item::File(TreeFile::plain(Content::new(origin, len, sha256), executable))
        }
    };
    Ok(list.members.into_iter().map(|(path, member)| (path, item(member))).collect())
}

/// Fills a new entry.
pub struct EntryWriter {
    data: BufWriter<fs_err::File>,
    pub(crate) list: MemberList,
    buffer: Vec<u8>,
}

impl EntryWriter {
    /// Adds one file.
    pub fn add_file(
        &mut self,
        path: TreePath,
        bytes: &mut dyn Read,
        executable: bool,
    ) -> io::Result<()> {
        let file = self.store(bytes, executable)?;
        self.list.members.insert(path, file);
        Ok(())
    }

    pub(crate) fn store(&mut self, bytes: &mut dyn Read, executable: bool) -> io::Result<Member> {
        let offset = self.list.data_len;
        let mut hasher = Hasher::default();
        loop {
            let count = bytes.read(&mut self.buffer)?;
            if count == 0 {
                break;
            }
            hasher.update(&self.buffer[..count]);
            self.data.write_all(&self.buffer[..count])?;
            self.list.data_len += count as u64;
        }
        let len = self.list.data_len - offset;
        let sha256 = hasher.finish();
        Ok(Member::File { offset, len, sha256, executable })
    }
}
