//! Fetching files by URL into the cache: in parallel, with retries, checked by SHA-256.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use boincpack_pack::{Digest, Hasher};
use boincpack_support::units::bytes;
use rayon::prelude::*;
use reqwest::StatusCode;
use reqwest::blocking::Client;
use url::Url;

use crate::Builder;
use crate::cache::{Area, Cache};

const AT_ONCE: usize = 6;
const ATTEMPTS: u32 = 4;
/// How long a server may send nothing.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(120);
const FILE: &str = "file";

/// A file to fetch.
pub struct Download {
    /// What messages call it.
    pub name: String,
    /// Where it is.
    pub url: Url,
    /// Unknown only while locking from an index that lists no hashes.
    pub sha256: Option<Digest>,
    /// 0 if unknown.
    pub size: u64,
}

/// Chooses the TLS code. Call it before making any HTTPS client.
#[allow(deprecated, reason = "ring builds minutes sooner, and every download is checked by hash")]
pub fn install_tls() {
    // Fails only if it is already installed.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

fn client() -> Result<&'static Client> {
    static CLIENT: OnceLock<reqwest::Result<Client>> = OnceLock::new();
    let client = CLIENT.get_or_init(|| {
        install_tls();
        Client::builder().timeout(STALL_TIMEOUT).user_agent("boincpack").build()
    });
    client.as_ref().map_err(|error| anyhow!("cannot set up HTTPS: {error:?}"))
}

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

enum TransferError {
    Passing(anyhow::Error),
    Final(anyhow::Error),
}

fn fetch(builder: Builder, download: &Download) -> Result<Digest> {
    let folder = builder.cache.scratch()?;
    let mut attempt = 1;
    let mut reported = 0;
    let sha256 = loop {
        let mut report = |done: u64| {
            builder.reporter.advance(done.saturating_sub(reported));
            reported = reported.max(done);
        };
        match transfer(download, &folder.path().join(FILE), &mut report) {
            Ok(sha256) => break sha256,
            Err(TransferError::Passing(error)) if attempt < ATTEMPTS => {
                let name = &download.name;
                builder.reporter.note(&format!("{name}, try {attempt} of {ATTEMPTS}: {error:#}"));
                std::thread::sleep(Duration::from_millis(250 << attempt));
                attempt += 1;
            }
            Err(TransferError::Passing(error) | TransferError::Final(error)) => {
                let server = download.url.host_str().unwrap_or(download.url.path());
                return Err(error).context(format!(
                    "cannot download {} from {server}. Check the network or mirror; \
                     if the file was withdrawn, lock again",
                    download.name
                ));
            }
        }
    };
    builder.cache.put(Area::Downloads, sha256, folder)?;
    Ok(sha256)
}

fn transfer(
    download: &Download,
    to: &Path,
    report: &mut dyn FnMut(u64),
) -> Result<Digest, TransferError> {
    let local = |error: std::io::Error| TransferError::Final(error.into());
    let mut body = open(&download.url)?;
    let mut file = fs_err::File::create(to).map_err(local)?;
    let mut hasher = Hasher::default();
    let mut buffer = vec![0; 256 << 10];
    let mut done = 0;
    loop {
        let waiting_since = Instant::now();
        // The error's own text may hold the URL, and with it a token.
        let count = body.read(&mut buffer).map_err(|_| {
            TransferError::Passing(match waiting_since.elapsed() >= STALL_TIMEOUT {
                true => anyhow!("no data came for {} s", STALL_TIMEOUT.as_secs()),
                false => anyhow!("the transfer broke after {}", bytes(done)),
            })
        })?;
        if count == 0 {
            break;
        }
        hasher.update(&buffer[..count]);
        file.write_all(&buffer[..count]).map_err(local)?;
        done += count as u64;
        report(done);
    }
    match (hasher.finish(), download.sha256) {
        (found, Some(locked)) if found != locked => Err(TransferError::Passing(anyhow!(
            "its SHA-256 is {found}, and the lock says {locked}"
        ))),
        (found, _) => Ok(found),
    }
}

fn open(url: &Url) -> Result<Box<dyn Read>, TransferError> {
    if let (Ok(path), "file") = (url.to_file_path(), url.scheme()) {
        let file = fs_err::File::open(path).map_err(|error| TransferError::Final(error.into()))?;
        return Ok(Box::new(file));
    }
    let response = client().map_err(TransferError::Final)?.get(url.clone()).send();
    // The URL may hold a token, so it stays out of messages.
    let response = response.map_err(|error| TransferError::Passing(error.without_url().into()))?;
    let status = response.status();
    let refusal = anyhow!("the server answered {status}");
    match status {
        _ if status.is_success() => Ok(Box::new(response)),
        StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS => {
            Err(TransferError::Passing(refusal))
        }
        _ if status.is_server_error() => Err(TransferError::Passing(refusal)),
        _ => Err(TransferError::Final(refusal)),
    }
}

/// Learns a file's hash by downloading it, for indexes that list none.
pub fn hash_of(builder: Builder, name: &str, url: Url) -> Result<Digest> {
    let download = Download { name: name.to_owned(), url, sha256: None, size: 0 };
    Ok(fetch_all(builder, &[download])?[0])
}
