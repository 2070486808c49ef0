//! Unpacking tar, zip and conda archives into the store.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boincpack_pack::{Digest, TreePath};
use boincpack_support::decoding::ensure_plain_file;
use boincpack_tree::{Files, found_path};
use rattler_package_streaming::seek::{stream_conda_content, stream_conda_info};
use rayon::prelude::*;

use crate::Builder;
use crate::cache::Area;
use crate::compression::decompressed;
use crate::download::{self, Download};
use crate::store::{EntryWriter, Member, load, load_or_fill};

/// Limits for one archive, far above the largest real environment.
const MOST_BYTES: u64 = 200_000_000_000;
const MOST_MEMBERS: usize = 2_000_000;
const LONGEST_NAME: usize = 4096;
/// What may stand before a member of a tar file: its name, attributes and list of holes.
const LONGEST_HEADERS: u64 = 16_000_000;
/// Why such a thing cannot ship.
pub const NOT_A_FILE: &str = "is a device, pipe or socket";

/// The files of each package, given by name and hash. `locate` is asked only about those that
/// the cache lacks, by their places in the list, so a warm cache needs no network.
pub fn fetch_and_unpack(
    builder: Builder,
    wanted: &[(&str, Digest)],
    locate: impl FnOnce(&[usize]) -> Result<Vec<Download>>,
) -> Result<Vec<Files>> {
    let cache = builder.cache;
    let loaded = wanted.par_iter().map(|(_, sha256)| load(cache, Area::Unpacked, *sha256));
    let loaded: Vec<Option<Files>> = loaded.collect::<Result<_>>()?;
    let mut missing = Vec::new();
    for (place, (_, sha256)) in wanted.iter().enumerate() {
        if loaded[place].is_none() && download::cached(cache, *sha256)?.is_none() {
            missing.push(place);
        }
    }
    if !missing.is_empty() {
        download::fetch_all(builder, &locate(&missing)?)?;
    }
    if loaded.iter().any(Option::is_none) {
        builder.reporter.step("Unpacking packages", 0);
    }
    let unpack = |name: &str, sha256| {
        let archive: PathBuf = download::cached(cache, sha256)?.context("it left the cache")?;
        load_or_fill(cache, Area::Unpacked, sha256, |writer| writer.add_archive(&archive, name))
    };
    (loaded.into_par_iter().zip(wanted).with_max_len(1))
        .map(|(files, (name, sha256))| match files {
            Some(files) => Ok(files),
            None => unpack(name, *sha256).with_context(|| format!("cannot unpack {name}")),
        })
        .collect()
}

impl EntryWriter {
    /// Judges by the size that an archive declares, so that a bomb is refused before it is read.
    fn ensure_room(&self, size: u64) -> Result<()> {
        ensure!(
            self.list.data_len.saturating_add(size) <= MOST_BYTES
                && self.list.members.len() < MOST_MEMBERS,
            "it holds more than {} or {MOST_MEMBERS} files, the limits for one archive; check that it is the right file",
            boincpack_support::units::bytes(MOST_BYTES)
        );
        Ok(())
    }

    /// Reads any archive that we know, in one pass. Its first bytes tell the kind.
    pub fn add_archive(&mut self, path: &Path, name: &str) -> Result<()> {
        ensure_plain_file(path)?;
        let open = || fs_err::File::open(path).map(|f| io::BufReader::with_capacity(1 << 20, f));
        let mut start = Vec::new();
        open()?.take(262).read_to_end(&mut start)?;
        match start[..] {
            [b'P', b'K', ..] if name.ends_with(".conda") => self.add_conda(path),
            [b'P', b'K', ..] => self.add_zip(open()?),
            _ => match decompressed(open()?)? {
                Some(mut tar) => self.add_tar(&mut tar),
                None if start.ends_with(b"ustar") => self.add_tar(&mut open()?),
                None => bail!("it is not a zip file, nor a tar file with xz, gzip, zstd or bzip2"),
            },
        }
    }

    fn add_conda(&mut self, path: &Path) -> Result<()> {
        self.add_tar(&mut stream_conda_info(fs_err::File::open(path)?)?.into_inner())?;
        self.add_tar(&mut stream_conda_content(fs_err::File::open(path)?)?.into_inner())
    }

    fn add_tar(&mut self, stream: &mut dyn Read) -> Result<()> {
        use tar::EntryType;
        // What lies behind names that cannot ship, for hard links from names that can.
        let mut contents = BTreeMap::new();
        let allowed = Cell::new(LONGEST_HEADERS);
        for entry in tar::Archive::new(Rationed { stream, allowed: &allowed }).entries()? {
            let mut entry = entry?;
            allowed.set(LONGEST_HEADERS);
            self.ensure_room(entry.size())?;
            let kind = entry.header().entry_type();
            let path = member_path(&entry.path_bytes())?;
            let Some((path, fault)) = path.filter(|_| kind != EntryType::XGlobalHeader) else {
                continue;
            };
            let link = entry.link_name_bytes().unwrap_or_default().into_owned();
            ensure!(
                link.len() <= LONGEST_NAME,
                "{path} links to a name of more than {LONGEST_NAME} bytes"
            );
            let member = match kind {
                EntryType::Directory => Member::Folder,
                EntryType::Symlink => String::from_utf8(link).map_or_else(
                    |_| Member::Unshippable("links to a name that is not UTF-8".to_owned()),
                    Member::Symlink,
                ),
                EntryType::Link => {
                    let first = member_path(&link)?
                        .and_then(|(to, _)| contents.get(&to).or(self.list.members.get(&to)));
                    first
                        .cloned()
                        .with_context(|| format!("{path} is a link to no earlier file"))?
                }
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    let executable = entry.header().mode()? & 0o100 != 0;
                    let end = self.list.data_len + entry.size();
                    allowed.set(u64::MAX);
                    let file = self.store(&mut entry, executable)?;
                    allowed.set(LONGEST_HEADERS);
                    ensure!(self.list.data_len >= end, "it ends in the middle of {path}");
                    file
                }
                _ => Member::Unshippable(NOT_A_FILE.to_owned()),
            };
            if fault.is_some() {
                contents.insert(path.clone(), member.clone());
            }
            self.list.members.insert(path, fault.map_or(member, Member::Unshippable));
        }
        // Compressors keep their checksum at the very end.
        io::copy(stream, &mut io::sink())?;
        Ok(())
    }

    fn add_zip(&mut self, file: impl Read + io::Seek) -> Result<()> {
        let mut archive = zip::ZipArchive::new(file)?;
        for number in 0..archive.len() {
            let entry = archive.by_index(number)?;
            self.ensure_room(entry.size())?;
            // Some Windows programs write backslashes, against the format.
            let name = entry.name()?.replace('\\', "/");
            let Some((path, fault)) = member_path(name.as_bytes())? else {
                continue;
            };
            if let Some(fault) = fault {
                self.list.members.insert(path, Member::Unshippable(fault));
            } else if name.ends_with('/') {
                self.list.members.insert(path, Member::Folder);
            } else if entry.is_symlink() {
                let target = io::read_to_string(entry.take(4096))?;
                self.list.members.insert(path, Member::Symlink(target));
            } else {
                let executable = entry.unix_mode().is_some_and(|mode| mode & 0o100 != 0);
                let size = entry.size();
                self.add_file(path, &mut entry.take(size + 1), executable)?;
            }
        }
        Ok(())
    }
}

/// The tar reader takes a member's headers into memory whole, before we see how long they are.
struct Rationed<'a> {
    stream: &'a mut dyn Read,
    allowed: &'a Cell<u64>,
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.allowed.get() == 0 {
            return Err(io::Error::other(format!(
                "it holds a name of more than {LONGEST_NAME} bytes, or a header of more than {}",
                boincpack_support::units::bytes(LONGEST_HEADERS)
            )));
        }
        let count = (&mut *self.stream).take(self.allowed.get()).read(buffer)?;
        self.allowed.set(self.allowed.get() - count as u64);
        Ok(count)
    }
}

/// As [`found_path`], and `None` for the archive's own root.
fn member_path(name: &[u8]) -> Result<Option<(TreePath, Option<String>)>> {
    ensure!(name.len() <= LONGEST_NAME, "it holds a name of more than {LONGEST_NAME} bytes");
    let parts = name.split(|byte| *byte == b'/').filter(|part| !matches!(*part, b"" | b"."));
    let parts = Vec::from_iter(parts);
    match (parts.is_empty(), name.starts_with(b"/")) {
        (true, _) => Ok(None),
        (false, true) => bail!("it holds the absolute path `{}`", String::from_utf8_lossy(name)),
        (false, false) => found_path(&parts.join(&b'/')).map(Some),
    }
}
