//! One package's files at the paths where they belong, before packages are merged.

use anyhow::{Context, Result, ensure};
use boincpack_model::Owner;
use boincpack_pack::relocate::{Relocations, Style};
use boincpack_tree::{Content, Files, Item, TreeFile};

use crate::entry_points::EntryPoint;

/// Stands for the install folder in files that we write. conda uses the same text.
pub const PLACEHOLDER: &str = "/opt/anaconda1anaconda2anaconda3";
/// Metadata is read into memory.
const LARGEST_METADATA: u64 = 500_000_000;

/// One package's files, at the paths where they belong.
pub struct Package {
    /// Its name, version and source.
    pub owner: Owner,
    /// Its files.
    pub files: Files,
    /// The commands that are still to be made for it.
    pub entry_points: Vec<EntryPoint>,
    /// The folder of Python's packages, if this is Python and it names one.
    pub site_packages: Option<String>,
}

impl Package {
    /// A package with no commands.
    pub fn new(owner: Owner, files: Files) -> Self {
        Self { owner, files, entry_points: Vec::new(), site_packages: None }
    }
}

/// The text of a metadata file, or `None` if the package has no such file.
pub fn read_member(files: &Files, path: &str) -> Result<Option<String>> {
    let Some(Item::File(file)) = files.get(path) else {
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
    file: &TreeFile,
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
pub fn generated(bytes: &[u8], executable: bool) -> Result<Item> {
    let mut file = TreeFile::plain(Content::of_bytes(bytes), executable);
    file.relocations = file.content.text_relocations(PLACEHOLDER)?;
    Ok(Item::File(file))
}
