//! Leaving out the debug and symbol sections of programs and libraries.

use std::collections::BTreeMap;

use anyhow::Result;
use boincpack_analysis::Analysis;
use boincpack_binaries::strip;
use boincpack_cache::Cache;
use boincpack_environment::Excluded;
use boincpack_tree::{Root, Tree};

use crate::rewrite;

/// Counts what has gone in `excluded`.
pub fn apply(
    cache: &Cache,
    tree: &mut Tree,
    root: Root,
    analysis: &Analysis,
    excluded: &mut BTreeMap<String, Excluded>,
) -> Result<()> {
    let stripped = rewrite::each_file(cache, tree, root, |path, file| {
        // A patch that is left to the host was planned for the file's present length.
        match analysis.binaries.contains_key(path) && file.host_edits.is_none() {
            true => Ok(strip::layout(file.content.open()?)),
            false => Ok(None),
        }
    })?;
    rewrite::count(excluded.entry("debug and symbol sections".to_owned()).or_default(), &stripped);
    Ok(())
}
