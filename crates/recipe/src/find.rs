//! Finding the recipe that a command names, and the platforms that go with it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use boincpack_support::decoding::is_taken;

use crate::{Platforms, RECIPE_FILE, Recipe};

/// Under `cargo xtask`, which sets this variable, our own recipes are found from any folder.
const CHECKOUT_VARIABLE: &str = "CARGO_MANIFEST_DIR";

/// A `platforms` folder here, or beside the recipe, adds to ours and overrides them.
pub fn platforms_for(recipe_folder: &Path) -> Result<Platforms> {
    Platforms::load(&["platforms".into(), recipe_folder.join("platforms")])
}

/// With no name, the recipe in this folder, or else our sample.
pub fn find_recipe(named: Option<&Path>) -> Result<(Recipe, Platforms)> {
    let folder = folder_of(named)?;
    let platforms = platforms_for(&folder)?;
    Ok((Recipe::load(&folder, &platforms)?, platforms))
}

/// Whether a command would find a recipe by this name.
pub fn is_recipe(name: &Path) -> bool {
    folder_of(Some(name)).is_ok()
}

fn folder_of(named: Option<&Path>) -> Result<PathBuf> {
    let has_recipe = |folder: &PathBuf| is_taken(&folder.join(RECIPE_FILE));
    let ours = std::env::var_os(CHECKOUT_VARIABLE)
        .map(|xtask| Path::new(&xtask).with_file_name("recipes"));
    let in_recipes = |name: &Path| {
        Vec::from_iter(
            ["recipes".into()].iter().chain(&ours).map(|folder: &PathBuf| folder.join(name)),
        )
    };
    let (folder, others) = match named {
        None => (PathBuf::from("."), in_recipes("xgboost".as_ref())),
        Some(file) if file.ends_with(RECIPE_FILE) => {
            (Path::new(".").join(file).with_file_name(""), Default::default())
        }
        Some(name) => (name.to_owned(), in_recipes(name)),
    };
    let found = [folder.clone()].into_iter().chain(others).find(has_recipe);
    found.with_context(|| {
        format!(
            "there is no {} in {}; name a recipe's folder, or make one with `init`",
            RECIPE_FILE,
            folder.display()
        )
    })
}

/// This folder if it is a recipe's, or else the names of those under `recipes/`.
pub fn find_all_recipes() -> Result<Vec<PathBuf>> {
    if Path::new(RECIPE_FILE).is_file() {
        return Ok(vec![".".into()]);
    }
    let mut names = Vec::new();
    for entry in fs_err::read_dir("recipes").context("name the recipes' folders")? {
        let entry = entry?;
        names.extend(entry.path().join(RECIPE_FILE).is_file().then(|| entry.file_name().into()));
    }
    names.sort();
    Ok(names)
}
