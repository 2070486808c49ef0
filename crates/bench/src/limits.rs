//! The least that the work can take on this machine, done on all cores with nothing around it.

use std::collections::BTreeMap;
use std::io::{self, BufReader, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_boinc::signing::Md5Hex;
use boincpack_pack::{Contents, Digest, Frame, Hasher, Root};
use rayon::prelude::*;
use serde::Serialize;
use zstd::zstd_safe::DCtx;

use crate::measure::{load_into_memory, seconds};
use crate::our_host::BenchRelease;
use crate::rounds::Spread;

/// Small enough to stay in the processor's cache.
const CHUNK: usize = 256 << 10;

/// What no first start can beat.
#[derive(Serialize)]
pub struct Limits {
    /// Writing the same files from memory.
    pub write: Spread,
    /// Decoding our packs, and writing nothing.
    pub decompress: Spread,
}

/// A release's environment, as the two halves of an install see it.
pub struct BareInstall<'a> {
    release: &'a BenchRelease,
    contents: Contents,
}

impl<'a> BareInstall<'a> {
    pub fn of(release: &'a BenchRelease) -> Result<Self> {
        let version = &release.version;
        Ok(Self { release, contents: version.contents(&version.index.trees[&Root::Env])? })
    }

    /// Writes files of the same names and sizes under `root`, and removes them again.
    pub fn write_seconds(&self, root: &Path) -> Result<f64> {
        let files = self.contents.entries().filter_map(|entry| Some((entry, entry.file()?)));
        let files =
            Vec::from_iter(files.map(|(entry, file)| (entry.path.under(root), file.size())));
        // Noise, as a file system may store zeros or repeats more quickly.
        let noise = (0..CHUNK / 32).flat_map(|number| Digest::of_json(&number).0);
        let noise = Vec::from_iter(noise);
        let write = |(path, size): &(PathBuf, u64)| -> io::Result<()> {
            let mut file = fs_err::File::create(path).or_else(|_| {
                fs_err::create_dir_all(path.parent().unwrap_or(root))?;
                fs_err::File::create(path)
            })?;
            (0..*size).step_by(CHUNK).try_for_each(|offset| {
                file.write_all(&noise[..(size - offset).min(CHUNK as u64) as usize])
            })
        };
        let taken = seconds(|| Ok(files.par_iter().with_max_len(64).try_for_each(write)?))?;
        fs_err::remove_dir_all(root)?;
        Ok(taken)
    }

    pub fn decompress_seconds(&self) -> Result<f64> {
        load_into_memory(&self.release.version.folder)?;
        let mut frames = Vec::from_iter(self.contents.frames());
        frames.sort_by_key(|(_, frame)| std::cmp::Reverse(frame.span.len));
        let decode = |context: &mut DCtx<'static>, path: &str, frame: &Frame| {
            let mut file = fs_err::File::open(path)?;
            file.seek(SeekFrom::Start(frame.span.offset))?;
            let compressed = BufReader::with_capacity(CHUNK, file.take(frame.span.len));
            drain(zstd::Decoder::with_context(compressed, context))
        };
        seconds(|| {
            let frames = frames.into_iter().par_bridge();
            Ok(frames.try_for_each_init(DCtx::create, |context, (pack, frame)| {
                decode(context, pack.name(), frame)
            })?)
        })
    }
}

fn drain(reader: impl Read) -> io::Result<()> {
    io::copy(&mut BufReader::with_capacity(CHUNK, reader), &mut io::sink()).map(drop)
}

/// Reads each distinct pack once for its SHA-256, BOINC's MD5, and the SHA-256 of what it decodes to.
pub fn one_pass_seconds(release: &BenchRelease) -> Result<f64> {
    let mut packs = BTreeMap::new();
    for cell in &release.manifest.cells {
        for (name, file) in cell.files.iter().filter(|(name, _)| name.ends_with(".pack")) {
            let path = cell.folder.under(&release.folder).join(name);
            packs.insert((std::cmp::Reverse(file.size), file.sha256), path);
        }
    }
    let pass = |path: PathBuf| -> io::Result<()> {
        let bytes = fs_err::read(path)?;
        let hashes = (Digest::of(&bytes), Md5Hex::of_reader(&bytes[..])?);
        let mut of_decoded = Hasher::default();
        of_decoded.read_from(&mut zstd::Decoder::with_buffer(&bytes[..])?)?;
        std::hint::black_box((hashes, of_decoded.finish()));
        Ok(())
    };
    seconds(|| Ok(packs.into_values().par_bridge().try_for_each(pass)?))
}
