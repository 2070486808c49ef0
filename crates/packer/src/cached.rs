//! Making the packs that the cache lacks.

use std::io::{self, BufRead};
use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_boinc::signing::Md5Hex;
use boincpack_cache::seals::{read_sealed, write_sealed};
use boincpack_cache::{Area, Cache};
use boincpack_pack::{Digest, PackRef};
use boincpack_support::progress::Reporter;
use boincpack_support::text::counted;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{Compression, PackInput, WrittenPack};

const RECORD_FILE: &str = "pack.json";

/// A finished pack in the cache.
#[derive(Clone, Serialize, Deserialize)]
pub struct CachedPack {
    /// What an index says of it.
    pub reference: PackRef,
    /// About how many of its bytes each of [`PackInput::stored_paths`] takes.
    pub shares: Vec<u64>,
    /// What BOINC's signature covers.
    pub md5: String,
    /// Shows damage many times faster than a hash would.
    crc32: u32,
    /// Where it lies.
    #[serde(skip)]
    pub path: PathBuf,
}

impl CachedPack {
    /// Whether the file at `path` is an undamaged copy of it.
    pub fn is_at(&self, path: &Path) -> bool {
        path.symlink_metadata()
            .is_ok_and(|found| found.is_file() && found.len() == self.reference.size)
            && crc32_of(path).is_ok_and(|found| found == self.crc32)
    }
}

fn crc32_of(path: &Path) -> io::Result<u32> {
    let mut file = io::BufReader::with_capacity(256 << 10, fs_err::File::open(path)?);
    let mut checksum = crc32fast::Hasher::new();
    while let bytes @ [_, ..] = file.fill_buf()? {
        checksum.update(bytes);
        let len = bytes.len();
        file.consume(len);
    }
    Ok(checksum.finalize())
}

/// The packs for `inputs`, in order. Only those that `cache` lacks are compressed.
pub fn find_or_write(
    inputs: &[&PackInput],
    compression: Compression,
    cache: &Cache,
    reporter: &dyn Reporter,
    title: &str,
) -> Result<Vec<CachedPack>> {
    let keys: Vec<Digest> = inputs.par_iter().map(|input| input.cache_key(compression)).collect();
    let mut packs: Vec<Option<CachedPack>> =
        keys.par_iter().with_max_len(1).map(|key| find(cache, *key)).collect::<Result<_>>()?;
    let mut missing = Vec::new();
    for ((result, input), key) in packs.iter_mut().zip(inputs).zip(keys) {
        if result.is_none() {
            missing.push(MissingPack { size: input.unique_size(), input, key, result });
        }
    }
    if !missing.is_empty() {
        let name =
            format!("Packing {title} ({} of {})", missing.len(), counted(inputs.len(), "pack"));
        reporter.step(&name, missing.iter().map(|pack| pack.size).sum());
    }
    // The largest are taken first, so that the small packs fill the time at the end.
    missing.sort_by_key(|pack| std::cmp::Reverse(pack.size));
    missing.into_iter().par_bridge().try_for_each(|pack| -> Result<()> {
        let advance = |bytes| reporter.advance(bytes);
        *pack.result = Some(write(cache, pack.key, pack.input, compression, &advance)?);
        Ok(())
    })?;
    Ok(packs.into_iter().flatten().collect())
}

struct MissingPack<'a> {
    input: &'a PackInput<'a>,
    key: Digest,
    /// The bytes that there are to compress.
    size: u64,
    result: &'a mut Option<CachedPack>,
}

fn write(
    cache: &Cache,
    key: Digest,
    input: &PackInput,
    compression: Compression,
    advance: &(dyn Fn(u64) + Sync),
) -> Result<CachedPack> {
    let folder = cache.scratch()?;
    let WrittenPack { reference, shares } = input.write(compression, folder.path(), advance)?;
    let path = folder.path().join(reference.file_name());
    let Md5Hex(md5) = Md5Hex::of_reader(fs_err::File::open(&path)?)?;
    let pack = CachedPack { reference, shares, md5, crc32: crc32_of(&path)?, path };
    write_sealed(&folder.path().join(RECORD_FILE), &serde_json::to_vec(&pack)?)?;
    let path = cache.put(Area::Packs, key, folder)?.join(pack.reference.file_name());
    Ok(CachedPack { path, ..pack })
}

/// A pack that has been damaged is evicted.
fn find(cache: &Cache, key: Digest) -> Result<Option<CachedPack>> {
    let read = |entry: &Path| {
        let pack: CachedPack =
            serde_json::from_slice(&read_sealed(&entry.join(RECORD_FILE)).ok()?).ok()?;
        let path = entry.join(pack.reference.file_name());
        pack.is_at(&path).then_some(CachedPack { path, ..pack })
    };
    match cache.find(Area::Packs, key).map(|entry| read(&entry)) {
        Some(None) => cache.evict(Area::Packs, key).map(|()| None),
        found => Ok(found.flatten()),
    }
}
