//! What a release refuses even with `--no-checks`.

use std::path::Path;

use anyhow::{Result, ensure};
use boincpack_environment::platform::Platform;
use boincpack_environment::recipe::Recipe;

/// Otherwise each release would ship the one before.
pub fn output_is_apart(recipe: &Recipe, platform: &Platform, out: &Path) -> Result<()> {
    let out = fs_err::canonicalize(out)?;
    let own = recipe.app.files.iter().map(|path| recipe.folder.join(&path.0));
    for shipped in own.chain(recipe.adopted(platform)?) {
        let folder = std::fs::canonicalize(&shipped);
        ensure!(
            !folder.is_ok_and(|folder| out.starts_with(folder)),
            "{} lies within `{}`, which is shipped; give another --out",
            out.display(),
            shipped.display()
        );
    }
    Ok(())
}
