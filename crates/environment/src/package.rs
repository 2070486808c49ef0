//! One package's files at the paths where they belong, before packages are merged.

use std::fmt;

use anyhow::{Context, Result, ensure};
use boincpack_pack::TreePath;
use boincpack_pack::relocate::{Relocations, Style};
use boincpack_pack::write::{Content, Input, InputFile};
use serde::{Deserialize, Serialize};

use crate::entry_points::EntryPoint;
use crate::store::Files;

/// Stands for the install folder in files that we write. conda uses the same text.
pub const PLACEHOLDER: &str = "/opt/anaconda1anaconda2anaconda3";
/// Metadata is read into memory.
const LARGEST_METADATA: u64 = 500_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Conda,
    Pypi,
    /// Files that belong to no package.
    Files,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Owner {
    pub name: String,
    pub version: String,
    pub source: Source,
    /// As the package states it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub license: Option<String>,
}

impl Owner {
    pub fn new(source: Source, name: &str, version: &str) -> Self {
        let (name, version) = (name.to_owned(), version.to_owned());
        Self { name, version, source, license: None }
    }

    /// Whether a recipe means this package by `name`, `conda:name` or `pypi:name`.
    pub(crate) fn answers_to(&self, text: &str) -> bool {
        let (source, name) = match text.split_once(':') {
            Some(("conda", name)) => (Source::Conda, name),
            Some(("pypi", name)) => (Source::Pypi, name),
            _ => (self.source, text),
        };
        let normalise = crate::python::normalise_name;
        source == self.source && normalise(name) == normalise(&self.name)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.source {
            Source::Conda => write!(f, "{} {} (conda)", self.name, self.version),
            Source::Pypi => write!(f, "{} {} (pypi)", self.name, self.version),
            Source::Files => f.write_str(&self.name),
        }
    }
}

pub struct Package {
    pub owner: Owner,
    pub files: Files,
    pub entry_points: Vec<EntryPoint>,
}

impl Package {
    pub fn new(owner: Owner, files: Files) -> Self {
        let entry_points = Vec::new();
        Self { owner, files, entry_points }
    }
}

pub fn tree_path(path: impl Into<String>) -> Result<TreePath> {
    TreePath::new(path).map_err(anyhow::Error::msg)
}

/// The path for a name that was found in a folder or archive. If hosts cannot hold that name, this
/// gives the reason too, and a path with `?` for each odd character, which a pattern can exclude.
pub fn found_path(name: &[u8]) -> Result<(TreePath, Option<String>)> {
    let text = String::from_utf8_lossy(name);
    let fault = match std::str::from_utf8(name).map(TreePath::new) {
        Ok(Ok(path)) => return Ok((path, None)),
        Ok(Err(_)) if text.contains(|c: char| c == '\\' || c.is_control()) => {
            format!("has a backslash or control character in its name, `{}`", text.escape_debug())
        }
        Ok(Err(_)) => "has too long a name".to_owned(),
        Err(_) => "has a name that is not UTF-8".to_owned(),
    };
    let plain = text.replace(|c: char| c == '\\' || c == '\u{fffd}' || c.is_control(), "?");
    let parts = Vec::from_iter(plain.split('/').map(|part| &part[..part.floor_char_boundary(255)]));
    let whole = parts.join("/");
    Ok((tree_path(whole[..whole.floor_char_boundary(2000)].trim_end_matches('/'))?, Some(fault)))
}

/// The text of a metadata file, or `None` if the package has no such file.
pub fn read_member(files: &Files, path: &str) -> Result<Option<String>> {
    let Some(Input::File(file)) = files.get(path) else {
        return Ok(None);
    };
    ensure!(
        file.content.size() <= LARGEST_METADATA,
        "{path} is larger than 500 MB, the limit for metadata"
    );
    let bytes = file.content.to_vec().with_context(|| format!("cannot read {path}"))?;
    Ok(Some(String::from_utf8_lossy(&bytes).into_owned()))
}

/// In Python source a prefix stands within a string, where a quote in it must be escaped.
pub fn text_relocations(
    path: &str,
    file: &InputFile,
    placeholder: &str,
) -> Result<Option<Relocations>> {
    let mut relocations = file.content.text_relocations(placeholder)?;
    let sites = relocations.iter_mut().flat_map(|found| &mut found.sites);
    for site in sites.filter(|site| site.style == Style::Text && path.ends_with(".py")) {
        site.style = Style::Python;
    }
    Ok(relocations)
}

/// A file made here, in which [`PLACEHOLDER`] stands for the install folder.
pub fn generated(bytes: &[u8], executable: bool) -> Result<Input> {
    let mut file = InputFile::plain(Content::of_bytes(bytes), executable);
    file.relocations = file.content.text_relocations(PLACEHOLDER)?;
    Ok(Input::File(file))
}
