//! What a release refuses even with `--no-checks`.

use std::path::Path;

use anyhow::{Result, ensure};
use boincpack_boinc::signing::PrivateKey;
use boincpack_environment::Environment;
use boincpack_environment::platform::Platform;
use boincpack_environment::recipe::Recipe;

/// A key that volunteers have downloaded cannot be taken back.
pub fn no_private_key(environment: &Environment) -> Result<()> {
    for (path, _, file) in environment.tree.files().chain(environment.app.files()) {
        if (1400..2000).contains(&file.content.size()) && file.content.starts_with(b"1024")? {
            let is_key =
                PrivateKey::parse(&String::from_utf8_lossy(&file.content.to_vec()?)).is_ok();
            ensure!(!is_key, "{path} is a private signing key, and would be shipped; move it away");
        }
    }
    Ok(())
}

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
