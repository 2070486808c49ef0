//! One try at bringing a file, or the rest of it, from a server.

use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use boincpack_pack::{Digest, Hasher};
use boincpack_support::decoding::ensure_plain_file;
use boincpack_support::units::bytes;
use reqwest::StatusCode;
use reqwest::blocking::{Client, Response};
use reqwest::header::{CONTENT_RANGE, ETAG, HeaderValue, IF_RANGE, LAST_MODIFIED, RANGE};
use url::Url;

use crate::servers::{asked_pause, is_passing, login_for};

/// How long a server may send nothing.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(120);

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

pub enum TransferError {
    /// With the pause that the server has asked for.
    Passing(anyhow::Error, Option<Duration>),
    Final(anyhow::Error),
}

impl<Cause: Into<anyhow::Error>> From<Cause> for TransferError {
    fn from(cause: Cause) -> Self {
        Self::Final(cause.into())
    }
}

/// A file on its way.
pub struct Transfer<'a> {
    download: &'a Download,
    file: fs_err::File,
    hasher: Hasher,
    /// The bytes that the file has.
    pub done: u64,
    /// The server's mark for the version that those bytes are of.
    version: Option<HeaderValue>,
}

fn client() -> Result<&'static Client> {
    static CLIENT: OnceLock<reqwest::Result<Client>> = OnceLock::new();
    let client = CLIENT.get_or_init(|| {
        install_tls();
        Client::builder().timeout(STALL_TIMEOUT).user_agent("boincpack").build()
    });
    client.as_ref().map_err(|error| anyhow!("cannot set up HTTPS: {error:?}"))
}

impl<'a> Transfer<'a> {
    /// Goes on from what the file at `path` holds already.
    pub fn open(download: &'a Download, path: &Path) -> io::Result<Self> {
        let mut file = fs_err::OpenOptions::new()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)?;
        let mut hasher = Hasher::default();
        let done = io::copy(&mut file, &mut hasher)?;
        Ok(Self { download, file, hasher, done, version: None })
    }

    /// Brings what the file lacks, and gives its hash. `report` is told its size as it grows.
    pub fn complete(&mut self, report: &mut dyn FnMut(u64)) -> Result<Digest, TransferError> {
        let mut body = self.rest()?;
        let mut buffer = vec![0; 256 << 10];
        loop {
            let waiting_since = Instant::now();
            let count = body.read(&mut buffer).map_err(|_| {
                let cause = match waiting_since.elapsed() >= STALL_TIMEOUT {
                    true => anyhow!("no data came for {} s", STALL_TIMEOUT.as_secs()),
                    false => anyhow!("the transfer broke after {}", bytes(self.done)),
                };
                TransferError::Passing(cause, None)
            })?;
            if count == 0 {
                break;
            }
            self.hasher.update(&buffer[..count]);
            self.file.write_all(&buffer[..count])?;
            self.done += count as u64;
            report(self.done);
        }
        match (std::mem::take(&mut self.hasher).finish(), self.download.sha256) {
            (found, Some(locked)) if found != locked => {
                self.start_over()?;
                let cause = anyhow!("its SHA-256 is {found}, and the lock says {locked}");
                Err(TransferError::Passing(cause, None))
            }
            (found, _) => Ok(found),
        }
    }

    fn start_over(&mut self) -> io::Result<()> {
        self.hasher = Hasher::default();
        self.done = 0;
        self.file.set_len(0)?;
        self.file.rewind()
    }

    /// The bytes that follow those in the file. If the server sends all, the file is emptied.
    fn rest(&mut self) -> Result<Box<dyn Read>, TransferError> {
        let url = &self.download.url;
        if let (Ok(path), "file") = (url.to_file_path(), url.scheme()) {
            ensure_plain_file(&path)?;
            self.start_over()?;
            return Ok(Box::new(fs_err::File::open(path)?));
        }
        // Without a hash or a mark, nothing would show that the parts are of two versions.
        if self.download.sha256.is_none() && self.version.is_none() {
            self.start_over()?;
        }
        let mut response = self.ask(url, None)?;
        if let Some(login) = login_for(response.url(), response.status())? {
            response = self.ask(response.url(), Some(login))?;
        }
        let status = response.status();
        let headers = response.headers();
        let start = format!("bytes {}-", self.done);
        let follows = headers
            .get(CONTENT_RANGE)
            .is_some_and(|range| range.as_bytes().starts_with(start.as_bytes()));
        let refusal = anyhow!("the server answered {status}");
        match status {
            StatusCode::PARTIAL_CONTENT if follows => {}
            StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE if self.done > 0 => {
                self.start_over()?;
                return self.rest();
            }
            _ if status.is_success() => {
                let strong = headers.get(ETAG).filter(|tag| !tag.as_bytes().starts_with(b"W/"));
                self.version = strong.or(headers.get(LAST_MODIFIED)).cloned();
                self.start_over()?;
            }
            _ if is_passing(status) => {
                return Err(TransferError::Passing(refusal, asked_pause(headers)?));
            }
            _ => return Err(refusal.into()),
        }
        Ok(Box::new(response))
    }

    fn ask(&self, url: &Url, login: Option<(String, String)>) -> Result<Response, TransferError> {
        let mut url = url.clone();
        if login.is_some() {
            // These fail only for a URL with no host.
            let _ = (url.set_username(""), url.set_password(None));
        }
        let mut request = client()?.get(url);
        if let Some((name, password)) = login {
            request = request.basic_auth(name, Some(password));
        }
        if self.done > 0 {
            request = request.header(RANGE, format!("bytes={}-", self.done));
            if let Some(version) = &self.version {
                request = request.header(IF_RANGE, version);
            }
        }
        request.send().map_err(|error| TransferError::Passing(error.without_url().into(), None))
    }
}
