//! Fetching files by URL into the cache: in parallel, with retries that resume, checked by SHA-256.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use boincpack_pack::Digest;
use rayon::prelude::*;
use url::Url;

use crate::Builder;
use crate::cache::{Area, Cache};
use crate::servers::ATTEMPTS;
pub use crate::transfer::{Download, STALL_TIMEOUT, install_tls};
use crate::transfer::{Transfer, TransferError};

const AT_ONCE: usize = 6;
const FILE: &str = "file";

/// The cached file with this hash. One that has since been damaged is evicted.
pub fn cached(cache: &Cache, sha256: Digest) -> Result<Option<PathBuf>> {
    let Some(entry) = cache.find(Area::Downloads, sha256) else {
        return Ok(None);
    };
    let path = entry.join(FILE);
    if Digest::of_file(&path).is_ok_and(|found| found == sha256) {
        return Ok(Some(path));
    }
    cache.evict(Area::Downloads, sha256).map(|()| None)
}

/// Keeps a file that `fill` writes as if it had been downloaded, and gives its hash.
pub fn add(cache: &Cache, fill: impl FnOnce(fs_err::File) -> Result<()>) -> Result<Digest> {
    let folder = cache.scratch()?;
    fill(fs_err::File::create(folder.path().join(FILE))?)?;
    let sha256 = Digest::of_file(&folder.path().join(FILE))?;
    cache.put(Area::Downloads, sha256, folder).map(|_| sha256)
}

/// Downloads each file and gives their hashes, in order.
pub fn fetch_all(builder: Builder, downloads: &[Download]) -> Result<Vec<Digest>> {
    let name = match downloads {
        [] => return Ok(Vec::new()),
        [only] => format!("Downloading {}", only.name),
        many => format!("Downloading {} packages", many.len()),
    };
    builder.reporter.step(&name, downloads.iter().map(|download| download.size).sum());
    let pool = rayon::ThreadPoolBuilder::new().num_threads(AT_ONCE).build()?;
    pool.install(|| {
        let each = downloads.par_iter().with_max_len(1);
        each.map(|download| fetch(builder, download)).collect()
    })
}

fn fetch(builder: Builder, download: &Download) -> Result<Digest> {
    let cache = builder.cache;
    let folder = builder.cache.scratch()?;
    let path = folder.path().join(FILE);
    let Some(locked) = download.sha256 else {
        let sha256 = transfer(builder, download, &path)?;
        return cache.put(Area::Downloads, sha256, folder).map(|_| sha256);
    };
    // The hash will show whether the parts belong together, so a later run may go on with this.
    let (partial, _lock) = cache.partial(locked)?;
    transfer(builder, download, &partial.join(FILE))?;
    fs_err::rename(partial.join(FILE), path)?;
    cache.evict(Area::Partial, locked)?;
    cache.put(Area::Downloads, locked, folder).map(|_| locked)
}

/// Tries until the file at `path` is whole. A try that brings it further than before is not counted.
fn transfer(builder: Builder, download: &Download, path: &Path) -> Result<Digest> {
    let mut transfer = Transfer::open(download, path)?;
    let mut attempt = 1;
    let mut furthest = 0;
    loop {
        let before = furthest;
        let outcome = transfer.complete(&mut |done| {
            builder.reporter.advance(done.saturating_sub(furthest));
            furthest = furthest.max(done);
        });
        if transfer.done > before && before > 0 {
            attempt = 1;
        }
        let name = &download.name;
        match outcome {
            Ok(sha256) => return Ok(sha256),
            Err(TransferError::Passing(error, asked)) if attempt < ATTEMPTS => {
                let wait = asked.map(|pause| format!("; waiting {} s", pause.as_secs()));
                builder.reporter.note(&format!(
                    "{name}, try {attempt} of {ATTEMPTS}: {error:#}{}",
                    wait.unwrap_or_default()
                ));
                std::thread::sleep(
                    Duration::from_millis(250 << attempt).max(asked.unwrap_or_default()),
                );
                attempt += 1;
            }
            Err(TransferError::Passing(error, _) | TransferError::Final(error)) => {
                let server = download.url.host_str().unwrap_or(download.url.path());
                return Err(error).context(format!(
                    "cannot download {name} from {server}. Check the network or mirror; \
                     if the file was withdrawn, lock again"
                ));
            }
        }
    }
}

/// Learns a file's hash by downloading it, for indexes that list none.
pub fn hash_of(builder: Builder, name: &str, url: Url) -> Result<Digest> {
    let download = Download { name: name.to_owned(), url, sha256: None, size: 0 };
    Ok(fetch_all(builder, &[download])?[0])
}
