//! What a project's files have said of where its Python packages come from.

use std::path::PathBuf;

use boincpack_recipe::PackagePattern;
use boincpack_target::Os;
use indexmap::IndexSet;
use pep508_rs::MarkerTree;

#[derive(Default)]
pub struct Indexes {
    /// In the order in which they are searched.
    pub searched: IndexSet<String>,
    /// Those that follow them.
    pub last: IndexSet<String>,
    pub lacks_default: bool,
    /// What a list of requirements has given as `--index-url`.
    pub index_url: Option<String>,
    pub pages: IndexSet<String>,
    pub ties: Vec<PlacedTie>,
}

pub struct PlacedTie {
    pub package: PackagePattern,
    /// As the recipe has it.
    pub index: String,
    pub marker: MarkerTree,
    pub system: Option<Os>,
    pub is_from_lock: bool,
    pub file: PathBuf,
}

pub struct LockedFiles {
    pub name: String,
    /// Its line in the recipe, which pins its version.
    pub line: String,
    pub system: Option<Os>,
    pub marker: MarkerTree,
    /// Each is a URL or path, with any `#sha256=`.
    pub files: Vec<String>,
    pub lock: PathBuf,
}
