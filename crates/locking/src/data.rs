//! Pinning the sets of data that come from a server.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use boincpack_cache::Builder;
use boincpack_cache::download::{self, Download};
use boincpack_packages::data::ensure_small_enough;
use boincpack_packages::hub::{self, Model};
use boincpack_recipe::{DataFile, DataPin, DataSet, DataSource, Recipe};
use boincpack_tree::tree_path;

use crate::Locking;

/// Keeps those of the `earlier` pins that still fit.
pub fn pins(
    builder: Builder,
    recipe: &Recipe,
    earlier: &BTreeMap<String, DataPin>,
    locking: Locking,
) -> Result<BTreeMap<String, DataPin>> {
    let mut pins = BTreeMap::new();
    for (name, set) in &recipe.data {
        let source = set.source(&recipe.folder)?;
        let is_upgraded = matches!(locking, Locking::UpgradeOnly(names) if names.contains(name))
            || locking == Locking::Upgrade;
        let pin = match earlier
            .get(name)
            .filter(|pin| pin.inputs == set.inputs(&source) && !is_upgraded)
        {
            Some(pin) => Some(pin.clone()),
            None if matches!(source, DataSource::Local(_)) => None,
            None => {
                ensure!(
                    locking != Locking::Locked,
                    "the lock is stale for [data.{name}]. Run `boincpack lock {}` and commit the result",
                    recipe.folder.display()
                );
                Some(
                    pin(builder, set, &source)
                        .with_context(|| format!("cannot lock [data.{name}]"))?,
                )
            }
        };
        pins.extend(pin.map(|pin| (name.clone(), pin)));
    }
    Ok(pins)
}

/// Downloads each file, to learn its hash.
fn pin(builder: Builder, set: &DataSet, source: &DataSource) -> Result<DataPin> {
    let mut pin =
        DataPin { inputs: set.inputs(source), commit: None, license: None, files: Vec::new() };
    let mut downloads = Vec::new();
    match source {
        DataSource::Local(_) => {}
        DataSource::Url(url) => {
            // Zenodo's addresses end like `tables.zip/content`.
            let parts = || url.path().rsplit('/').filter(|part| !part.is_empty());
            let before_content = parts().nth(1).filter(|_| parts().next() == Some("content"));
            let name = before_content
                .filter(|name| name.contains('.'))
                .or(parts().next())
                .unwrap_or("file");
            let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned();
            downloads.push(Download { name, url: url.clone(), sha256: None, size: 0 });
        }
        DataSource::Hub { id, revision } => {
            let mut model = Model::ask(builder, id, revision)?;
            set.pick(&mut model.siblings, |file| &file.rfilename)?;
            ensure_small_enough(
                model.siblings.iter().map(|file| file.size).fold(0, u64::saturating_add),
            )?;
            for file in &model.siblings {
                let url = hub::file_url(id, &model.sha, &file.rfilename)?;
                downloads.push(Download {
                    name: file.rfilename.clone(),
                    url,
                    sha256: None,
                    size: file.size,
                });
            }
            (pin.license, pin.commit) = (model.license(), Some(model.sha));
        }
    }
    for (Download { name, .. }, sha256) in
        downloads.iter().zip(download::fetch_all(builder, &downloads)?)
    {
        let size = fs_err::metadata(
            download::cached(builder.cache, sha256)?.context("it left the cache")?,
        )?
        .len();
        pin.files.push(DataFile { path: tree_path(name)?, size, sha256 });
    }
    Ok(pin)
}
