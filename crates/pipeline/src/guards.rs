//! What a release refuses even with `--no-checks`.

use std::path::Path;

use anyhow::{Result, ensure};
use boincpack_recipe::DataSource;

use crate::Plan;

/// Otherwise each release would ship the one before.
pub fn output_is_apart(plan: &Plan, out: &Path) -> Result<()> {
    let recipe = plan.recipe;
    let out = fs_err::canonicalize(out)?;
    let mut folders = Vec::new();
    for set in recipe.data.values() {
        if let DataSource::Local(path) = set.source(&recipe.folder)? {
            folders.push(path);
        }
    }
    for planned in &plan.platforms {
        folders.extend(recipe.files_for(planned.platform));
        folders.extend(recipe.adopted(planned.platform)?);
    }
    for shipped in folders {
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
