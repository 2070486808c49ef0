//! The builds that a CI system can run side by side: one for each platform of each recipe.

use std::path::PathBuf;

use anyhow::Result;
use boincpack_recipe::{LOCK_FILE_NAME, Lock, find_all_recipes, find_recipe};
use boincpack_support::progress::Reporter;
use serde::Serialize;

/// One build.
#[derive(Serialize)]
pub struct MatrixEntry {
    /// The recipe, as `release` takes it.
    pub recipe: PathBuf,
    /// The app's name.
    pub app: String,
    /// The platform's name.
    pub platform: String,
}

/// For the `named` recipes, or else all. `only_locked` leaves out the platforms that a lock lacks.
pub fn ci_matrix(
    named: &[PathBuf],
    only_locked: bool,
    reporter: &dyn Reporter,
) -> Result<Vec<MatrixEntry>> {
    let mut entries = Vec::new();
    for name in if named.is_empty() { find_all_recipes()? } else { named.to_vec() } {
        let (recipe, platforms) = find_recipe(Some(&name))?;
        let lock = Lock::read(&recipe.folder.join(LOCK_FILE_NAME))?;
        for platform in recipe.platforms(&platforms, &[])? {
            let platform = platform.name.clone();
            if only_locked && !lock.platform.contains_key(&platform) {
                let recipe = name.display();
                reporter.note(&format!(
                    "warning: {platform} is left out, as the lock of {recipe} lacks it"
                ));
            } else {
                entries.push(MatrixEntry {
                    recipe: name.clone(),
                    app: recipe.app.name.0.clone(),
                    platform,
                });
            }
        }
    }
    Ok(entries)
}
