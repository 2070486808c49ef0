//! The addresses of files.

use std::path::Path;

use anyhow::{Result, anyhow};
use percent_encoding::percent_decode_str;
use url::Url;

pub fn file_name(url: &Url) -> String {
    let path = percent_decode_str(url.path()).decode_utf8_lossy();
    path.rsplit(['/', '\\']).next().unwrap_or_default().to_owned()
}

pub fn file_url(path: &Path) -> Result<Url> {
    let url = Url::from_file_path(std::path::absolute(path)?)
        .map_err(|()| anyhow!("{} cannot be written as a URL", path.display()))?;
    // Parsing again takes out any `..`.
    Ok(url.as_str().parse()?)
}
