//! Taking the GPU code out of the libraries that must load and are never called.

use std::collections::BTreeMap;

use anyhow::Result;
use boincpack_analysis::{Analysis, UnusedGpuCode};
use boincpack_binaries::split;
use boincpack_cache::Cache;
use boincpack_environment::Excluded;
use boincpack_tree::{Root, Tree};

use crate::rewrite;

/// Counts what each pattern has left out in `excluded`. One that matches nothing is listed too,
/// as it may be misspelt.
pub fn apply(
    cache: &Cache,
    tree: &mut Tree,
    root: Root,
    analysis: &Analysis,
    excluded: &mut BTreeMap<String, Excluded>,
) -> Result<()> {
    for UnusedGpuCode { pattern, libraries } in &analysis.unused_gpu_code {
        let emptied = rewrite::each_file(cache, tree, root, |path, file| {
            let is_listed = libraries.contains(path);
            let containers = is_listed.then(|| &analysis.binaries[path].containers);
            Ok(containers.map(|found| split::layout_without_code(file.content.size(), found)))
        })?;
        rewrite::count(excluded.entry(format!("GPU code of {pattern}")).or_default(), &emptied);
    }
    Ok(())
}
