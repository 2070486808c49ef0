//! Finding what a command works on: the recipe, the platforms, the cache and the threads.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow};
use boincpack_environment::cache::Cache;
use boincpack_environment::platform::Platforms;
use boincpack_environment::recipe::{self, Recipe};
use boincpack_pack::write::Settings;
use boincpack_release::keys::SigningKey;
use boincpack_support::units::parse_size;

/// Each thread that compresses takes about 260 MB.
const MOST_THREADS: usize = 12;
/// Under `cargo xtask`, which sets this variable, our own recipes are found from any folder.
const CHECKOUT_VARIABLE: &str = "CARGO_MANIFEST_DIR";
const DEFAULT_CACHE_LIMIT: u64 = 50_000_000_000;

const KEY_VARIABLE: &str = "BOINCPACK_KEY";
static KEY_TEXT: OnceLock<String> = OnceLock::new();

/// Keeps the key from the programs that we start, and gives all of them the user's certificates.
/// Call it before there is a second thread.
pub fn prepare_environment() {
    let set = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
    if let Some(text) = set(KEY_VARIABLE) {
        KEY_TEXT.get_or_init(|| text.to_string_lossy().into_owned());
        // SAFETY: no other thread exists that could be reading the environment.
        unsafe { std::env::remove_var(KEY_VARIABLE) };
    }
    let names =
        ["SSL_CERT_FILE", "CONDA_SSL_VERIFY", "PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"];
    if let Some(file) = names.into_iter().filter_map(set).find(|file| Path::new(file).is_file()) {
        // SAFETY: as above.
        unsafe { std::env::set_var(names[0], file) };
    }
}

pub fn signing_key(file: Option<&Path>) -> Result<Option<SigningKey>> {
    let from_variable = || KEY_TEXT.get().map(|text| SigningKey::parse(KEY_VARIABLE, text));
    file.map(SigningKey::read).or_else(from_variable).transpose()
}

pub fn limit_threads(wanted: Option<NonZeroUsize>) -> Result<()> {
    let wanted = wanted.or_else(|| std::env::var("RAYON_NUM_THREADS").ok()?.parse().ok());
    let cpus = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = wanted.map_or(cpus.min(MOST_THREADS), usize::from);
    Ok(rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?)
}

pub fn pack_settings(quick: bool) -> Settings {
    if quick { Settings::QUICK } else { Settings::BEST }
}

pub fn open_cache() -> Result<Cache> {
    Cache::open(&Cache::default_root()?)
}

pub fn cache_limit() -> Result<u64> {
    match std::env::var("BOINCPACK_CACHE_LIMIT") {
        Ok(size) => parse_size(&size).map_err(|error| anyhow!("BOINCPACK_CACHE_LIMIT: {error}")),
        Err(_) => Ok(DEFAULT_CACHE_LIMIT),
    }
}

/// With no name, the recipe in this folder, or else our sample. A `platforms` folder here, or
/// beside the recipe, adds to ours and overrides them.
pub fn load_recipe(named: Option<&Path>) -> Result<(Recipe, Platforms)> {
    let has_recipe = |folder: &PathBuf| folder.join(recipe::FILE_NAME).is_file();
    let ours = std::env::var_os(CHECKOUT_VARIABLE)
        .map(|xtask| Path::new(&xtask).with_file_name("recipes"));
    let in_recipes = |name: &Path| {
        Vec::from_iter(["recipes".into()].iter().chain(&ours).map(|all: &PathBuf| all.join(name)))
    };
    let (folder, others) = match named {
        None => (PathBuf::from("."), in_recipes("xgboost".as_ref())),
        Some(file) if file.ends_with(recipe::FILE_NAME) => {
            (Path::new(".").join(file).with_file_name(""), Default::default())
        }
        Some(name) => (name.to_owned(), in_recipes(name)),
    };
    let found = [folder.clone()].into_iter().chain(others).find(has_recipe);
    let folder = found.with_context(|| {
        format!(
            "there is no {} in {}; name a recipe's folder, or make one with `init`",
            recipe::FILE_NAME,
            folder.display()
        )
    })?;
    let platforms = Platforms::load(&["platforms".into(), folder.join("platforms")])?;
    Ok((Recipe::load(&folder, &platforms)?, platforms))
}

/// This folder if it is a recipe's, or else the names of those under `recipes/`.
pub fn all_recipes() -> Result<Vec<PathBuf>> {
    if Path::new(recipe::FILE_NAME).is_file() {
        return Ok(vec![".".into()]);
    }
    let mut names = Vec::new();
    for entry in fs_err::read_dir("recipes").context("name the recipes' folders")? {
        let entry = entry?;
        names.extend(
            entry.path().join(recipe::FILE_NAME).is_file().then(|| entry.file_name().into()),
        );
    }
    names.sort();
    Ok(names)
}
