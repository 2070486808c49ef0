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
use boincpack_release::launchers::workspace;
use boincpack_support::units::parse_size;

/// Each thread that compresses takes about 260 MB.
const MOST_THREADS: usize = 12;
const DEFAULT_CACHE_LIMIT: u64 = 50_000_000_000;

const KEY_VARIABLE: &str = "BOINCPACK_KEY";
static KEY_TEXT: OnceLock<String> = OnceLock::new();

/// So that no program that we start inherits the key. Call it before there is a second thread.
pub fn take_key_variable() {
    if let Some(text) = std::env::var_os(KEY_VARIABLE).filter(|text| !text.is_empty()) {
        KEY_TEXT.get_or_init(|| text.to_string_lossy().into_owned());
        // SAFETY: no other thread exists that could be reading the environment.
        unsafe { std::env::remove_var(KEY_VARIABLE) };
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

/// A `platforms` folder here, or beside the recipe, adds to ours and overrides them.
pub fn load_recipe(named: &Path) -> Result<(Recipe, Platforms)> {
    let folder = match named.parent() {
        Some(parent) if named.ends_with(recipe::FILE_NAME) => Path::new(".").join(parent),
        _ => named.to_owned(),
    };
    let candidates = [
        folder.clone(),
        Path::new("recipes").join(&folder),
        workspace().join("recipes").join(&folder),
    ];
    let folder: PathBuf = candidates
        .into_iter()
        .find(|folder| folder.join(recipe::FILE_NAME).is_file())
        .with_context(|| {
            format!(
                "there is no {} in {1} or recipes/{1}; name a recipe's folder",
                recipe::FILE_NAME,
                folder.display()
            )
        })?;
    let platforms = Platforms::load(
        &[workspace(), Path::new(""), &folder].map(|place| place.join("platforms")),
    )?;
    Ok((Recipe::load(&folder, &platforms)?, platforms))
}

/// The names of those under `recipes/`.
pub fn all_recipes() -> Result<Vec<PathBuf>> {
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
