//! Showing a folder of wheels to uv as an index.
//!
//! As a list of links, the folder's versions would only be added to the default index's, and a
//! stranger's package with a higher number would win.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use boincpack_model::normalise_name;
use boincpack_support::decoding::ensure_plain_file;
use url::Url;

use crate::urls::file_url;

/// Each wheel or archive of source in `folder`, by its package.
pub fn packages_in(folder: &Path) -> Result<BTreeMap<String, Vec<Url>>> {
    let mut packages = BTreeMap::<_, Vec<_>>::new();
    let advice = "cannot read a folder of wheels; a path starts at the recipe's folder";
    for entry in fs_err::read_dir(folder).context(advice)? {
        let path = entry?.path();
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        let of_wheel = file.strip_suffix(".whl").and_then(|stem| stem.split_once('-'));
        let source = [".tar.gz", ".zip"].iter().find_map(|ending| file.strip_suffix(ending));
        if let Some((name, _)) = of_wheel.or(source.and_then(|stem| stem.rsplit_once('-'))) {
            ensure_plain_file(&path)?;
            packages.entry(normalise_name(name)).or_default().push(file_url(&path)?);
        }
    }
    Ok(packages)
}

/// Adds each package of `folder` to its page in the folder `index`, and gives the address of that.
pub fn write(folder: &Path, index: &Path) -> Result<Url> {
    fs_err::create_dir_all(index)?;
    for (name, files) in packages_in(folder)? {
        let link = |url: &Url| format!("<a href=\"{}\"></a>\n", url.as_str().replace('&', "&amp;"));
        fs_err::create_dir_all(index.join(&name))?;
        let mut page = fs_err::OpenOptions::new()
            .create(true)
            .append(true)
            .open(index.join(name).join("index.html"))?;
        page.write_all(String::from_iter(files.iter().map(link)).as_bytes())?;
    }
    file_url(index)
}
