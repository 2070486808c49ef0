//! Making the packs that the cache lacks.

use std::path::{Path, PathBuf};

use anyhow::Result;
use boincpack_cache::seals::{read_sealed, write_sealed};
use boincpack_cache::{Area, Cache};
use boincpack_pack::{Digest, PackRef};
use boincpack_support::progress::Reporter;
use rayon::prelude::*;

use crate::{Compression, PackInput};

const REFERENCE_FILE: &str = "pack.json";

/// A finished pack in the cache.
#[derive(Clone)]
pub struct CachedPack {
    /// What an index says of it.
    pub reference: PackRef,
    /// Where it lies.
    pub path: PathBuf,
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
        keys.par_iter().map(|key| find(cache, *key)).collect::<Result<_>>()?;
    let mut missing = Vec::new();
    for ((result, input), key) in packs.iter_mut().zip(inputs).zip(keys) {
        if result.is_none() {
            missing.push(MissingPack { size: input.unique_size(), input, key, result });
        }
    }
    if !missing.is_empty() {
        let name = format!("Packing {title} ({} of {} packs)", missing.len(), inputs.len());
        reporter.step(&name, missing.iter().map(|pack| pack.size).sum());
    }
    // The largest are taken first, so that the small packs fill the time at the end.
    missing.sort_by_key(|pack| std::cmp::Reverse(pack.size));
    missing.into_iter().par_bridge().try_for_each(|pack| -> Result<()> {
        let folder = cache.scratch()?;
        let reference =
            pack.input.write(compression, folder.path(), &|bytes| reporter.advance(bytes))?;
        write_sealed(&folder.path().join(REFERENCE_FILE), &serde_json::to_vec(&reference)?)?;
        let path = cache.put(Area::Packs, pack.key, folder)?.join(reference.file_name());
        *pack.result = Some(CachedPack { reference, path });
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

/// A pack that has been damaged is evicted.
fn find(cache: &Cache, key: Digest) -> Result<Option<CachedPack>> {
    let read = |entry: &Path| {
        let reference: PackRef =
            serde_json::from_slice(&read_sealed(&entry.join(REFERENCE_FILE)).ok()?).ok()?;
        let path = entry.join(reference.file_name());
        (Digest::of_file(&path).ok()? == reference.sha256).then_some(CachedPack { reference, path })
    };
    match cache.find(Area::Packs, key).map(|entry| read(&entry)) {
        Some(None) => cache.evict(Area::Packs, key).map(|()| None),
        found => Ok(found.flatten()),
    }
}
