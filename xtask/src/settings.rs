//! What variables and flags set for any command: the key, certificates, threads and the cache.

use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::OnceLock;

use anyhow::{Result, anyhow};
use boincpack_packer::Compression;
use boincpack_release::keys::SigningKey;
use boincpack_support::process::{text_variable, variable};
use boincpack_support::units::parse_size;

/// Each thread that compresses takes about 260 MB.
const MOST_THREADS: usize = 12;
const DEFAULT_CACHE_LIMIT: u64 = 50_000_000_000;

/// Our HTTPS client and uv read only the first.
const CERTIFICATE_VARIABLES: [&str; 5] =
    ["SSL_CERT_FILE", "CONDA_SSL_VERIFY", "PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];

const KEY_VARIABLE: &str = "BOINCPACK_KEY";
static CPUS_FOR_JOBS: OnceLock<usize> = OnceLock::new();
static KEY_TEXT: OnceLock<String> = OnceLock::new();

/// Keeps the key from the programs that we start, and gives all of them the user's certificates.
/// Call it before there is a second thread.
pub fn prepare_environment() {
    if let Some(text) = text_variable(KEY_VARIABLE) {
        KEY_TEXT.get_or_init(|| text);
        // SAFETY: no other thread exists that could be reading the environment.
        unsafe { std::env::remove_var(KEY_VARIABLE) };
    }
    // conda's variable may also be `true` or `false`.
    let mut files = CERTIFICATE_VARIABLES.into_iter().filter_map(variable);
    if let Some(file) = files.find(|file| Path::new(file).is_file()) {
        // SAFETY: as above.
        unsafe { std::env::set_var(CERTIFICATE_VARIABLES[0], file) };
    }
}

pub fn signing_key(file: Option<&Path>) -> Result<Option<SigningKey>> {
    let from_variable = || KEY_TEXT.get().map(|text| SigningKey::parse(KEY_VARIABLE, text));
    file.map(SigningKey::read).or_else(from_variable).transpose()
}

pub fn limit_threads(wanted: Option<NonZeroUsize>) -> Result<()> {
    let wanted = wanted.or_else(|| std::env::var("RAYON_NUM_THREADS").ok()?.parse().ok());
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    CPUS_FOR_JOBS.get_or_init(|| wanted.map_or(cpus, usize::from));
    let threads = wanted.map_or(cpus.min(MOST_THREADS), usize::from);
    Ok(rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?)
}

/// How many CPUs jobs may use together. They are not held to [`MOST_THREADS`].
#[cfg(unix)]
pub fn cpus_for_jobs() -> usize {
    CPUS_FOR_JOBS.get().copied().unwrap_or(1)
}

pub fn compression(quick: bool) -> Compression {
    if quick { Compression::QUICK } else { Compression::BEST }
}

pub fn cache_limit() -> Result<u64> {
    let size = text_variable("BOINCPACK_CACHE_LIMIT");
    let limit = size.map_or(Ok(DEFAULT_CACHE_LIMIT), |size| parse_size(&size));
    limit.map_err(|error| anyhow!("BOINCPACK_CACHE_LIMIT: {error}"))
}
