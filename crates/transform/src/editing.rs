//! Making an edit, and remembering the hash of its result.

use std::collections::BTreeMap;

use anyhow::Result;
use boincpack_analysis::Analysis;
use boincpack_cache::Cache;
use boincpack_model::Excluded;
use boincpack_pack::Root;
use boincpack_tree::{Content, Edit, HostEdit, Tree};

/// One tree on its way through the edits.
pub struct Editor<'a> {
    pub cache: &'a Cache,
    pub tree: &'a mut Tree,
    pub root: Root,
    pub analysis: &'a Analysis,
    /// What each rule has left out, in all trees.
    pub excluded: &'a mut BTreeMap<String, Excluded>,
}

/// A smaller file costs little more to hash again than to look up.
const SMALLEST_REMEMBERED: u64 = 256 << 10;

/// What `edit` makes of `source`. If the result is packed, it is checked against its hash then.
pub fn edited(cache: &Cache, source: &Content, edit: Edit) -> Result<Content> {
    let sources = std::slice::from_ref(source);
    let hash = || {
        // The result gets a hash of its own, behind which damage to the source would hide.
        source.check()?;
        Ok(Content::edited(sources, edit.clone())?.sha256)
    };
    let sha256 = match source.size() >= SMALLEST_REMEMBERED {
        true => cache.remembered(&("edit", source, &edit), hash)?,
        false => hash()?,
    };
    Ok(Content::edited_before(sources, edit, sha256))
}

/// `edit`, for a host to make.
pub fn left_to_host(cache: &Cache, source: &Content, edit: Edit) -> Result<HostEdit> {
    Ok(HostEdit { sha256: edited(cache, source, edit.clone())?.sha256, edit })
}
